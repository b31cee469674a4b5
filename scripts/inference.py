"""Let the JAX of this process infer a candidate's types, as a worker does in a real run."""

from collections.abc import Callable

import comparison

from jaxshrink.jaxpr.emit import LastLine, Unprintable, emit
from jaxshrink.jaxpr.program import Program, Type
from jaxshrink.jaxpr.program.decode import decode_type
from jaxshrink.jaxpr.program.edits import settled
from jaxshrink.jaxpr.program.model import CUSTOM_RULES, TRANSFORMATIONS
from jaxshrink.probe.check.jobs import Job


def inferred(program: Program) -> dict[int, Type]:
    """The type of each variable, by id. Raises what JAX raises."""
    job = Job("types", 0, "", keep=bool(program.walk(*TRANSFORMATIONS, *CUSTOM_RULES)))
    answer = comparison.hand_over(program, job, LastLine.NOTE, job.note)
    return {number: decode_type(answer["types"][index]) for number, index in answer["variables"]}


def settler() -> Callable[[Program], Program | None]:
    """A search's `settle`. JAX may refuse a candidate, but a fault of the printer is raised."""
    known: dict[str, dict[int, Type] | None] = {}

    def types(program: Program) -> dict[int, Type] | None:
        try:
            text = emit(program, comparison.release(), LastLine.NOTE).text
        except Unprintable:
            return None
        if text not in known:
            try:
                known[text] = inferred(program)
            except Exception as error:
                if isinstance(error, SyntaxError) or (isinstance(error, NameError) and error.name):
                    raise  # JAX's own NameError, for an unbound axis, has no `name`
                known[text] = None
        return known[text]

    return lambda program: settled(program, types)
