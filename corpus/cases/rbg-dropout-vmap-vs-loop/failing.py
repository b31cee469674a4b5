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
"""Monte Carlo dropout: the vectorised ensemble should give what its members give one by one."""
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_default_prng_impl", "rbg")
MEMBERS = 4


class Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h, sample):
        update = nn.gelu(nn.Dense(2 * self.width)(nn.LayerNorm()(h)))
        update = nn.Dropout(0.25, deterministic=not sample)(update)
        return h + nn.Dense(self.width)(update)


class Forecaster(nn.Module):
    @nn.compact
    def __call__(self, series, sample):
        h = nn.Conv(8, (3,), padding="CAUSAL")(series)
        for _ in range(2):
            h = Block(8)(h, sample)
        return nn.Dense(1)(h.mean(axis=1))[:, 0]


def sensor_windows(n=6, length=12):
    t = np.arange(length) / 3.0 + np.arange(n)[:, None]
    return jnp.asarray(np.stack([np.sin(t), np.cos(2 * t)], axis=-1), jnp.float32)


def main():
    model, series = Forecaster(), sensor_windows()
    init_key, sample_key = jax.random.split(jax.random.key(7))
    params = model.init(init_key, series, False)

    @jax.jit
    def member(key):
        return model.apply(params, series, True, rngs={"dropout": key})

    keys = jax.random.split(sample_key, MEMBERS)
    together = jax.jit(jax.vmap(member))(keys)
    apart = jnp.stack([member(key) for key in keys])
    print("predictive spread", together.std(axis=0))
    np.testing.assert_allclose(together, apart, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    main()
