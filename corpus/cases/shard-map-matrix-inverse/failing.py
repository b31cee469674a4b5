# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.6.2",
#     "jaxlib==0.6.2",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Tracks many targets with Kalman filters. The targets are split among the devices."""
import jax

jax.config.update("jax_num_cpu_devices", 2)

import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

TARGETS, STEPS, DT = 8, 10, 0.1
MOTION = np.kron(np.array([[1, DT], [0, 1]]), np.eye(2)).astype("float32")
SENSOR = np.eye(2, 4, dtype="float32")
mesh = jax.make_mesh((2,), ("targets",))


def update(belief, observation):
    mean, covariance = belief
    mean = MOTION @ mean
    covariance = MOTION @ covariance @ MOTION.T + 0.01 * jnp.eye(4)
    surprise = observation - SENSOR @ mean
    precision = jnp.linalg.inv(SENSOR @ covariance @ SENSOR.T + 0.25 * jnp.eye(2))
    gain = covariance @ SENSOR.T @ precision
    belief = mean + gain @ surprise, (jnp.eye(4) - gain @ SENSOR) @ covariance
    return belief, surprise @ precision @ surprise


def track(mean, covariance, observations):
    (mean, _), distances = jax.lax.scan(update, (mean, covariance), observations)
    return mean, distances.mean()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=P("targets"), out_specs=(P("targets"), P()))
def track_all(means, covariances, observations):
    means, distances = jax.vmap(track)(means, covariances, observations)
    return means, jax.lax.pmean(distances.mean(), "targets")


def main():
    rng = np.random.default_rng(0)
    velocity = rng.normal(size=(TARGETS, 1, 2))
    paths = velocity * DT * np.arange(STEPS)[:, None] + 0.5 * rng.normal(size=(TARGETS, STEPS, 2))
    covariances = jnp.tile(jnp.eye(4), (TARGETS, 1, 1))
    means, consistency = track_all(jnp.zeros((TARGETS, 4)), covariances, paths.astype("float32"))
    print("mean squared innovation", float(consistency), "first target", np.asarray(means)[0])


if __name__ == "__main__":
    main()
