"""Blocks as statements and functions: names, folding and unpacking."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from jaxshrink.jaxpr.emit.arrays import Arrays
from jaxshrink.jaxpr.emit.expr import Expr, Unprintable, expr, function_of, is_balanced, pack
from jaxshrink.jaxpr.emit.meshes import Meshes
from jaxshrink.jaxpr.emit.release import JaxApi
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, printed
from jaxshrink.jaxpr.program import Atom, Block, Const, Equation, Program, Sharding, Style, Var
from jaxshrink.jaxpr.program.params import parts_of

LETTERS = "abcdeghijkmnpqrst"
LONGEST_FOLDED = 72  # characters; a longer expression reads better with a name
# Python refuses 100 levels of indentation, so a function this deep takes what it needs as arguments.
DEEPEST_CLOSURE = 20
INDENT = "    "


class Printer:
    def __init__(self, program: Program, release: JaxApi, notes: bool) -> None:
        self.program, self.release = program, release
        self.arrays = Arrays(program.style, program.context.x64)
        self.meshes = Meshes(program, release)
        self.imports: set[str] = set()
        self.definitions: list[list[str]] = []  # functions at the top level
        self.lines: list[str] = []  # of the function being written
        self.bound: dict[int, Expr] = {}
        self.in_kernel = False
        self.deepest = self._depth = 0
        self.notes = notes
        self._fold = Style.FOLD in program.style and not notes
        self._uses = Counter(atom.id for atom in program.main.uses() if isinstance(atom, Var))
        for equation in program.walk("custom_jvp"):
            if equation.params.get("calls_itself"):  # with all of its primals
                self._uses.update(var.id for var in equation.blocks[1].inputs[: len(equation.operands)])
        self._names = 0
        self._functions: Counter[str] = Counter()

    def text(self, value: Any) -> str:
        """The text of an expression that goes into the file."""
        value = expr(value)
        self.imports |= value.imports
        return value.text

    def atom(self, atom: Atom) -> Expr:
        if isinstance(atom, Const):  # a kernel may not close over an array
            return self.arrays.array(atom.type, atom.value, "jnp" if self.in_kernel else "np")
        return self.bound[atom.id]

    def param(self, value: Any) -> Any:
        return self.meshes.sharding(value) if isinstance(value, Sharding) else value

    def times_used(self, var: Var) -> int:
        return self._uses[var.id]

    def statements(self, block: Block) -> None:
        """Write the block's equations to `lines`."""
        here = itertools.chain(block.outputs, *(equation.operands for equation in block.equations))
        used_here = {atom.id for atom in here if isinstance(atom, Var)}
        self._note(block.inputs)
        if self.in_kernel:
            used_here &= _used_before_any_write(block)
        for equation in block.equations:
            value, layout = self.equation(equation)
            used = [(i, var) for i, var in enumerate(equation.results) if self._uses[var.id]]
            if len(used) == 1 and self._may_fold(equation, used[0][1], value, used_here, block):
                self.bound[used[0][1].id] = _picked(value, layout, used[0][0])
            elif used or (self.notes and equation.results and equation.primitive != "swap"):
                self.lines.append(f"{self._target(equation, layout)} = {self.text(value)}")
                self._note(equation.results)
            else:
                self.lines.append(self.text(value))

    def equation(self, equation: Equation) -> Unpacked:
        try:
            value = printed(Site(equation, self), [self.atom(atom) for atom in equation.operands])
        except Unprintable as error:
            raise Unprintable(f"{equation.primitive}, which holds {error}") from None
        return value if isinstance(value, Unpacked) else Unpacked(value, pack(range(len(equation.results))))

    def function(self, hint: str, block: Block, parameters: Sequence[Any], returns: Any) -> Expr:
        """A lambda, or the name of a new function. A parameter is a variable, a tuple of them, or a name."""
        outer = self.lines, self._names
        free = block.free_variables()
        lifted = free if self._depth and self._depth % DEEPEST_CLOSURE == 0 else []
        self.lines, self._depth = [], self._depth + 1
        self.deepest = max(self.deepest, self._depth)
        names: list[str] = []
        for parameter in parameters:
            name = self._parameter(parameter)
            names.append(self._fresh() if name in names else name)
        self.statements(block)
        result, lines = self.returned(returns), self.lines
        (self.lines, self._names), self._depth = outer, self._depth - 1
        if self._fold and not lines and len(result.text) <= LONGEST_FOLDED:
            return function_of(names, result)
        name = self.top_level_name(hint)
        needed = dict.fromkeys(self.bound[var.id].text.split("[")[0] for var in lifted)
        captured = [text for text in needed if text.isidentifier() and text.islower()]  # and not a literal
        definition = self.definition(name, [*names, *captured], lines, result)
        if free and not lifted:
            self.lines += ["", *definition, ""]
        else:
            self.definitions.append(definition)
        return function_of(["*_"], Expr(name)(*map(Expr, ["*_", *captured]))) if lifted else Expr(name)

    def top_level_name(self, hint: str) -> str:
        self._functions[hint] += 1
        return hint if self._functions[hint] == 1 else f"{hint}{self._functions[hint]}"

    def returned(self, structure: Any) -> Expr:
        """Atoms, nested in tuples and lists, as one expression; or a function that makes one."""
        if isinstance(structure, tuple | list):
            return expr(type(structure)(map(self.returned, structure)))
        return structure() if callable(structure) else expr(structure and self.atom(structure))

    def definition(self, name: str, parameters: Sequence[str], lines: list[str], result: Expr) -> list[str]:
        text = self.text(result)
        if text.isidentifier() and lines and lines[-1].startswith(f"{text} = "):  # named only to be returned
            lines, text = lines[:-1], lines[-1].removeprefix(f"{text} = ")
        is_enclosed = text.startswith("(") and text != "()" and not text.endswith(",)") and is_balanced(text)
        bare = text[1:-1] if is_enclosed else text
        body = [*lines, *([f"return {bare}"] if text != "None" else [] if lines else ["pass"])]
        body = [line for i, line in enumerate(body) if line or (i and body[i - 1])]
        return [f"def {name}({', '.join(parameters)}):", *(line and INDENT + line for line in body)]

    def _may_fold(self, equation: Equation, var: Var, value: Expr, used_here: set[int], block: Block) -> bool:
        if not (self._fold and self._uses[var.id] == 1 and var.id in used_here):
            return False
        touches_refs = any(atom.type.ref for atom in (*equation.operands, var))
        in_order = equation.has_effect or (touches_refs and not self.in_kernel)
        return not in_order and (len(value.text) <= LONGEST_FOLDED or block.outputs == (var,))

    def _fresh(self) -> str:
        self._names += 1
        return LETTERS[self._names - 1] if self._names <= len(LETTERS) else f"v{self._names - len(LETTERS)}"

    def _bind(self, var: Var) -> str:
        if not (self._uses[var.id] or self.notes):
            return "_"
        self.bound[var.id] = Expr(self._fresh())
        return self.bound[var.id].text

    def _parameter(self, parameter: Any) -> str:
        if not isinstance(parameter, Var | tuple):
            return parameter or "_"
        group = parameter if isinstance(parameter, tuple) else [parameter]
        if not any(self._uses[var.id] or self.notes for var in group):
            return "_"
        if isinstance(parameter, Var):
            return self._bind(parameter)
        whole = Expr(self._fresh())
        if self._fold and sum(self._uses[var.id] for var in group) <= 2:
            self.bound.update({var.id: whole[i] for i, var in enumerate(group)})
        else:
            names = ", ".join(map(self._bind, group))
            self.lines.append(f"{names} = {whole.text}" if len(group) > 1 else f"{names} = {whole.text}[0]")
        return whole.text

    def _target(self, equation: Equation, layout: Any, outermost: bool = True) -> str:
        if not isinstance(layout, tuple):
            return "_" if layout is None else self._bind(equation.results[layout])
        parts = [self._target(equation, part, False) for part in layout]
        if not outermost and set(parts) <= {"_"}:
            return "_"
        return f"({parts[0]},)" if len(parts) == 1 else ", ".join(parts).join(("", "") if outermost else "()")

    def _note(self, variables: Sequence[Var]) -> None:
        for var in variables if self.notes else ():
            self.lines.append(f"{self.bound[var.id].text} = note({var.id}, {self.bound[var.id].text})")


def _used_before_any_write(block: Block) -> set[int]:
    """The values that may be computed where they are used: no reference changes in between."""
    found: set[int] = set()
    fresh: set[int] = set()
    for equation in block.equations:
        found.update(atom.id for atom in equation.operands if isinstance(atom, Var) and atom.id in fresh)
        if equation.has_effect or not equation.results:
            fresh.clear()
        fresh.update(var.id for var in equation.results)
    return found | {atom.id for atom in block.outputs if isinstance(atom, Var) and atom.id in fresh}


def _picked(value: Expr, layout: Any, result: int) -> Expr:
    while isinstance(layout, tuple):
        index = next(i for i, part in enumerate(layout) if result in parts_of(part))
        value, layout = value[index], layout[index]
    return value
