# /// script
# requires-python = "==3.13.*"
# dependencies = [
#     "jax==0.12.1",
#     "jaxlib==0.12.1",
#     "equinox==0.13.8",
#     "numpy==2.5.5",
#     "scipy==1.18.1",
# ]
# ///
"""Fit the equilibrium shape of a loaded cable net with a small network."""
import equinox as eqx
import jax
import jax.numpy as jnp

from materials import cable_stress
from network import Sag, nodal_forces, square_net


def snow_load(xy):
    drift = jnp.exp(-2.0 * jnp.sum((xy - jnp.array([0.3, -0.2])) ** 2, axis=1))
    return jnp.stack([0.01 * drift, jnp.zeros_like(drift), -0.05 - 0.1 * drift], axis=1)


def weight_penalty(model):
    return sum(jnp.sum(layer.weight ** 2) for layer in model.mlp.layers)


def residual_loss(model, xy, edges, temperature):
    positions = jax.vmap(model)(xy)
    free = jnp.max(jnp.abs(xy), axis=1) < 0.999
    imbalance = nodal_forces(positions, xy, edges, temperature) + snow_load(xy)
    per_node = jnp.where(free, jnp.sum(imbalance ** 2, axis=1), 0.0)
    return jnp.sum(per_node) / jnp.sum(free) + 1e-5 * weight_penalty(model)


@eqx.filter_jit
def update(model, momentum, xy, edges, temperature):
    loss, grads = eqx.filter_value_and_grad(residual_loss)(model, xy, edges, temperature)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
    return eqx.apply_updates(model, jax.tree.map(lambda m: -1e-3 * m, momentum)), momentum, loss


def main():
    xy, edges = square_net(7)
    model = Sag(jax.random.key(0))
    momentum = jax.tree.map(jnp.zeros_like, eqx.filter(model, eqx.is_inexact_array))
    print("prestress", float(cable_stress(jnp.float32(0.02))))
    print("initial residual", float(residual_loss(model, xy, edges, -5.0)))
    for step in range(30):
        model, momentum, loss = update(model, momentum, xy, edges, jnp.float32(-5.0))
        if step % 10 == 0:
            print(step, float(loss))


if __name__ == "__main__":
    main()
