"""If even a trivial computation fails the same way, the installation is at fault."""

from jaxshrink.observe import Observation
from jaxshrink.oracle import Source
from jaxshrink.report import Size
from jaxshrink.routes import Declined
from jaxshrink.run import Repro, Run

TRIVIAL = Source("import jax.numpy as jnp\n\nprint(jnp.add(1, 1))\n")
# One that shares no operation with it, since a backend may lack just that one.
ALSO_TRIVIAL = Source("import jax.numpy as jnp\n\nprint(jnp.negative(1.0))\n")


def reduce(run: Run, seen: Observation) -> None:
    run.doing("try the installation")
    by_value = run.result.kind in ("wrong-result", "nan", "assertion", "hang")
    if by_value or not (run.oracle.fails(TRIVIAL) and run.oracle.fails(ALSO_TRIVIAL)):
        raise Declined
    run.record(kind="environment", route_reason="even 1 + 1 fails the same way")
    run.note("Even 1 + 1 fails the same way: the installation is at fault, not the program.")
    run.offer(lambda: Repro(TRIVIAL, "installation", Size(1, 1), primitives=["add"], real_values=False))
