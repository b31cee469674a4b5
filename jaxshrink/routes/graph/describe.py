"""A Program as the run's result: its size, and where its operations came from."""

import re
from pathlib import Path

from jaxshrink.environments import pins_of
from jaxshrink.oracle import Source
from jaxshrink.program import Origin, Program
from jaxshrink.report import Place, Size
from jaxshrink.run import Repro

LARGEST_ARRAYS = 5


def size_of(program: Program) -> Size:
    return Size(program.equation_count, program.largest_array)


def as_repro(program: Program, source: Source, python: Path) -> Repro:
    imported = set(re.findall(r"^import (\w+)", source.text, re.MULTILINE)) - {"jax", "numpy", "os", "sys"}
    equations = [equation for equation in program.equations if equation.primitive != "jit"]
    return Repro(
        source,
        "graph",
        size_of(program),
        pins_of(python, imported),
        primitives=sorted(equation.primitive for equation in equations),
        origins=[place_of(equation.primitive, equation.origin) for equation in equations],
        real_values=program.has_real_values,
    )


def place_of(operation: str, origin: Origin) -> Place:
    user, library = origin.user, origin.library
    within = library and f"{re.split('-packages/', library.file)[-1]}:{library.line}"
    return Place(
        operation, user.file if user else None, user.line if user else None, within or None, origin.backward
    )


def largest_arrays(program: Program, with_lines: bool) -> str:
    """What a computation that ran out of memory holds."""
    made = [
        (var.type, e.primitive, e.origin.user)
        for e in program.equations
        if not e.editable_blocks
        for var in e.results
    ]
    arrays = dict.fromkeys([*made, *((var.type, "an argument", None) for var in program.main.inputs)])
    lines = [
        f"  {type} from {maker}" + (f" at {frame.file}:{frame.line}" if frame and with_lines else "")
        for type, maker, frame in sorted(arrays, key=lambda array: -array[0].size)[:LARGEST_ARRAYS]
    ]
    return "\n".join(["The backend ran out of memory. The computation's largest arrays are:", *lines])
