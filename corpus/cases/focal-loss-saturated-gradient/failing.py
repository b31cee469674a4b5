# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.5.0",
#     "jaxlib==0.5.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "flax==0.10.2",
#     "optax==0.2.4",
# ]
# ///
"""Train a small defect detector with a focal loss until its parameters stop being finite."""
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState


class Detector(nn.Module):
    @nn.compact
    def __call__(self, image):
        h = nn.relu(nn.Conv(6, (3, 3))(image))
        h = nn.relu(nn.Conv(6, (3, 3))(h)) + h
        return nn.Conv(1, (1, 1))(h)[..., 0]


def wafers(rng, n=4, side=10):
    defects = rng.random((n, side, side)) < 0.08
    image = 0.2 * rng.normal(size=defects.shape) + 3.0 * defects
    return jnp.asarray(image[..., None], jnp.float32), jnp.asarray(defects, jnp.float32)


def dice(logits, mask):
    p = jax.nn.sigmoid(logits)
    return 1.0 - (2 * jnp.sum(p * mask) + 1.0) / (jnp.sum(p) + jnp.sum(mask) + 1.0)


@jax.jit
def train_step(state, image, mask):
    def loss(params):
        logits = state.apply_fn(params, image)
        focal = optax.sigmoid_focal_loss(logits, mask, alpha=0.25, gamma=0.5)
        return jnp.mean(focal) + 0.5 * dice(logits, mask)

    value, grads = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=grads), value


def main():
    rng, model = np.random.default_rng(0), Detector()
    params = model.init(jax.random.key(0), wafers(rng)[0])
    tx = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(3e-2))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=tx)
    for step in range(100):
        state, value = train_step(state, *wafers(rng))
        assert np.isfinite(value), f"loss is not finite at step {step}"


if __name__ == "__main__":
    main()
