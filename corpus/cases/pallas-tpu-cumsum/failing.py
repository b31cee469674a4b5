# /// script
# requires-python = "==3.13.*"
# dependencies = ["jax==0.12.2", "jaxlib==0.12.2", "numpy==2.5.5", "scipy==1.18.1"]
# ///
"""Export a gated linear attention layer, with its Pallas kernel, for serving on TPUs."""
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BATCH, HEADS, LENGTH, WIDTH, CHUNK = 2, 4, 512, 128, 128


def attend_chunk(q_ref, k_ref, v_ref, gate_ref, out_ref, state_ref):
    @pl.when(pl.program_id(1) == 0)
    def _():
        state_ref[...] = jnp.zeros(state_ref.shape, state_ref.dtype)

    decay = jnp.exp(jnp.cumsum(gate_ref[...], axis=0))
    q, k, v = q_ref[...] * decay * WIDTH**-0.5, k_ref[...] / decay, v_ref[...]
    rows = jax.lax.broadcasted_iota(jnp.int32, (CHUNK, CHUNK), 0)
    columns = jax.lax.broadcasted_iota(jnp.int32, (CHUNK, CHUNK), 1)
    scores = jnp.where(rows >= columns, q @ k.T, 0.0)
    out_ref[...] = scores @ v + q @ state_ref[...]
    state_ref[...] = decay[CHUNK - 1 :].T * (state_ref[...] + k.T @ v)


def linear_attention(q, k, v, gate):
    chunk = pl.BlockSpec((None, CHUNK, WIDTH), lambda head, step: (head, step, 0))
    return pl.pallas_call(
        attend_chunk,
        jax.ShapeDtypeStruct(v.shape, v.dtype),
        grid=(len(q), LENGTH // CHUNK),
        in_specs=[chunk] * 4,
        out_specs=chunk,
        scratch_shapes=[pltpu.VMEM((WIDTH, WIDTH), jnp.float32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
    )(q, k, v, gate)


def layer(weights, x):
    normal = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
    q, k, v, gate = (jnp.einsum("btd,hde->bhte", normal, weights[name]).reshape(-1, LENGTH, WIDTH) for name in "qkvg")
    mixed = linear_attention(q, k, v, jax.nn.log_sigmoid(gate) / 16).reshape(BATCH, HEADS, LENGTH, WIDTH)
    return x + jnp.einsum("bhte,hed->btd", jax.nn.silu(mixed), weights["o"])


def main():
    weights = {name: jax.ShapeDtypeStruct((HEADS, WIDTH, WIDTH), jnp.float32) for name in "qkvgo"}
    x = jax.ShapeDtypeStruct((BATCH, LENGTH, WIDTH), jnp.float32)
    exported = jax.export.export(jax.jit(layer), platforms=["tpu"])(weights, x)
    print(len(exported.mlir_module_serialized), "bytes")


if __name__ == "__main__":
    main()
