"""A whole file: flags, imports, meshes, functions, and the call that shows the failure."""

import enum
import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from jaxshrink.jaxpr.emit.counterparts import against_numpy
from jaxshrink.jaxpr.emit.expr import Expr, Unprintable, call, expr, function_of, pack, without_idle_lambda
from jaxshrink.jaxpr.emit.measuring import measuring
from jaxshrink.jaxpr.emit.printer import DEEPEST_CLOSURE, LONGEST_FOLDED, Printer
from jaxshrink.jaxpr.emit.release import JaxApi
from jaxshrink.jaxpr.program import DEVICE_COUNT_FLAG, Block, Program, Style, Var

LETTERS = "xyzwuv"
SHARDING_IMPORT = "from jax.sharding import "
REPEATS = 100  # JAX lets 32 calls be under way


class LastLine(enum.Enum):
    CALL = enum.auto()
    WAIT = enum.auto()  # wait for the result, since a failure while running shows only when it is needed
    REPEAT = enum.auto()  # the same, after dispatching many calls
    AGREE = enum.auto()  # assert what `program.assertion` says
    AGREE_WITH_NUMPY = enum.auto()  # for one call of a public function
    NO_NAN = enum.auto()
    MEASURE = enum.auto()  # assert what `program.budget` says
    HAND_OVER = enum.auto()  # pass the function and its arguments to a worker's job
    NOTE = enum.auto()  # the same, and pass it each variable too
    HAND_OVER_WITH_NUMPY = enum.auto()


@dataclass(frozen=True)
class PrintedFile:
    text: str
    files: dict[str, bytes]


def emit(program: Program, release: JaxApi, ending: LastLine) -> PrintedFile:
    printer = Printer(program, release, notes=ending == LastLine.NOTE)
    needs_a_function = ending in (LastLine.HAND_OVER, LastLine.NOTE, LastLine.AGREE, LastLine.REPEAT)
    if ending in (LastLine.AGREE_WITH_NUMPY, LastLine.HAND_OVER_WITH_NUMPY):
        values = [_value(printer, var) for var in program.main.inputs]
        lines = against_numpy(printer, values, is_handed_over=ending == LastLine.HAND_OVER_WITH_NUMPY)
    elif Style.EAGER in program.style and not needs_a_function:
        lines = _eagerly(printer, ending)
    else:
        lines = _called(printer, ending)
    if ambient := printer.meshes.ambient:
        lines = [f"with {printer.text(ambient)}:", *(line and f"    {line}" for line in lines)]
    setup = [printer.text(call("jax.config.update", *option)) for option in program.context.config]
    if printer.deepest > DEEPEST_CLOSURE:
        setup.append(printer.text(call("sys.setrecursionlimit", 100 * printer.deepest)))
    setup += [f"{variable} = {printer.text(value)}" for variable, value in printer.meshes.assignments.items()]
    head = [*_environment(program), _import_lines(printer.imports), setup]
    opening = "\n\n".join("\n".join(group) for group in head if group)
    parts = [opening, *map("\n".join, printer.definitions), "\n".join(lines).strip("\n")]
    text = ("\n\n\n" if printer.definitions else "\n\n").join(filter(None, parts)) + "\n"
    if ending == LastLine.MEASURE and program.budget:
        text = f"# {program.budget.remark}\n{text}"
    return PrintedFile(text, printer.arrays.files)


def unprintable(program: Program, release: JaxApi) -> dict[int, str]:
    """The innermost equations that cannot be printed, by id, each with the reason."""
    found: dict[int, str] = {}
    for equation in program.equations:
        bare = tuple(Block(b.inputs, (), b.inputs[:1] * len(b.outputs) or b.outputs) for b in equation.blocks)
        printer = Printer(replace(program, main=Block((), (), ()), arguments={}), release, notes=False)
        printer.bound = _Anything()
        try:
            printer.equation(replace(equation, blocks=bare) if equation.editable_blocks else equation)
        except Unprintable as error:
            found[equation.id] = str(error)
    return found


class _Anything(dict[int, Expr]):
    def __missing__(self, key: int) -> Expr:
        return Expr("x")


