"""The table of printing rules, and the two forms that need no rule: by name, and exact."""

import inspect
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxshrink.jaxpr.emit.expr import Expr, Unprintable, call, dtype, imported, pack, without_idle_lambda
from jaxshrink.jaxpr.emit.release import JaxApi, NoPublicForm
from jaxshrink.jaxpr.program import ZEROS, BlockParam, Dtype, Equation, Opaque, Sharding, Style, Type, Var
from jaxshrink.jaxpr.program.params import mapped, parts_of

if TYPE_CHECKING:
    from jaxshrink.jaxpr.emit.printer import Printer

# Functions that are named otherwise than their primitive, but take its operands and parameters.
ALIASES = {
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "bitwise_not",
    "add_any": "add",
    "regularized_incomplete_beta": "betainc",
    "symmetric_update": "symmetric_product",
}
# Parameters that no primitive has.
OF_THE_DIALECT = {"indexers", "views", "function", "platforms", "paired_by"}
RESULT_SHARDINGS = ("sharding", "out_sharding", "dst_sharding")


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
    def primitive(self) -> str:
        return self.equation.primitive

    @property
    def release(self) -> JaxApi:
        return self.printer.release

    @property
    def operand(self) -> Type:
        return self.equation.operands[0].type

    @property
    def result(self) -> Type:
        return self.equation.results[0].type

    def wants(self, style: Style) -> bool:
        return style in self.printer.program.style

    @property
    def wants_a_method(self) -> bool:
        """Of the first operand. That of a constant would be numpy's."""
        return self.wants(Style.OPERATORS) and isinstance(self.equation.operands[0], Var)

    def function(self, hint: str, returns: Any = None) -> Expr:
        """The first block as a function of its inputs, which gives `returns` or else its outputs."""
        block = self.equation.blocks[0]
        return self.printer.function(hint, block, block.inputs, returns or pack(block.outputs))

    def callee(self, hint: str, returns: Any = None) -> Expr:
        """The same, with `g` in place of `lambda a: g(a)`."""
        return without_idle_lambda(self.function(hint, returns))

    def by_name(self, /, *arguments: Any, **params: Any) -> Expr:
        """Call the function that is named as the primitive is."""
        return self.release.call(_function_named(self.primitive, self.release), *arguments, **params)


Rule = Callable[..., Expr | Unpacked]


class _Entry(NamedTuple):
    style: Style
    rule: Rule
    takes: frozenset[str] | None = None  # None for any parameters
    needs: frozenset[str] = frozenset()

    def fits(self, names: Collection[str]) -> bool:
        return self.needs.issubset(names) and (self.takes is None or self.takes.issuperset(names))


_RULES: dict[str, list[_Entry]] = {}
_EXACT_RULES: dict[str, Rule] = {}


