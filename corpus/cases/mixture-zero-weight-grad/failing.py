# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.10.2",
#     "jaxlib==0.10.2",
#     "numpyro==0.21.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Fit a mixture of experts to delivery times; each depot offers only some of the transport modes."""
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import log_density

MODES, FEATURES, DEPOTS, ROWS = 4, 5, 6, 90


def route_features(raw):
    km, hour, load = raw[:, 0], raw[:, 1], raw[:, 2]
    angle = 2 * jnp.pi * hour / 24
    columns = [jnp.log1p(km), jnp.sin(angle), jnp.cos(angle), jnp.sqrt(load), load * km / 100]
    x = jnp.stack(columns, axis=1)
    return (x - x.mean(0)) / x.std(0)


def model(raw, depot, fleet, hours):
    x = route_features(raw)
    gate = numpyro.sample("gate", dist.Normal(0, 1).expand([FEATURES, MODES]).to_event(2))
    slope = numpyro.sample("slope", dist.Laplace(0, 0.5).expand([FEATURES, MODES]).to_event(2))
    base = numpyro.sample("base", dist.Normal(jnp.linspace(0.0, 3.0, MODES), 1).to_event(1))
    log_spread = numpyro.sample("log_spread", dist.Normal(-1, 0.5).expand([MODES]).to_event(1))
    delay = numpyro.sample("delay", dist.StudentT(4.0, 0, 0.2).expand([DEPOTS]).to_event(1))

    appeal = jax.nn.softplus(x @ gate) * fleet[depot]
    share = appeal / appeal.sum(axis=1, keepdims=True)
    centre = base + x @ slope + delay[depot][:, None]
    experts = dist.Normal(centre, 0.05 + jnp.exp(log_spread))
    with numpyro.plate("deliveries", len(hours)):
        numpyro.sample("hours", dist.MixtureSameFamily(dist.Categorical(probs=share), experts), obs=jnp.log(hours))


def objective(params, data):
    return -log_density(model, data, {}, params)[0] / ROWS


@jax.jit
def step(params, data):
    loss, grads = jax.value_and_grad(objective)(params, data)
    return jax.tree.map(lambda p, g: p - 0.05 * jnp.clip(g, -1, 1), params, grads), loss


def main():
    rng = np.random.default_rng(17)
    raw = np.stack([rng.gamma(2, 20, ROWS), rng.uniform(0, 24, ROWS), rng.uniform(1, 30, ROWS)], 1)
    fleet = rng.integers(1, 9, size=(DEPOTS, MODES)) * (rng.uniform(size=(DEPOTS, MODES)) < 0.9)
    data = (jnp.asarray(raw), jnp.asarray(rng.integers(0, DEPOTS, ROWS)), jnp.asarray(fleet, jnp.float32),
            jnp.asarray(rng.lognormal(1.5, 0.8, ROWS)))
    shapes = {"gate": (FEATURES, MODES), "slope": (FEATURES, MODES), "base": (MODES,),
              "log_spread": (MODES,), "delay": (DEPOTS,)}
    params = {name: jnp.asarray(0.1 * rng.normal(size=shape)) for name, shape in shapes.items()}
    for i in range(20):
        params, loss = step(params, data)
        print(i, float(loss))
        assert not any(np.isnan(p).any() for p in params.values()), "NaN after the gradient step"


if __name__ == "__main__":
    main()