def _environment(program: Program) -> list[list[str]]:
    """Its groups of lines come before JAX is imported, since JAX reads some variables then."""
    variables: dict[str, str] = {}
    for variable, value in program.context.flags:
        value = f"{value}={program.devices}" if value == DEVICE_COUNT_FLAG else value
        variables[variable] = f"{variables[variable]} {value}" if variable in variables else value
    lines = [f"os.environ[{json.dumps(key)}] = {json.dumps(value)}" for key, value in variables.items()]
    return [["import os"], lines] if lines else []


def _import_lines(imports: set[str]) -> list[str]:
    def order(line: str) -> tuple[bool, bool, list[str]]:
        return line not in ("import sys", "import time"), line.startswith("from"), line.split()[1:]

    names = sorted(line.removeprefix(SHARDING_IMPORT) for line in imports if line.startswith(SHARDING_IMPORT))
    lines = sorted((line for line in imports if not line.startswith(SHARDING_IMPORT)), key=order)
    return [*lines, SHARDING_IMPORT + ", ".join(names)] if names else lines


def _names(program: Program) -> list[str]:
    count = len(program.main.inputs)
    return list(LETTERS[:count]) if count <= len(LETTERS) else [f"x{i}" for i in range(count)]


def _value(printer: Printer, var: Var) -> Expr:
    argument = printer.program.arguments[var.id]
    # To split an array that is already on a device, JAX compiles one more computation.
    on_device = Style.JNP in printer.program.style and not argument.sharding
    return printer.arrays.array(var.type, argument.value, "jnp" if on_device else "np")


def _placed(printer: Printer, var: Var, value: Expr) -> Expr:
    sharding = printer.program.arguments[var.id].sharding
    return call("jax.device_put", value, printer.meshes.sharding(sharding)) if sharding else value


def _body(printer: Printer) -> Any:
    """Write the main block's statements, and return its result."""
    main = printer.program.main
    last = main.equations[-1] if main.equations else None
    if Style.ALL_RESULTS in printer.program.style and last and set(main.outputs) <= set(last.results):
        printer.statements(replace(main, equations=main.equations[:-1], outputs=last.operands))
        return printer.equation(last).expr
    printer.statements(main)
    return pack([printer.atom(atom) for atom in main.outputs])


def _eagerly(printer: Printer, ending: LastLine) -> list[str]:
    main = printer.program.main
    captured = {var.id for e in main.equations for block in e.blocks for var in block.free_variables()}
    for var, variable in zip(main.inputs, _names(printer.program)):
        value = _placed(printer, var, _value(printer, var))
        may_move = var.id not in captured or "(" not in value.text  # inside a block, a call would be traced
        if Style.FOLD in printer.program.style and printer.times_used(var) == 1 and may_move:
            printer.bound[var.id] = value
        else:
            printer.bound[var.id] = Expr(variable)
            printer.lines.append(f"{variable} = {printer.text(value)}")
    result = _body(printer)
    last = [] if result is None else [_last_line(printer, expr(result), ending)]
    return [*printer.lines, *(line for line in last if not line.isidentifier())]


def _called(printer: Printer, ending: LastLine) -> list[str]:
    program, names = printer.program, _names(printer.program)
    printer.bound = {var.id: Expr(variable) for var, variable in zip(program.main.inputs, names)}
    result, body, printer.lines = expr(_body(printer)), printer.lines, []
    values = _arguments(printer, names, all_named=ending == LastLine.AGREE)
    arguments = [_placed(printer, var, value) for var, value in zip(program.main.inputs, values)]
    options, function = _jit_options(printer), Expr("f")

    short = Style.FOLD in program.style and not body and len(result.text) <= LONGEST_FOLDED
    if short and ending not in (LastLine.AGREE, LastLine.MEASURE, LastLine.REPEAT):
        function = without_idle_lambda(function_of(names, result))
    else:
        printer.definitions.append(printer.definition("f", names, body, result))
    compiled = call("jax.jit", function, **options)
    if function.text == "f" and not options and ending != LastLine.AGREE:
        printer.definitions[-1].insert(0, printer.text(replace(compiled, text="@jax.jit")))
        compiled = function

    if ending in (LastLine.HAND_OVER, LastLine.NOTE):
        last = printer.text(Expr("probe")(compiled, *arguments))
    elif ending == LastLine.AGREE:
        return [*printer.lines, *_agreement(printer, compiled(*arguments), function(*values))]
    elif ending == LastLine.MEASURE:
        if compiled != function:
            printer.lines.append(f"f = {printer.text(compiled)}")
        return [*printer.lines, *measuring(printer, function, arguments)]
    elif program.context.lower_for:
        last = printer.text(_lowering(printer, compiled, arguments))
    else:
        last = _last_line(printer, compiled(*arguments), ending)
    return [*printer.lines, last]


