"""The graph. A block may use any variable of the blocks around it, as a closure does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from jaxshrink.jaxpr.program.context import Assertion, Budget, Context, Style
from jaxshrink.jaxpr.program.params import Sharding, parts_of
from jaxshrink.jaxpr.program.values import ZEROS, Fill, Value, is_real

# Their blocks are a detail of the operation, such as a sort's comparison, and are left as they are.
COMBINERS = ("scatter", "reduce", "select_and_scatter")
REDUCTIONS = ("reduce", "reduce_window")  # their block is a function of the user's
# Transformations that JAX has not applied. Those of reverse mode have a result for each operand.
REVERSE, WITH_TANGENTS = ("grad", "jacrev", "linear_transpose"), ("jvp", "linearize")
DERIVATIVES = (*REVERSE, *WITH_TANGENTS, "jacfwd")
TRANSFORMATIONS = (*DERIVATIVES, "vmap")
CUSTOM_RULES = ("custom_jvp", "custom_vjp")
# Their blocks become Python functions that can close over outer values.
CLOSURES: tuple[str, ...] = (
    "jit",
    "while",
    "scan",
    "cond",
    "shard_map",
    "pmap",
    "custom_linear_solve",
    "run_scoped",
)
CLOSURES += (*TRANSFORMATIONS, "remat")
EFFECTS = ("debug_callback", "debug_print", "io_callback", "swap", "addupdate", "dma_start", "dma_wait")


@dataclass(frozen=True, slots=True)
class Type:
    shape: tuple[int, ...]
    dtype: str  # numpy's name, "key<IMPLEMENTATION>", "float0" or "token"
    weak: bool = field(default=False, compare=False)
    ref: bool = False
    sharding: Sharding | None = field(default=None, compare=False)  # on explicit mesh axes

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("float", "bfloat", "complex")) and self.dtype != "float0"

    @property
    def is_int(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def is_key(self) -> bool:
        return self.dtype.startswith("key<")

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class Var:
    id: int
    type: Type


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    type: Type
    value: Value


Atom = Var | Const


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Origin(NamedTuple):
    user: Frame | None = None
    library: Frame | None = None
    backward: bool = False
    function: str | None = None  # the public one of JAX's that made the operation, by its full name


NOWHERE = Origin()


@dataclass(frozen=True, slots=True, eq=False)
class Equation:
    id: int
    primitive: str
    operands: tuple[Atom, ...]
    results: tuple[Var, ...]
    params: Mapping[str, Any]
    blocks: tuple["Block", ...] = ()
    origin: Origin = NOWHERE

    @property
    def editable_blocks(self) -> tuple["Block", ...]:
        if self.primitive == "pallas_call":
            return self.blocks[:1]  # the others are index maps
        return () if self.primitive.startswith(COMBINERS) else self.blocks

    @property
    def has_effect(self) -> bool:
        if self.primitive == "pallas_call":
            return False
        inner = (equation for block in self.blocks for equation in block.equations)
        return self.primitive in EFFECTS or any(equation.has_effect for equation in inner)


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    inputs: tuple[Var, ...]
    equations: tuple[Equation, ...]
    outputs: tuple[Atom, ...]

    def walk(self, everything: bool = False) -> list[Equation]:
        """The equations at all depths, each after those inside it. `everything` includes combiners'."""
        found: list[Equation] = []
        waiting = list(self.equations)
        while waiting:
            found.append(equation := waiting.pop())
            if equation.blocks:
                for block in equation.blocks if everything else equation.editable_blocks:
                    waiting += block.equations
        return found[::-1]

    def uses(self) -> Iterator[Atom]:
        """Every operand and output, at all depths."""
        for equation in self.walk(everything=True):
            yield from equation.operands
            for block in equation.blocks:
                yield from block.outputs
        yield from self.outputs

    def definitions(self) -> Iterator[Var]:
        yield from self.inputs
        for equation in self.walk(everything=True):
            for block in equation.blocks:
                yield from block.inputs
            yield from equation.results

    def free_variables(self) -> list[Var]:
        defined = {var.id for var in self.definitions()}
        return list({a.id: a for a in self.uses() if isinstance(a, Var) and a.id not in defined}.values())


