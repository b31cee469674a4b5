# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.31", "jaxlib==0.4.31", "flax==0.8.5"]
# ///
import flax.linen as nn
import jax
import jax.numpy as jnp


class Regressor(nn.Module):
    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, features):
        for width in self.widths:
            features = nn.relu(nn.Dense(width)(features))
        return nn.Dense(self.outputs)(features)


key = jax.random.key(3)
network = Regressor(widths=(64, 64, 64), outputs=6)
weights = network.init(key, jnp.ones((2, 32)))
batch = jax.random.uniform(key, (4, 32), minval=-100.0, maxval=100.0)
print(network.apply(weights, batch))
