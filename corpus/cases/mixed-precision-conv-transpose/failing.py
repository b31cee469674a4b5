# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.8.0",
#     "jaxlib==0.8.0",
#     "flax==0.12.0",
#     "optax==0.2.6",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Train a little keyword spotter with half-width activations."""
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

WIDTH, WORDS = 24, 6


class Mixer(nn.Module):
    dilation: int

    @nn.compact
    def __call__(self, x):
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, WIDTH, 2 * WIDTH))
        h = nn.LayerNorm(dtype=jnp.bfloat16)(x)
        h = jax.lax.conv_general_dilated(
            h, kernel.astype(h.dtype), (1,), "SAME", rhs_dilation=(self.dilation,),
            dimension_numbers=("NWC", "WIO", "NWC"), preferred_element_type=jnp.float32)
        return x + nn.Dense(WIDTH, dtype=jnp.bfloat16)(nn.glu(h))


class Spotter(nn.Module):
    @nn.compact
    def __call__(self, mel):
        x = jnp.log(mel + 1e-3)
        x = x - x.mean(axis=1, keepdims=True)
        x = nn.Conv(WIDTH, (5,), strides=2, dtype=jnp.bfloat16)(x)
        for dilation in (1, 2):
            x = Mixer(dilation)(x)
        x = x + nn.SelfAttention(num_heads=2, dtype=jnp.bfloat16)(nn.LayerNorm()(x))
        return nn.Dense(WORDS)(x.astype(jnp.float32).mean(axis=1))


def loss_fn(model, params, mel, words):
    logits = model.apply(params, mel)
    targets = optax.smooth_labels(jax.nn.one_hot(words, WORDS), 0.05)
    return optax.softmax_cross_entropy(logits, targets).mean()


def train_step(model, optimizer, params, state, mel, words):
    loss, grads = jax.value_and_grad(functools.partial(loss_fn, model))(params, mel, words)
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss


def main():
    rng = np.random.default_rng(1)
    mel = rng.gamma(2.0, size=(8, 40, 13)).astype(np.float32)
    words = rng.integers(0, WORDS, 8)
    model = Spotter()
    params = jax.jit(model.init)(jax.random.key(0), mel)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(3e-3, 20)))
    state = optimizer.init(params)
    step = jax.jit(functools.partial(train_step, model, optimizer))
    for i in range(5):
        params, state, loss = step(params, state, mel, words)
        print(i, float(loss))


if __name__ == "__main__":
    main()