def prints(*primitives: str, style: Style = Style.PLAIN) -> Callable[[Rule], None]:
    """Add a rule. It gets the site, the operands, and the parameters that are not None.

    A rule for a style goes first, and raises `NoPublicForm` to leave the equation to the next one.
    """

    def add(rule: Rule) -> None:
        parameters = inspect.signature(rule).parameters.values()
        takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
        keywords = [parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
        takes = None if takes_all else frozenset(parameter.name for parameter in keywords)
        needs = frozenset(parameter.name for parameter in keywords if parameter.default is parameter.empty)
        for primitive in primitives:
            _RULES.setdefault(primitive, []).append(_Entry(style, rule, takes, needs))
            _RULES[primitive].sort(key=lambda entry: -entry.style.value)

    return add


def prints_as(primitive: str, function: str, *names: str) -> None:
    """Add the rule for a function that takes the operands, and then these parameters by position."""

    def rule(at: Site, /, *operands: Expr, **params: Any) -> Expr:
        return call(function, *operands, *map(params.get, names))

    _RULES.setdefault(primitive, []).append(_Entry(Style.PLAIN, rule, frozenset(names), frozenset(names)))


def binds(primitive: str) -> Callable[[Rule], None]:
    """Add the exact form of a primitive whose parameters the dialect has replaced with its own."""
    return lambda rule: _EXACT_RULES.update({primitive: rule})


def only_if(condition: object) -> None:
    if not condition:
        raise NoPublicForm


def has_public_form(primitive: str, release: JaxApi) -> bool:
    return primitive in _RULES or bool(_function_named(primitive, release))


def printed(at: Site, operands: list[Expr]) -> Expr | Unpacked:
    if at.primitive in at.printer.program.exact and _can_be_bound(at.equation):
        return _EXACT_RULES.get(at.primitive, _exact)(at, *operands)
    given = {name: _param(at, name, value, False) for name, value in at.equation.params.items()}
    params = {name: value for name, value in given.items() if value is not None}
    rules = _RULES.get(at.primitive, [])
    if not at.equation.blocks and not any(entry.style == Style.PLAIN for entry in rules):
        rules = [*rules, _Entry(Style.PLAIN, Site.by_name)]
    for entry in rules:
        if at.wants(entry.style) and entry.fits(params):
            try:
                return entry.rule(at, *operands, **params)
            except NoPublicForm:
                continue
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                if os.environ.get("JAXSHRINK_STRICT"):
                    raise
                raise Unprintable("parameters that its rule does not expect") from error
    return _exact(at, *operands)


def _can_be_bound(equation: Equation) -> bool:
    """Not if it holds what cannot be printed, or is one of the dialect's own making."""
    opaque = any(isinstance(part, Opaque) for part in parts_of(tuple(equation.params.values())))
    return not opaque and not OF_THE_DIALECT & equation.params.keys()


def _param(at: Site, name: str, value: Any, exact: bool) -> Any:
    of_result = name in RESULT_SHARDINGS and at.primitive != "sharding_constraint"
    if of_result and isinstance(value, Sharding):
        return at.printer.meshes.of_result(value, exact)
    return at.printer.param(value)


def shape_and_dtype(type: Type) -> Expr:
    return call("jax.ShapeDtypeStruct", type.shape, dtype(type.dtype))


def _function_named(primitive: str, release: JaxApi) -> str:
    name = ALIASES.get(primitive, primitive)
    return next(filter(release.has, [f"lax.{name}", f"lax.linalg.{name}"]), "")


def bind(at: Site, *operands: Expr, **params: Any) -> Expr | Unpacked:
    home = at.printer.program.homes.get(at.primitive)
    if home is None or home.path is None:
        raise Unprintable("a primitive that no installed package defines" if home else "its parameters")
    bound = imported(home.path).dot("bind")(*operands, **params)
    return Unpacked(bound, tuple(range(len(at.equation.results)))) if home.multiple_results else bound


def _exact(at: Site, *operands: Expr) -> Expr | Unpacked:
    """The primitive, bound with its parameters. It serves one that nobody has heard of, too."""

    def part(value: Any) -> Any:
        if isinstance(value, Dtype):  # a primitive, unlike a function, does not take a scalar type for one
            return value if value.name.startswith(("float0", "key<")) else call("np.dtype", value.name)
        if not isinstance(value, BlockParam):
            return at.printer.param(value)
        block = at.equation.blocks[value.index]
        if any(var.type.ref for var in block.inputs):
            raise Unprintable("a function of references")
        function = at.printer.function("inner", block, list(block.inputs), list(block.outputs))
        examples = [_example(at, var.type) for var in block.inputs]
        jaxpr = call("jax.make_jaxpr", function)(*examples)
        return jaxpr if value.closed else jaxpr.dot("jaxpr")

    params = {name: mapped(_param(at, name, v, True), part) for name, v in at.equation.params.items()}
    return bind(at, *operands, **params)


def _example(at: Site, type: Type) -> Expr:
    """What a block is traced with. A Python scalar keeps a weak type weak."""
    return at.printer.arrays.array(type, ZEROS) if type.weak and not type.shape else shape_and_dtype(type)
