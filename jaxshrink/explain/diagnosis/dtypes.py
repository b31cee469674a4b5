"""Two dtypes should have been the same. Follow the wider one back to where it was promoted."""

import re

from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.mends import MENDED, Edit, first_that_mends, followed_by, spelled
from jaxshrink.explain.diagnosis.trail import Array, Span, Step, Trail

DTYPE = re.compile(r"\b(?:b?float|u?int|complex)\d+\b|\bbool\b")
KINDS = ["bool", "int", "float", "complex"]


def refused_dtype(inquiry: Inquiry) -> None:
    message = inquiry.failure.message if inquiry.failure else ""
    dtypes = sorted(list(dict.fromkeys(DTYPE.findall(message)))[:2], key=_width)
    if len(dtypes) < 2 or not inquiry.refuses("type") or not (inquiry.trail and inquiry.failing):
        return
    (narrow, wide), trail, failing = dtypes, inquiry.trail, inquiry.failing
    # A cast to a lesser kind would drop fractions, so then it is the narrow array that is in the wrong.
    loses = _width(narrow)[0] < _width(wide)[0]
    suspects = {} if loses else _promotions(inquiry, trail, failing, narrow, wide)
    suspects = suspects or _makers(inquiry, trail, failing, narrow if loses else wide)
    edits = [_cast(inquiry, span, wide if loses else narrow) for span in suspects]
    for span in list(suspects)[:1]:
        inquiry.found(suspects[span], span)
    for span in first_that_mends(inquiry, edits) or ():
        inquiry.found(suspects[span], span)
        inquiry.evidence.must_stay += (inquiry.text(span),)
        # JAX's functions promote for themselves, so one that does not may be at fault.
        called = re.search(r"(\w+) (?:requires|does not accept)", message)
        if not called or called[1] in inquiry.text(failing.span):
            inquiry.blames_the_user("one cast in it takes the failure away", MENDED)


def _promotions(inquiry: Inquiry, trail: Trail, failing: Step, narrow: str, wide: str) -> dict[Span, str]:
    """The earliest first, since it may have caused the others."""
    found: dict[Span, str] = {}
    for step in trail.behind(failing.arrays, lambda array: array.dtype == wide):
        given = {array.dtype for array in step.arrays}
        passes_it_on = any(operand.is_returned and operand.arrays for operand in step.operands)
        if narrow in given and [array.dtype for array in step.results] == [wide] and not passes_it_on:
            sentence = f"{inquiry.at(step.span)} promotes {narrow} to {wide}{_since(inquiry, step, narrow)}."
            found.setdefault(step.span, sentence)
    return found


def _since(inquiry: Inquiry, step: Step, narrow: str) -> str:
    for operand in step.operands:
        for array in operand.arrays:
            if _width(array.dtype) > _width(narrow):
                return f", since {inquiry.quoted(operand.span)} {operand.verb} {array.dtype}"
    return ""


def _makers(inquiry: Inquiry, trail: Trail, failing: Step, dtype: str) -> dict[Span, str]:
    def has_it(array: Array) -> bool:
        return array.dtype == dtype

    chains = (list(trail.chain(array, has_it)) for array in filter(has_it, failing.arrays))
    makers = [chain[-1] for chain in chains if chain and len(chain[-1].results) == 1]
    return {step.span: f"The {dtype} comes from {inquiry.at(step.span)}." for step in makers}


def _cast(inquiry: Inquiry, span: Span, dtype: str) -> Edit:
    return followed_by(inquiry, span, f".astype({spelled(inquiry, span.file, 'jax.numpy')}.{dtype})")


def _width(dtype: str) -> tuple[int, int]:
    kind = next((rank for rank, name in enumerate(KINDS) if name in dtype), -1)
    return kind, int([*re.findall(r"\d+", dtype), 1][0])
