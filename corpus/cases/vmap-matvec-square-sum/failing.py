# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Score a cloud of colour samples under a small robust appearance model."""
import jax
import jax.numpy as jnp
import numpy as np

N_PIXELS = 200 * 200
HIDDEN = 12


def srgb_to_linear(c):
    low = c / 12.92
    high = ((c + 0.055) / 1.055) ** 2.4
    return jnp.where(c <= 0.04045, low, high)


def vignette(uv, strength):
    r2 = (uv[:, 0] - 0.5) ** 2 + (uv[:, 1] - 0.5) ** 2
    return 1.0 / (1.0 + strength * r2 + 0.3 * strength * r2 * r2)


def position_features(uv):
    feats = [uv]
    for k in (1.0, 2.0, 4.0):
        feats += [jnp.sin(jnp.pi * k * uv), jnp.cos(jnp.pi * k * uv)]
    return jnp.concatenate(feats, axis=1)


def expected_colour(params, uv):
    h = position_features(uv)
    for w, b in params["mlp"][:-1]:
        h = jax.nn.gelu(h @ w + b)
    w, b = params["mlp"][-1]
    return jax.nn.sigmoid(h @ w + b)


def whitening(params):
    raw = params["chol"]
    return jnp.tril(raw, -1) + jnp.diag(jax.nn.softplus(jnp.diag(raw)) + 0.5)


def distance(white, residual):
    z = white @ residual
    return jnp.sum(z ** 2)


def student_t(d2, dof, log_det):
    norm = jax.lax.lgamma((dof + 3) / 2) - jax.lax.lgamma(dof / 2) - 1.5 * jnp.log(dof * jnp.pi)
    return norm + log_det - 0.5 * (dof + 3) * jnp.log1p(d2 / dof)


def score(params, rgb, uv):
    linear = srgb_to_linear(rgb) / vignette(uv, params["falloff"])[:, None]
    residual = linear * params["gain"] - expected_colour(params, uv)
    white = whitening(params)
    d2 = jax.vmap(distance, in_axes=(None, 0))(white, residual)
    dof = 2.0 + jnp.exp(params["log_dof"])
    inlier = student_t(d2, dof, jnp.sum(jnp.log(jnp.diag(white))))
    mix = jax.nn.log_sigmoid(params["inlier_logit"])
    rest = jax.nn.log_sigmoid(-params["inlier_logit"])
    return jnp.logaddexp(mix + inlier, rest - 4.0)


def init(rng):
    def arr(*shape, scale=1.0):
        return jnp.asarray(scale * rng.normal(size=shape), jnp.float32)

    sizes = [14, HIDDEN, HIDDEN, 3]
    return {
        "mlp": [(arr(a, b, scale=a ** -0.5), arr(b, scale=0.1)) for a, b in zip(sizes, sizes[1:])],
        "chol": arr(3, 3),
        "gain": 1.0 + arr(3, scale=0.05),
        "falloff": jnp.float32(0.4),
        "log_dof": jnp.float32(1.2),
        "inlier_logit": jnp.float32(2.5),
    }


def main():
    rng = np.random.default_rng(3)
    params = init(rng)
    rgb = jnp.asarray(rng.uniform(size=(N_PIXELS, 3)), jnp.float32)
    uv = jnp.asarray(rng.uniform(size=(N_PIXELS, 2)), jnp.float32)
    fast = jax.jit(score)(params, rgb, uv)
    with jax.disable_jit():
        slow = score(params, rgb, uv)
    print("mean log-likelihood", float(slow.mean()))
    np.testing.assert_allclose(fast, slow, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    main()
