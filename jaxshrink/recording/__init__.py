"""The user's program in; a folder of plain data about its failure out."""

from jaxshrink.recording.evidence import DidNotFail, Evidence
from jaxshrink.recording.recording import Nan, Recording, Unreadable
from jaxshrink.recording.subject import Subject, read_script

__all__ = ["DidNotFail", "Evidence", "Nan", "Recording", "Subject", "Unreadable", "read_script"]
