"""A function is compiled again and again. Find the argument that changes."""

from collections import defaultdict

from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.mends import MENDED, first_that_mends, spelled
from jaxshrink.explain.diagnosis.trail import Operand, Trail
from jaxshrink.jaxpr.program import Frame
from jaxshrink.jaxpr.program.decode import decode_origin
from jaxshrink.probe import protocol
from jaxshrink.recording import Recording

FEWEST, LEAST_SHARE = 5, 0.15  # compilations of one function from one line, and of the program's time
KINDS = ["function", "array", "tree", "scalar"]  # a scalar comes last, since `jax.jit` lets it change


def recompiles(inquiry: Inquiry) -> None:
    recording, failure = inquiry.recording, inquiry.failure
    groups = {key: times for key, times in _compilations(recording).items() if len(times) >= FEWEST}
    if not groups or (failure and not failure.is_a_verdict):
        return
    function, frame = max(groups, key=lambda key: sum(groups[key]))
    times = groups[function, frame]
    if (share := sum(times) / recording.ending.seconds) < LEAST_SHARE:
        return
    inquiry.found(
        f"`{function}` was compiled {len(times)} times{inquiry.place(frame).on_line}. "
        f"That took {sum(times):.1f} s, {share:.0%} of the run, without the tracing.",
        frame,
    )
    run = inquiry.again("to see which argument changes", trail=f"{frame.file}:{frame.line}")
    if not (run and (event := run.last(protocol.Trail))):
        return
    calls = [[one for one in step.operands if not one.is_returned] for step in Trail(event).ends]
    changing = [values for values in zip(*calls) if len(set(map(_value, values))) == len(values)]
    changing.sort(key=lambda values: KINDS.index(values[0].kind))
    scalars = [values[0].span for values in changing if values[0].kind == "scalar"]
    if changing and changing[0][0].kind != "scalar":
        return _tell(inquiry, changing[0])

    def is_mended(run: Recording) -> bool:
        return run.ending.status == 0 and len(_compilations(run)[function, frame]) < FEWEST

    for values in changing:
        _tell(inquiry, values)
    numpy = spelled(inquiry, frame.file, "jax.numpy")
    edits = [{span: f"{numpy}.asarray({inquiry.text(span)})" for span in scalars}] if scalars else []
    outcome = f"passes, and no longer compiles `{function}` each time"
    if first_that_mends(inquiry, edits, is_mended, outcome) and failure:
        inquiry.blames_the_user("a Python value is taken as static there, and an array is not", MENDED)


def _tell(inquiry: Inquiry, values: tuple[Operand, ...]) -> None:
    how = {"function": "brings a new function", "scalar": "is another Python value"}.get(values[0].kind)
    shown = "" if values[0].kind == "function" else ": " + ", ".join(_value(one)[:80] for one in values)
    inquiry.found(f"{inquiry.at(values[0].span)} {how or 'has another type'} in each of those calls{shown}.")


def _value(operand: Operand) -> str:
    return " ".join(map(str, operand.arrays)) or operand.text


def _compilations(recording: Recording) -> dict[tuple[str, Frame], list[float]]:
    groups = defaultdict(list)
    for event in recording.events(protocol.Compiled):
        if frame := decode_origin(event.origin).user:
            groups[event.function, frame].append(event.seconds)
    return groups
