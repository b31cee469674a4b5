"""An adaptive solve in double precision, and its gradient by checkpoints and by the adjoint equation."""
import diffrax
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def loss(rates, adjoint):
    term = diffrax.ODETerm(lambda t, y, r: jnp.stack([r[0] * y[0] - y[0] * y[1], y[0] * y[1] - r[1] * y[1]]))
    solution = diffrax.diffeqsolve(
        term, diffrax.Tsit5(), 0.0, 1.0, 0.1, jnp.array([1.0, 0.5]), rates, adjoint=adjoint, max_steps=32,
        saveat=diffrax.SaveAt(ts=jnp.array([0.5, 1.0])), stepsize_controller=diffrax.PIDController(1e-3, 1e-5))
    return (solution.ys ** 2).sum()


for adjoint in (diffrax.RecursiveCheckpointAdjoint(), diffrax.BacksolveAdjoint()):
    jax.jit(jax.value_and_grad(lambda rates: loss(rates, adjoint)))(jnp.array([1.5, 1.0]))
