"""The user's program in; a folder of plain data about its failure out, which can be stored and opened."""

from jaxshrink.recording.evidence import DidNotFail, Evidence
from jaxshrink.recording.given import Given, GivenRecording, opened
from jaxshrink.recording.recording import VANISHED, Nan, Recording, Unreadable
from jaxshrink.recording.subject import Subject
