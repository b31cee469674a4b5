"""One call of a public function, written once for JAX's module and for NumPy's or SciPy's."""

from dataclasses import replace

from jaxshrink.jaxpr.emit.expr import Expr, Unprintable, call, function_of, name
from jaxshrink.jaxpr.emit.printer import Printer
from jaxshrink.jaxpr.emit.transformations import MODULE


def against_numpy(printer: Printer, values: list[Expr], is_handed_over: bool) -> list[str]:
    """The lines that compare the two. `values` are those of the program's inputs."""
    main, assertion = printer.program.main, printer.program.assertion
    if [equation.primitive for equation in main.equations] != ["public_call"]:
        raise Unprintable("a comparison with NumPy of more than one call")
    (equation,) = main.equations
    module = equation.params["path"].partition(":")[0]
    names = [f"x{i}" for i in range(len(values))]
    printer.bound = {var.id: x for var, x in zip(main.inputs, map(Expr, names) if is_handed_over else values)}
    result = printer.equation(replace(equation, params={**equation.params, "in_any_module": True})).expr
    if len(equation.results) > 1:
        result = result[equation.results.index(main.outputs[0])]
    ours, theirs = name(module.replace("jax.numpy", "jnp")), _counterpart(module.removeprefix("jax."))
    if is_handed_over:
        return [printer.text(Expr("probe")(function_of([MODULE, *names], result), ours, theirs, *values))]
    printer.definitions.append(printer.definition("f", [MODULE], [], result))
    tolerances = {"rtol": assertion.rtol, "atol": assertion.atol} if assertion and assertion.rtol else {}
    same = call("np.testing.assert_allclose", Expr("f")(ours), Expr("f")(theirs), **tolerances)
    return [printer.text(same)]


def _counterpart(module: str) -> Expr:
    if module.startswith("numpy"):
        return name(module.replace("numpy", "np"))
    if not module.startswith("scipy."):
        raise Unprintable(f"jax.{module}, which has no counterpart")
    return Expr(module).needing(f"import scipy.{module.split('.')[1]}")
