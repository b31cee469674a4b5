"""A causal transformer with rematerialised blocks, trained with Optax on donated state."""
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        x = x + nn.MultiHeadDotProductAttention(2, use_bias=False)(nn.LayerNorm()(x), mask=mask)
        return x + nn.Dense(8)(nn.gelu(nn.Dense(16, dtype=jnp.bfloat16)(nn.RMSNorm()(x))))


class Model(nn.Module):
    @nn.compact
    def __call__(self, ids):
        embed = nn.Embed(11, 8)
        x = embed(ids) + self.param("positions", nn.initializers.normal(), (ids.shape[1], 8))
        return embed.attend(nn.remat(Block)()(x, nn.make_causal_mask(ids)))


def step(state, ids):
    def loss(params):
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, ids[:, :-1]), ids[:, 1:]).mean()

    value, grads = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=grads), value


ids = np.random.RandomState(0).randint(11, size=(2, 6))
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 2, 10)))
state = TrainState.create(apply_fn=Model().apply, params=jax.jit(Model().init)(jax.random.key(0), ids[:, :-1]), tx=optimizer)
state, value = jax.jit(step, donate_argnums=0)(state, ids)
