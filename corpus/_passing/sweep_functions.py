"""The functions that are built from primitives: jax.numpy, jax.random, jax.scipy, jax.nn and jax.image."""
import jax
import jax.numpy as jnp
import jax.scipy.optimize
from jax import nn, random, scipy

from sweeping import each, grad, group

group("numpy_unary", *each(jnp, "sinc i0 log2 log10 rint trunc frexp modf signbit nan_to_num sort argsort cumsum diff gradient "
    "mean var median ptp nanmax nanmean nancumsum tril diag trace flip rot90 corrcoef unwrap angle count_nonzero", lambda f, a: f(a.m)))
group("numpy_binary", *each(jnp, "logaddexp hypot copysign heaviside floor_divide mod isclose outer kron correlate polyval "
    "polymul isin append float_power digitize", lambda f, a: f(a.v, jnp.sort(a.m[0]))))
group("numpy_other",
    lambda a: (jnp.unique(a.i, size=3), jnp.nonzero(a.b, size=2), jnp.bincount(a.i, length=4), jnp.histogram(a.v, 3), jnp.lexsort((a.i, a.v))),
    lambda a: (jnp.interp(a.v, jnp.sort(a.v), a.v), jnp.quantile(a.m, 0.3, 1), jnp.roll(a.m, a.i[0], 0), jnp.pad(a.m, 1, "reflect")),
    lambda a: (jnp.repeat(a.v, a.i, total_repeat_length=6), jnp.packbits(a.b), jnp.gcd(a.i, 6), jnp.ldexp(a.v, a.i), jnp.partition(a.v, 1)),
    lambda a: (jnp.linspace(0, a.v[0], 5), jnp.eye(3), jnp.cross(a.v[:3], a.m[0, :3]), jnp.fft.fftshift(a.v), jnp.vander(a.v)),
)
group("numpy_linalg",
    *each(jnp.linalg, "inv det slogdet pinv norm matrix_rank cond eigvalsh", lambda f, a: f(a.spd)),
    lambda a: (jnp.linalg.lstsq(a.m, a.v), grad(jnp.linalg.cholesky)(a.spd), grad(lambda x: jnp.linalg.svd(x)[1])(a.m)),
)
group("random",
    *each(random, "uniform normal exponential laplace logistic gumbel cauchy rademacher", lambda f, a: f(a.key, (3,))),
    lambda a: (random.randint(a.key, (3,), 0, 9), random.bernoulli(a.key, a.v), random.categorical(a.key, a.m), random.permutation(a.key, a.v)),
    lambda a: (random.choice(a.key, 4, (2,), p=a.v), random.truncated_normal(a.key, -1, 1), random.multivariate_normal(a.key, a.v, a.spd)),
    lambda a: (random.dirichlet(a.key, a.v), random.binomial(a.key, 5, a.v), random.normal(a.key, (2,), jnp.bfloat16)),
)
group("scipy_special",
    *each(scipy.special, "gammaln digamma erfinv ndtr ndtri log_ndtr expit logit logsumexp i1 entr exp1 spence", lambda f, a: f(a.v)),
    *each(scipy.special, "betaln xlogy gammainc", lambda f, a: f(a.v, a.m[0])),
    lambda a: (scipy.stats.norm.logcdf(a.v), scipy.stats.t.logpdf(a.v, 3), scipy.stats.multivariate_normal.logpdf(a.v, a.v, a.spd)),
)
group("scipy_linalg",
    *each(scipy.linalg, "expm lu sqrtm polar hessenberg", lambda f, a: f(a.spd)),
    lambda a: (scipy.linalg.cho_solve(scipy.linalg.cho_factor(a.spd), a.v), scipy.linalg.toeplitz(a.v)),
    lambda a: (scipy.sparse.linalg.cg(a.spd, a.v)[0], scipy.sparse.linalg.gmres(a.spd, a.v)[0]),
)
group("scipy_other",
    lambda a: (scipy.signal.convolve2d(a.m, a.m), scipy.signal.fftconvolve(a.v, a.v), scipy.fft.dct(a.m)),
    lambda a: scipy.ndimage.map_coordinates(a.m, [a.v, a.v], 1),
    lambda a: scipy.optimize.minimize(lambda x: ((x - a.v) ** 2).sum(), a.m[0], method="BFGS").x,
)
group("nn",
    *each(nn, "relu gelu silu elu selu softplus sigmoid log_sigmoid softmax log_softmax standardize glu hard_tanh leaky_relu",
          lambda f, a: (f(a.m), grad(f)(a.m))),
    lambda a: (nn.one_hot(a.i, 4), nn.initializers.orthogonal()(a.key, (3, 3)), jax.image.resize(a.m, (6, 3), "cubic")),
    lambda a: nn.dot_product_attention(a.t, a.t, a.t, is_causal=True),
)
