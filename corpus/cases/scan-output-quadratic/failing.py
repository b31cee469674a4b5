# /// script
# requires-python = "==3.13.*"
# dependencies = ["jax==0.11.1", "jaxlib==0.11.1", "numpy==2.5.5", "scipy==1.18.1"]
# ///
"""Simulate a long stochastic-volatility price path and report risk statistics."""
import jax
import jax.numpy as jnp

STEPS = 2_000_000
DT = 1.0 / (252 * 390)


def constrain(raw):
    return {"speed": jax.nn.softplus(raw[0]), "level": jnp.exp(raw[1]), "vol_of_vol": jax.nn.softplus(raw[2]),
            "rho": jnp.tanh(raw[3]), "drift": 0.1 * raw[4]}


def shocks(key, rho):
    k1, k2, k3 = jax.random.split(key, 3)
    a = jax.random.normal(k1, (STEPS,))
    b = rho * a + jnp.sqrt(1 - rho ** 2) * jax.random.normal(k2, (STEPS,))
    jumps = jnp.where(jax.random.uniform(k3, (STEPS,)) < 1e-4, -0.01, 0.0)
    return a, b, jumps


def intraday_profile():
    minute = (jnp.arange(STEPS) % 390) / 390.0
    shape = 1.0 + 1.5 * (2 * minute - 1) ** 2
    return shape / shape.mean()


def variance_path(p, noise):
    def advance(v, eps):
        positive = jnp.maximum(v, 0.0)
        v = v + p["speed"] * (p["level"] - positive) * DT + p["vol_of_vol"] * jnp.sqrt(positive * DT) * eps
        return v, positive

    return jax.lax.scan(advance, p["level"], noise)[1]


def moments(r):
    centred = r - r.mean()
    sd = jnp.sqrt(jnp.mean(centred ** 2))
    z = centred / sd
    return sd, jnp.mean(z ** 3), jnp.mean(z ** 4), jnp.mean(jnp.abs(z[1:]) * jnp.abs(z[:-1]))


def simulate(raw, key):
    p = constrain(raw)
    price_noise, variance_noise, jumps = shocks(key, p["rho"])
    v = variance_path(p, variance_noise) * intraday_profile()
    returns = (p["drift"] - 0.5 * v) * DT + jnp.sqrt(v * DT) * price_noise + jumps
    sd, skew, kurtosis, clustering = moments(returns)
    blocks = returns.reshape(-1, 400).sum(axis=1)
    return {"annual_vol": sd / jnp.sqrt(DT), "skew": skew, "kurtosis": kurtosis,
            "clustering": clustering, "worst_block": blocks.min()}


def main():
    raw = jnp.array([2.0, -3.2, -0.8, -0.7, 0.5])
    stats = jax.jit(simulate)(raw, jax.random.key(4))
    for name, value in stats.items():
        print(f"{name:12s}{float(value):10.4f}")


if __name__ == "__main__":
    main()