def _arguments(printer: Printer, names: list[str], all_named: bool) -> list[Expr]:
    """An argument gets a name if it is needed twice."""
    values = [_value(printer, var) for var in printer.program.main.inputs]
    donates = any(argument.donated for argument in printer.program.arguments.values())
    counts, named = Counter(values), {}
    for value, variable in zip(values, names):
        repeated = counts[value] > 1 and not donates and "(" in value.text
        if value not in named and ((all_named and "(" in value.text) or repeated):
            named[value] = Expr(variable)
            printer.lines.append(f"{variable} = {printer.text(value)}")
    return [named.get(value, value) for value in values]


def _jit_options(printer: Printer) -> dict[str, Any]:
    program, options = printer.program, {}
    if donated := [i for i, var in enumerate(program.main.inputs) if program.arguments[var.id].donated]:
        options["donate_argnums"] = pack(donated)
    if any(program.output_shardings):
        given = dict(enumerate(program.output_shardings))
        shardings = [printer.param(given.get(i)) for i in range(len(program.main.outputs))]
        options["out_shardings"] = shardings[0] if len(set(shardings)) == 1 else tuple(shardings)
    if program.context.compiler_options:
        options["compiler_options"] = Expr(repr(dict(program.context.compiler_options)))
    return options


def _lowering(printer: Printer, compiled: Expr, arguments: list[Expr]) -> Expr:
    context = printer.program.context
    if printer.release.version < (0, 4, 30):
        return call("export.export", compiled, lowering_platforms=context.lower_for)(*arguments)
    if context.exported:
        return printer.release.export(compiled, context.lower_for)(*arguments)
    return compiled.dot("trace")(*arguments).dot("lower")(lowering_platforms=context.lower_for)


def _last_line(printer: Printer, result: Expr, ending: LastLine) -> str:
    if ending == LastLine.NO_NAN:
        has_nan = call("np.isnan", result)
        whole = has_nan.dot("any")() if printer.program.main.outputs[0].type.size > 1 else has_nan
        return f"assert not {printer.text(whole)}"
    if ending == LastLine.REPEAT:
        result = Expr(f"[{printer.text(result)} for _ in range({REPEATS})]")
    return printer.text(result if ending == LastLine.CALL else call("jax.block_until_ready", result))


def _agreement(printer: Printer, compiled: Expr, reference: Expr) -> list[str]:
    program, assertion = printer.program, printer.program.assertion
    assert assertion is not None
    type = program.main.outputs[assertion.output].type

    def compared(value: Expr, whole: bool) -> Expr:
        value = value[assertion.output] if whole and len(program.main.outputs) > 1 else value
        value = call("jax.random.key_data", value) if type.is_key else value
        value = value.dot("astype")(Expr("float")) if type.dtype.startswith(("bfloat", "float8")) else value
        return value if assertion.element is None else value[list(assertion.element)]

    want = compared(reference, True)
    if assertion.expected is not None:
        want = compared(printer.arrays.array(replace(type, weak=False), assertion.expected), False)
    tolerances = {"rtol": assertion.rtol} if assertion.rtol > 1e-7 else {}
    tolerances |= {"atol": assertion.atol} if assertion.atol else {}
    lines = []
    if assertion.expected is None and program.walk("jit", "while", "scan", "cond"):  # or they are compiled
        lines = [f"with {printer.text(call('jax.disable_jit'))}:", f"    expected = {printer.text(want)}"]
        want = Expr("expected")
    same = call("np.testing.assert_allclose", compared(compiled, True), want, **tolerances)
    return [*lines, printer.text(same)]
