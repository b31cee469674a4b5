"""The table of printing rules, and the two forms that need no rule: by name, and exact."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxshrink.emit.expr import Expr, Unprintable, call, dtype, imported
from jaxshrink.emit.release import NoPublicForm, Release
from jaxshrink.program import BlockParam, Equation, Sharding, Style, Type
from jaxshrink.program.params import mapped

if TYPE_CHECKING:
    from jaxshrink.emit.printer import Printer

# Functions that are named otherwise than their primitive, but take its operands and parameters.
ALIASES = {
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "bitwise_not",
    "add_any": "add",
}
ALIASES["regularized_incomplete_beta"] = "betainc"


class Unpacked(NamedTuple):
    """An expression whose value holds several results: `layout` is their numbers in nested tuples."""

    expr: Expr
    layout: Any


@dataclass(frozen=True)
class Site:
    """What a rule may know of its equation besides the operands and parameters."""

    equation: Equation
    printer: "Printer"

    @property
    def release(self) -> Release:
        return self.printer.release

    @property
    def operand(self) -> Type:
        return self.equation.operands[0].type

    @property
    def result(self) -> Type:
        return self.equation.results[0].type

    def wants(self, style: Style) -> bool:
        return style in self.printer.program.style


Rule = Callable[..., Expr | Unpacked]
_RULES: dict[str, list[tuple[Style, Rule, frozenset[str] | None]]] = {}


def prints(*primitives: str, style: Style = Style.PLAIN) -> Callable[[Rule], None]:
    """Add a rule. It gets the site, the operands, and the parameters that are not None.

    A rule for a style goes first, and raises `NoPublicForm` to leave the equation to the next one.
    """

    def add(rule: Rule) -> None:
        parameters = inspect.signature(rule).parameters.values()
        takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
        keywords = None if takes_all else frozenset(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)
        for primitive in primitives:
            _RULES.setdefault(primitive, []).append((style, rule, keywords))
            _RULES[primitive].sort(key=lambda entry: -entry[0].value)

    return add


def only_if(condition: object) -> None:
    if not condition:
        raise NoPublicForm


def has_public_form(primitive: str, release: Release) -> bool:
    return primitive in _RULES or _function_named(primitive, release) is not None


def printed(at: Site, operands: list[Expr]) -> Expr | Unpacked:
    primitive, program = at.equation.primitive, at.printer.program
    if primitive not in program.exact:
        params = {name: at.printer.param(v) for name, v in at.equation.params.items() if v is not None}
        rules = _RULES.get(primitive, [])
        if not any(style == Style.PLAIN for style, *_ in rules):
            rules = [*rules, (Style.PLAIN, _by_name, None)]
        for style, rule, keywords in rules:
            if style in program.style and (keywords is None or keywords.issuperset(params)):
                try:
                    return rule(at, *operands, **params)
                except NoPublicForm:
                    continue
    return _exact(at, operands)


def shape_and_dtype(type: Type) -> Expr:
    return call("jax.ShapeDtypeStruct", type.shape, dtype(type.dtype))


def _function_named(primitive: str, release: Release) -> str | None:
    name = ALIASES.get(primitive, primitive)
    return next(filter(release.has, [f"lax.{name}", f"lax.linalg.{name}"]), None)


def _by_name(at: Site, /, *operands: Expr, **params: Any) -> Expr:
    function = _function_named(at.equation.primitive, at.release)
    if function is None or at.equation.blocks:
        raise NoPublicForm
    return at.release.call(function, *operands, **params)


def _exact(at: Site, operands: list[Expr]) -> Expr | Unpacked:
    """The primitive, bound with its parameters. It serves one that nobody has heard of, too."""
    equation, home = at.equation, at.printer.program.homes.get(at.equation.primitive)
    if home is None or home.path is None:
        raise Unprintable("a primitive that no installed package defines" if home else "its parameters")

    def part(value: Any) -> Any:
        if not isinstance(value, BlockParam):
            return at.printer.param(value) if isinstance(value, Sharding) else value
        block = equation.blocks[value.index]
        function = at.printer.function("inner", block, list(block.inputs), list(block.outputs))
        jaxpr = call("jax.make_jaxpr", function)(*(shape_and_dtype(var.type) for var in block.inputs))
        return jaxpr if value.closed else jaxpr.dot("jaxpr")

    params = {name: mapped(value, part) for name, value in equation.params.items()}
    bound = imported(home.path).dot("bind")(*operands, **params)
    return Unpacked(bound, tuple(range(len(equation.results)))) if home.multiple_results else bound
