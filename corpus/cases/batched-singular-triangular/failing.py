# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.30",
#     "jaxlib==0.4.30",
#     "numpy==1.26.4",
#     "scipy==1.12.0",
# ]
# ///
"""Least squares for many sensors at once. A fit that cannot be solved must be flagged, not trusted."""
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

SENSORS, SAMPLES = 6, 30


def design(temperature, humidity):
    return jnp.stack([jnp.ones_like(temperature), temperature, temperature**2, humidity], axis=1)


def calibrate(temperature, humidity, reading):
    x = design(temperature, humidity)
    q, r = jnp.linalg.qr(x)
    coefficients = solve_triangular(r, q.T @ reading)
    residual = reading - x @ coefficients
    return {
        "coefficients": coefficients,
        "rms": jnp.sqrt(jnp.mean(residual**2)),
        "usable": jnp.all(jnp.isfinite(coefficients)),
    }


calibrate_one = jax.jit(calibrate)
calibrate_all = jax.jit(jax.vmap(calibrate))


def field_data():
    rng = np.random.default_rng(1)
    temperature = rng.normal(size=(SENSORS, SAMPLES))
    humidity = rng.uniform(0.2, 0.9, size=(SENSORS, SAMPLES))
    humidity[4] = 0.0  # this unit has no hygrometer
    reading = 2 + 0.5 * temperature - 0.1 * temperature**2 + humidity
    reading += 0.05 * rng.normal(size=reading.shape)
    return [a.astype("float32") for a in (temperature, humidity, reading)]


def main():
    data = field_data()
    fits = calibrate_all(*data)
    for sensor in range(SENSORS):
        alone = calibrate_one(*(a[sensor] for a in data))
        print(sensor, bool(fits["usable"][sensor]), bool(alone["usable"]))
        assert fits["usable"][sensor] == alone["usable"], f"sensor {sensor}: the batch disagrees"


if __name__ == "__main__":
    main()