class Home(NamedTuple):
    path: str | None  # where a primitive can be imported, if anywhere
    multiple_results: bool


@dataclass(frozen=True)
class Argument:
    value: Value = ZEROS
    sharding: Sharding | None = None
    donated: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    main: Block
    arguments: Mapping[int, Argument]  # by the id of each input
    next_id: int  # no variable or equation has this id or a higher one
    output_shardings: tuple[Sharding | None, ...] = ()  # of the first outputs
    context: Context = field(default_factory=Context)
    homes: Mapping[str, Home] = field(default_factory=dict)  # by primitive
    style: Style = Style.PLAIN
    exact: frozenset[str] = frozenset()  # the primitives that are bound, and not called by a public name
    filler: Value = ZEROS  # the value of a new input
    recorded: Mapping[int, Value] = field(default_factory=dict)  # real values of variables, by id
    assertion: Assertion | None = None
    budget: Budget | None = None
    stale: bool = False  # an edit has changed types, and JAX has yet to infer the rest

    @cached_property
    def equations(self) -> list[Equation]:
        return self.main.walk()

    def walk(self, *primitives: str) -> list[Equation]:
        return [equation for equation in self.equations if equation.primitive in primitives]

    @cached_property
    def used(self) -> frozenset[int]:
        return frozenset(atom.id for atom in self.main.uses() if isinstance(atom, Var))

    @cached_property
    def conditions(self) -> set[Atom]:
        """What chooses a branch, or keeps a loop going."""
        tests = {equation.blocks[0].outputs[0] for equation in self.walk("while")}
        return tests | {equation.operands[0] for equation in self.walk("cond")}

    @cached_property
    def constants(self) -> list[Const]:
        return list(dict.fromkeys(atom for atom in self.main.uses() if isinstance(atom, Const)))

    @cached_property
    def atoms(self) -> list[Atom]:
        return [*self.main.definitions(), *self.constants]

    @cached_property
    def types(self) -> list[Type]:
        return [atom.type for atom in self.atoms]

    @cached_property
    def shardings(self) -> list[Sharding]:
        """Those of arguments, outputs and parameters."""
        if not self.context.axes:
            return []
        params = [tuple(equation.params.values()) for equation in self.equations]
        given = (*(a.sharding for a in self.arguments.values()), *self.output_shardings, *params)
        return [part for part in parts_of(given) if isinstance(part, Sharding)]

    @cached_property
    def meshes(self) -> list[tuple[str, ...]]:
        mapped = [equation.params["mesh"] for equation in self.walk("shard_map")]
        return list(dict.fromkeys([*(sharding.mesh for sharding in self.shardings), *mapped]))

    @property
    def devices(self) -> int:
        groups = [*self.meshes, *((equation.params["axis_name"],) for equation in self.walk("pmap"))]
        return max((math.prod(self.context.axes[name].size for name in group) for group in groups), default=1)

    @property
    def equation_count(self) -> int:
        """Nested equations count, and `jit` wrappers do not."""
        return sum(equation.primitive != "jit" for equation in self.equations)

    @property
    def largest_array(self) -> int:
        return max((type.size for type in self.types), default=0)

    @property
    def largest_input(self) -> int:
        """In elements. Constants count."""
        inputs = [var.type.size for var in self.main.inputs]
        return max([*inputs, *(const.type.size for const in self.constants)], default=0)

    @property
    def values(self) -> list[Value]:
        return [*(a.value for a in self.arguments.values()), *(const.value for const in self.constants)]

    @property
    def has_real_values(self) -> bool:
        expected = self.assertion and self.assertion.expected
        arguments = parts_of(tuple(call.params["arguments"] for call in self.walk("public_call")))
        written = [Fill(number) for number in arguments if isinstance(number, float | complex)]
        return any(map(is_real, [*self.values, *written, *([expected] if expected else [])]))
