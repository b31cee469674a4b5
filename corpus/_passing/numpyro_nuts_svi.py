"""A hierarchical regression, by NUTS and by stochastic variational inference."""
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide

rng = np.random.RandomState(0)
x, groups = rng.randn(8).astype(np.float32), rng.randint(2, size=8)


def model(y):
    scale = numpyro.sample("scale", dist.HalfNormal(1.0))
    with numpyro.plate("groups", 2):
        slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
    numpyro.sample("y", dist.StudentT(4.0, slope[groups] * x, scale), obs=y)


y = 2 * x + rng.randn(8).astype(np.float32)
MCMC(NUTS(model, max_tree_depth=3), num_warmup=3, num_samples=3, progress_bar=False).run(jax.random.PRNGKey(0), y)
SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.01), Trace_ELBO()).run(jax.random.PRNGKey(1), 3, y, progress_bar=False)
