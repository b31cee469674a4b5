"""Programs in the forms that people have them, as plain Python."""

from jaxshrink.recording.inputs.ipython import from_cells
from jaxshrink.recording.inputs.script import Script, load, read_text, syntax_error
from jaxshrink.recording.inputs.transcript import is_transcript, transcript_cells
