"""A Pallas kernel reads a block that reaches past its array. In interpret mode the rest is NaN."""

import ast
import contextlib
from collections.abc import Iterator

from jaxshrink.execute.session import Run
from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.mends import MOST_TRIED, passes, run_with, spelled
from jaxshrink.explain.diagnosis.syntax import span_of
from jaxshrink.jaxpr.graph.kernels import arrays_of
from jaxshrink.jaxpr.program import Frame
from jaxshrink.recording import Recording, Unreadable

ZEROED = Run("the program", "passes", "with zeros for the padding")


def read_padding(inquiry: Inquiry) -> None:
    reads: dict[Frame, str] = {}
    for frame, why in _ragged_reads(inquiry.recording) if inquiry.doubts_a_result else ():
        reads.setdefault(frame, why)
    for frame in sorted(reads)[:MOST_TRIED]:
        spans = [
            span_of(frame.file, node)
            for node in inquiry.nodes(frame.file)
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
            if isinstance(node.value, ast.Name) and node.lineno == frame.line
        ]
        numpy = spelled(inquiry, frame.file, "jax.numpy")
        edit = {span: f"{numpy}.nan_to_num({inquiry.text(span)})" for span in spans}
        if edit and (run := run_with(inquiry, edit, "with zeros for a kernel's padding")) and passes(run):
            inquiry.found(
                f"The kernel reads the padding of a last block{inquiry.place(frame).on_line}: "
                f"{reads[frame]}. With zeros for that padding, the program passes. "
                "Mask the read, or pad the arrays.",
                frame,
                runs=(ZEROED,),
            )
            inquiry.blames_the_user("what lies past the end of an array is undefined in Pallas", ZEROED)
            return


def _ragged_reads(recording: Recording) -> Iterator[tuple[Frame, str]]:
    for number in recording.computations:
        calls = []
        with contextlib.suppress(Unreadable):
            if b"pallas_call" in (recording.folder / f"{number}.json").read_bytes():
                calls = recording.program(number).walk("pallas_call")
        for call in calls:
            kernel, inputs = call.blocks[0], arrays_of(call)[: -len(call.results)]
            for array, ref, block in zip(inputs, kernel.inputs, call.params["block_shapes"]):
                for axis, (size, step) in enumerate(zip(array.type.shape, block or ())):
                    why = f"axis {axis} of {array.type} has {size} elements, which is no multiple of {step}"
                    if isinstance(step, int) and size % step:
                        reads = (e for e in kernel.walk() if e.primitive == "get" and ref in e.operands)
                        yield from ((read.origin.user, why) for read in reads if read.origin.user)
