# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.25", "jaxlib==0.4.23", "numpy<2", "scipy<1.13", "numpyro==0.14.0"]
# ///
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

effects = jnp.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
errors = jnp.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])


def pooled_effects(errors, effects=None):
    centre = numpyro.sample("centre", dist.Normal(0.0, 5.0))
    spread = numpyro.sample("spread", dist.HalfCauchy(5.0))
    with numpyro.plate("school", len(errors)):
        true_effect = numpyro.sample("true_effect", dist.Normal(centre, spread))
        numpyro.sample("effect", dist.Normal(true_effect, errors), obs=effects)


sampler = MCMC(NUTS(pooled_effects), num_warmup=500, num_samples=1000)
sampler.run(jax.random.PRNGKey(0), errors, effects, extra_fields=("potential_energy",))
sampler.print_summary()
