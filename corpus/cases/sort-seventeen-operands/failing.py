# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.33", "jaxlib==0.4.33", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Metropolis sampling of a 4x4 Ising lattice, with an estimate of the sample entropy."""
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SIDE, CHAINS, SWEEPS = 4, 128, 50
SITES = SIDE * SIDE


def energy(spins, coupling, field):
    grid = spins.reshape(-1, SIDE, SIDE).astype(jnp.float32)
    bonds = grid * (jnp.roll(grid, 1, 1) + jnp.roll(grid, 1, 2))
    return -coupling * bonds.sum((1, 2)) - field * grid.sum((1, 2))


def metropolis(key, spins, beta, coupling, field):
    def step(s, k):
        k1, k2 = jax.random.split(k)
        site = jax.random.randint(k1, (CHAINS,), 0, SITES)
        proposal = s * (1 - 2 * jax.nn.one_hot(site, SITES, dtype=s.dtype))
        delta = energy(proposal, coupling, field) - energy(s, coupling, field)
        accept = jnp.log(jax.random.uniform(k2, (CHAINS,))) < -beta * delta
        return jnp.where(accept[:, None], proposal, s), accept.mean()

    return lax.scan(step, spins, jax.random.split(key, SWEEPS))


def multiplicities(spins):
    ordered = spins[jnp.lexsort(spins.T)]
    starts = jnp.any(ordered != jnp.roll(ordered, 1, 0), axis=1).at[0].set(True)
    group = jnp.cumsum(starts) - 1
    return jax.ops.segment_sum(jnp.ones(CHAINS), group, num_segments=CHAINS)


@jax.jit
def measure(key, spins, beta, coupling, field):
    spins, acceptance = metropolis(key, spins, beta, coupling, field)
    e = energy(spins, coupling, field)
    m = spins.mean(axis=1)
    p = multiplicities(spins) / CHAINS
    stats = dict(
        energy=e.mean() / SITES,
        heat_capacity=beta**2 * e.var() / SITES,
        binder=1 - jnp.mean(m**4) / (3 * jnp.mean(m**2) ** 2),
        entropy=-jnp.sum(jax.scipy.special.xlogy(p, p)),
        acceptance=acceptance.mean(),
    )
    return spins, stats


def main():
    spins = np.random.default_rng(0).choice([-1, 1], (CHAINS, SITES)).astype(np.int32)
    for i, beta in enumerate([0.1, 0.3, 0.5]):
        spins, stats = measure(jax.random.key(i), spins, beta, 1.0, 0.05)
        print(beta, {k: round(float(v), 3) for k, v in stats.items()})


if __name__ == "__main__":
    main()
