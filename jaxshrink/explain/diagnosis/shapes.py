"""A shape is refused. Follow each array that has it back to the expression that first gave it that shape."""

import math
import re
from collections.abc import Iterator

import numpy as np

from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.mends import MENDED, Edit, first_that_mends, followed_by
from jaxshrink.explain.diagnosis.trail import Array, Operand, Span, Step, Trail

SHAPE = re.compile(r"[(\[](\d+(?:, ?\d+)*),?[)\]]")
MOST_TOLD = 3


def refused_shape(inquiry: Inquiry) -> None:
    failure = inquiry.failure
    if not (failure and inquiry.refuses(r"shape|dimension|\bsizes?\b|\brank\b|\bax[ie]s\b|equal types")):
        return
    if inquiry.evidence.suspects or not (inquiry.trail and inquiry.failing):
        return
    trail = inquiry.trail
    named = [tuple(map(int, text.split(","))) for text in SHAPE.findall(failure.message)]
    given = [(operand, array) for operand in inquiry.failing.operands for array in operand.arrays]
    refused = [pair for pair in given if pair[1].shape in named or pair[0].kind == "array"]
    refused.sort(key=lambda pair: (pair[1].shape not in named, not pair[0].is_returned, len(pair[1].shape)))
    sources = {operand.span: _tell(inquiry, trail, operand, array) for operand, array in refused[:MOST_TOLD]}
    _tell_what_changed(inquiry, trail, inquiry.failing)
    if len(refused) > 1 and all(operand.kind == "array" and a.shape in named for operand, a in refused[:2]):
        (operand, short), (_, long) = refused[:2]
        spans = list(dict.fromkeys([sources[operand.span], operand.span]))
        for span in first_that_mends(inquiry, _with_an_axis(inquiry, spans, short, long)) or ():
            inquiry.evidence.must_stay += (inquiry.text(span),)
            why = "an array of yours lacks an axis, and with it the failure goes away"
            inquiry.blames_the_user(why, MENDED)


def _tell(inquiry: Inquiry, trail: Trail, operand: Operand, array: Array) -> Span:
    """Returns where the shape was made."""
    steps = list(trail.chain(array, lambda other: other.shape == array.shape))
    source = steps[-1].span if steps else operand.span
    sentence = f"{inquiry.at(operand.span)} {operand.verb} {array}"
    if source != operand.span:
        inquiry.found(f"{sentence}, and has that shape from {inquiry.at(source)}.", source)
        return source
    # It may only have got new axes, or another order, on the failing line.
    earlier = list(trail.chain(array, lambda other: math.prod(other.shape) == math.prod(array.shape)))[1:]
    if earlier and len(earlier[-1].results) == 1:
        made = f"{earlier[-1].results[0]} that {inquiry.at(earlier[-1].span)} gives"
        inquiry.found(f"{sentence}, and is made from the {made}.", earlier[-1].span)
    else:
        inquiry.found(f"{sentence}.", source)
    return source


def _tell_what_changed(inquiry: Inquiry, trail: Trail, failing: Step) -> None:
    """If the failing line has worked before, as it does until a short last batch."""

    def has_changed(array: Array) -> bool:
        return (step := trail.maker(array)) is not None and step.before is not None

    if failing.has_worked:
        for step in trail.behind(failing.arrays, has_changed)[:1]:
            change = f"{inquiry.at(step.span)} gave {step.before}, and now gives {step.results[0]}"
            inquiry.found(f"The failing line has worked before. Earlier, {change}.", step.span)


def _with_an_axis(inquiry: Inquiry, spans: list[Span], short: Array, long: Array) -> Iterator[Edit]:
    lacking = len(long.shape) - len(short.shape)
    for position in range(len(short.shape), 0, -1) if lacking > 0 else ():
        shape = np.insert(short.shape, position, [1] * lacking)
        if all(size in (1, other) or other == 1 for size, other in zip(shape, long.shape)):
            index = ", ".join([":"] * position + ["None"] * lacking)
            yield from (followed_by(inquiry, span, f"[{index}]") for span in spans)
