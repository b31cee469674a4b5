# /// script
# requires-python = "==3.13.*"
# dependencies = ["jax==0.12.1", "jaxlib==0.12.1", "numpy==2.5.5", "scipy==1.18.1", "flax==0.12.12"]
# ///
"""Forward pass of a small language model with one expert per device."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec as P

EXPERTS, VOCAB, WIDTH, BATCH, LENGTH = 4, 100, 32, 4, 16
mesh = Mesh(np.array(jax.devices()), ("expert",))


def exchange(rows, out_rows, sizes):
    """sizes[i, j] is the number of rows that go from device i to device j."""
    me = lax.axis_index("expert")
    starts = jnp.cumsum(sizes, 1) - sizes
    landings = jnp.cumsum(sizes, 0) - sizes
    out = jnp.zeros((out_rows, rows.shape[1]), rows.dtype)
    return lax.ragged_all_to_all(rows, out, starts[me], sizes[me], landings[me], sizes[:, me], axis_name="expert")


def expert_layer(tokens, choice, w_in, w_out):
    order = jnp.argsort(choice)
    sizes = lax.all_gather(jnp.bincount(choice, length=EXPERTS), "expert")
    mine = exchange(tokens[order], EXPERTS * len(tokens), sizes)
    done = nn.gelu(mine @ w_in[0]) @ w_out[0]
    return exchange(done, len(tokens), sizes.T)[jnp.argsort(order)]


class Model(nn.Module):
    @nn.compact
    def __call__(self, ids):
        x = nn.Embed(VOCAB, WIDTH)(ids) + self.param("pos", nn.initializers.normal(0.02), (LENGTH, WIDTH))
        x = x + nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(ids))
        flat = nn.LayerNorm()(x).reshape(-1, WIDTH)
        gates = nn.softmax(nn.Dense(EXPERTS)(flat))
        w_in = self.param("w_in", nn.initializers.normal(0.1), (EXPERTS, WIDTH, 2 * WIDTH))
        w_out = self.param("w_out", nn.initializers.normal(0.1), (EXPERTS, 2 * WIDTH, WIDTH))
        mixed = jax.shard_map(expert_layer, mesh=mesh, in_specs=P("expert"), out_specs=P("expert"),
                              check_vma=False)(flat, gates.argmax(-1), w_in, w_out)
        x = x + (gates.max(-1, keepdims=True) * mixed).reshape(x.shape)
        return nn.Dense(VOCAB)(nn.LayerNorm()(x)), gates.mean(0)


@jax.jit
def evaluate(variables, ids):
    logits, load = Model().apply(variables, ids)
    logp = jnp.take_along_axis(nn.log_softmax(logits[:, :-1]), ids[:, 1:, None], axis=-1)
    return jnp.exp(-logp.mean()), EXPERTS * jnp.sum(load**2)


def main():
    ids = np.random.default_rng(0).integers(0, VOCAB, (BATCH, LENGTH), dtype=np.int32)
    variables = jax.jit(Model().init)(jax.random.key(0), ids)
    perplexity, balance = evaluate(variables, ids)
    print("perplexity", float(perplexity), "balance", float(balance))


if __name__ == "__main__":
    main()
