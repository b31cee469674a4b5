# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.10.2",
#     "jaxlib==0.10.2",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Predicted drawdown around a well field in a confined aquifer, compared with gauge readings."""
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import exp1

WELLS = np.array([[0.0, 0.0], [420.0, 150.0], [-300.0, 510.0]], np.float32)
WELL_RADIUS = 0.1
RIVER_X = 900.0


def mirror(points):
    return jnp.stack([2 * RIVER_X - points[:, 0], points[:, 1]], axis=1)


def squared_distance(params, gauges, wells):
    c, s = jnp.cos(params["angle"]), jnp.sin(params["angle"])
    offset = gauges[:, None, :] - wells[None, :, :]
    along = c * offset[..., 0] + s * offset[..., 1]
    across = c * offset[..., 1] - s * offset[..., 0]
    stretch = jnp.exp(params["log_stretch"])
    return jnp.maximum(along ** 2 / stretch + across ** 2 * stretch, WELL_RADIUS ** 2)


def drawdown(params, gauges, days, rates):
    transmissivity = jnp.exp(params["log_t"])
    storage = jax.nn.sigmoid(params["logit_s"])
    wells = jnp.concatenate([WELLS, mirror(WELLS)])
    signed = jnp.concatenate([rates, -rates])
    r2 = squared_distance(params, gauges, wells)
    u = r2[None] * storage / (4 * transmissivity * days[:, None, None])
    return jnp.sum(signed * exp1(u), axis=-1) / (4 * jnp.pi * transmissivity)


def background(params, days):
    phase = 2 * jnp.pi * days / 365.25
    season = params["season"][0] * jnp.sin(phase) + params["season"][1] * jnp.cos(phase)
    return season + params["trend"] * days / 365.25


def huber(z, width=1.5):
    a = jnp.abs(z)
    return jnp.where(a < width, 0.5 * z * z, width * (a - 0.5 * width))


def misfit(params, gauges, days, rates, readings):
    level = drawdown(params, gauges, days, rates) + background(params, days)[:, None]
    sigma = 0.02 + 0.05 * jnp.sqrt(1.0 + level ** 2)
    prior = 0.5 * (params["log_t"] - 6.0) ** 2 + 2.0 * params["log_stretch"] ** 2
    return jnp.mean(huber((level - readings) / sigma) + jnp.log(sigma)) + 0.01 * prior


def main():
    rng = np.random.default_rng(2)
    params = {"log_t": 6.2, "logit_s": -8.5, "angle": 0.3, "log_stretch": 0.1,
              "season": jnp.array([0.2, -0.1]), "trend": 0.05}
    gauges = np.concatenate([rng.uniform(-800, 800, size=(9, 2)), WELLS]).astype(np.float32)
    days = np.geomspace(0.05, 120.0, 16).astype(np.float32)
    rates = np.array([900.0, 450.0, 1200.0], np.float32)
    readings = rng.uniform(0.0, 3.0, size=(len(days), len(gauges))).astype(np.float32)
    value = jax.jit(misfit)(params, gauges, days, rates, readings)
    print("misfit", float(value))


if __name__ == "__main__":
    main()
