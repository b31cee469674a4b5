"""Tell how the first NaN came about, and try the usual guards on the line that made it or its infinity."""

import ast
from collections.abc import Iterator

from jaxshrink.execute.session import Finding
from jaxshrink.explain.diagnosis.inquiry import PATIENCE, Inquiry
from jaxshrink.explain.diagnosis.mends import MENDED, Edit, first_that_mends, spelled
from jaxshrink.explain.diagnosis.syntax import name_of, span_of, value_of
from jaxshrink.jaxpr.program import Frame
from jaxshrink.recording import Recording
from jaxshrink.symptoms.nan_story import story

STABLE_LOGS = {"softmax": "log_softmax", "sigmoid": "log_sigmoid"}
# The double `where`: the inner one keeps the NaN out of the derivative. Neither changes a finite value.
GUARDS = {
    "sqrt": "{np}.where({x} == 0, 0, {f}({np}.where({x} == 0, 1, {x})))",
    "norm": "{np}.where({np}.any({x}{rest}), {f}({np}.where({x} == 0, 1e-18, {x}){rest}), 0)",
}


def first_nan(inquiry: Inquiry, recording: Recording) -> None:
    nan = recording.nan
    assert nan is not None
    origins = [*(culprit.infinity[1] for culprit in nan.culprits if culprit.infinity), nan.origin]
    frames = list(dict.fromkeys(origin.user for origin in origins if origin.user))
    equation = recording.program(nan.computation).equations[-1]
    inquiry.evidence.suspects += tuple(map(inquiry.place, frames))
    for sentence in story(inquiry.evidence.subject, nan, equation):
        inquiry.session.log.found(Finding("cause", sentence, (recording.run,)))
    if equation.primitive == "gather" and nan.culprits and nan.culprits[0].argument is not None:
        inquiry.blames_the_user("the index that is out of bounds is among the arguments that it passed")
    inquiry.seconds = max(inquiry.seconds, PATIENCE * recording.ending.seconds)
    edits = (edit for frame in frames for edit in _guarded(inquiry, frame))
    if first_that_mends(inquiry, edits, outcome="passes, and makes no NaN", nan=True):
        inquiry.blames_the_user("a change to that line takes the NaN away", MENDED)


def _guarded(inquiry: Inquiry, frame: Frame) -> Iterator[Edit]:
    file, nodes = frame.file, inquiry.nodes(frame.file)

    def text(node: ast.expr) -> str:
        return inquiry.text(span_of(file, node))

    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    for call in (call for call in calls if call.lineno <= frame.line <= (call.end_lineno or 0)):
        name, inner = name_of(call), value_of(call.args[0], nodes)
        if name == "log" and isinstance(inner, ast.Call) and (stable := STABLE_LOGS.get(name_of(inner))):
            arguments = text(inner)[len(text(inner.func)) :]
            yield {span_of(file, call): f"{spelled(inquiry, file, 'jax.nn')}.{stable}{arguments}"}
        elif name in GUARDS and len(call.args) == 1:
            x = text(call.args[0]) if isinstance(call.args[0], ast.Name) else f"({text(call.args[0])})"
            rest = "".join(f", {ast.unparse(keyword)}" for keyword in call.keywords)
            numpy = spelled(inquiry, file, "jax.numpy")
            yield {span_of(file, call): GUARDS[name].format(np=numpy, f=text(call.func), x=x, rest=rest)}
