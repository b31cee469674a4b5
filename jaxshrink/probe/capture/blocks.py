"""Write a jaxpr as plain data, in one dialect for all releases (docs/architecture.md describes it)."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import compat
from . import origins
from .encode import Encoder, is_opaque
from .paths import path_of

MOST_EQUATIONS = 1_000_000
DEEPEST = 500
AXIS_PARAMETERS = ("axis_name", "axes", "axis_names")
RESULT_SHARDINGS = ("sharding", "out_sharding")

Atom = Any  # a variable's number, or a constant
Block = dict[str, list[Any]]
RULES: dict[str, Callable[[Visit], None]] = {}


class TooLarge(Exception):
    pass


class Capture:
    def __init__(self, encoder: Encoder, platform: str) -> None:
        self.encoder, self.platform = encoder, platform
        self.homes: dict[str, tuple[str | None, bool]] = {}
        self.origins: dict[origins.Provenance, int] = {}
        self.variables: list[int] = []  # the type of each
        self._equations = itertools.count()

    def variable(self, type_number: int) -> int:
        self.variables.append(type_number)
        return len(self.variables) - 1

    def type_of(self, atom: Atom) -> dict[str, Any]:
        return self.encoder.types[atom["type"] if isinstance(atom, dict) else self.variables[atom]]

    def rule_for(self, equation: Any) -> Callable[[Visit], None]:
        return RULES.get(equation.primitive.name, Visit.add_as_it_is)

    def tables(self) -> dict[str, Any]:
        """What the blocks that have been captured refer to."""
        tables = {"types": self.encoder.types, "variables": self.variables, "origins": list(self.origins)}
        return {**tables, "homes": self.homes, "axes": self.encoder.axes}

    def constant(self, value: Any, aval: Any) -> Atom:
        return {"type": self.encoder.type(aval), "value": self.encoder.array(value)}

    def block(self, jaxpr: Any, given: Sequence[Atom], origin: origins.Provenance, depth: int) -> Block:
        """The jaxpr's first inputs stand for the atoms `given`, which the block thus closes over."""
        if depth > DEEPEST:
            raise TooLarge(f"is nested more than {DEEPEST} deep")
        jaxpr, constants = compat.opened(jaxpr)
        atoms = {v: self.constant(value, v.aval) for v, value in zip(jaxpr.constvars, constants)}
        binders = [*jaxpr.constvars[len(constants) :], *jaxpr.invars]
        inputs = [self.variable(self.encoder.type(v.aval)) for v in binders[len(given) :]]
        atoms.update(zip(binders, [*given, *inputs]))

        def read(atom: Any) -> Atom:
            return self.constant(atom.val, atom.aval) if compat.is_literal(atom) else atoms[atom]

        equations: list[dict[str, Any]] = []
        for equation in jaxpr.eqns:
            if next(self._equations) > MOST_EQUATIONS:
                raise TooLarge(f"has more than {MOST_EQUATIONS:,} equations")
            operands = [read(atom) for atom in equation.invars]
            site = Visit(self, equation, operands, equations, origins.origin_of(equation, origin), depth)
            self.rule_for(equation)(site)
            atoms.update(zip(equation.outvars, site.results))
        return {"inputs": inputs, "equations": equations, "outputs": [read(atom) for atom in jaxpr.outvars]}


@dataclass
class Visit:
    """One equation on its way into a block. A rule calls `add` or `inline`."""

    capture: Capture
    equation: Any
    operands: list[Atom]
    before: list[dict[str, Any]]
    origin: origins.Provenance
    depth: int

    def __post_init__(self) -> None:
        self.name: str = self.equation.primitive.name
        self.encoder, self.params = self.capture.encoder, self.equation.params
        self.results: list[Atom] = []

    def block(self, jaxpr: Any, given: Sequence[Atom] = ()) -> Block:
        return self.capture.block(jaxpr, given, self.origin, self.depth + 1)

    def inline(self, jaxpr: Any, operands: Sequence[Atom]) -> None:
        block = self.block(jaxpr, operands)
        self.before += block["equations"]
        self.results = block["outputs"]

    def add(
        self, name: str, operands: Sequence[Atom], blocks: Sequence[Block] = (), /, **params: Any
    ) -> None:
        self.results = [self.capture.variable(self.encoder.type(v.aval)) for v in self.equation.outvars]
        origin = self.capture.origins.setdefault(self.origin, len(self.capture.origins))
        plain = {"primitive": name, "operands": list(operands), "results": self.results, "params": params}
        self.before.append({**plain, "blocks": list(blocks), "origin": origin})

    def add_as_it_is(self, **changes: Any) -> None:
        blocks: list[Block] = []
        rank = len(getattr(self.equation.outvars[0].aval, "shape", ())) if self.equation.outvars else 0

        def encode(name: str, value: Any) -> Any:
            if compat.is_jaxpr(value):
                blocks.append(self.block(value))
                return {"is": "block", "index": len(blocks) - 1, "closed": hasattr(value, "consts")}
            if type(value) in (tuple, list) and any(map(compat.is_jaxpr, value)):
                return [encode(name, item) for item in value]
            if name in RESULT_SHARDINGS:
                return self.encoder.explicit_sharding(value, rank)
            return self.encoder.axis(value) if name in AXIS_PARAMETERS else self.encoder.value(value, rank)

        params = {name: encode(name, value) for name, value in {**self.params, **changes}.items()}
        name = self.own_name()
        # A package's primitive that holds a Python object cannot be bound again, but it can be spelled out.
        is_foreign = "." in name and self.capture.homes[name][0]
        if is_foreign and is_opaque(params) and (jaxpr := compat.implementation(self.equation)):
            return self.inline(jaxpr, self.operands)
        self.add(name, self.operands, blocks, **params)

    def own_name(self) -> str:
        """The primitive's name, behind its package's if it is no part of JAX."""
        home = path_of(self.equation.primitive)
        package = (home or "__main__:").split(":")[0].split(".")[0]
        name = self.name if package == "jax" else f"{package}.{self.name}"
        self.capture.homes[name] = home, self.equation.primitive.multiple_results
        return name


def captures(*names: str) -> Callable[[Callable[[Visit], None]], None]:
    return lambda rule: RULES.update(dict.fromkeys(names, rule))
