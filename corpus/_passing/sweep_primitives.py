"""Each primitive through its own function: jax.lax, keys, refs, sharding, callbacks and Pallas."""
import importlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax.experimental import io_callback, pallas as pl
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

from sweeping import alone, each, grad, group, m, v

S = jax.ShapeDtypeStruct
group("elementwise",
    *each(lax, "abs neg sign floor ceil round exp exp2 expm1 log log1p tanh logistic sin cos tan asin acos atan sinh cosh "
          "asinh acosh atanh sqrt rsqrt cbrt square erf erfc erf_inv lgamma digamma bessel_i0e bessel_i1e is_finite "
          "stop_gradient", lambda f, a: f(a.v)),
    *each(lax, "add sub mul div rem pow max min atan2 nextafter complex eq ne lt le gt ge", lambda f, a: f(a.v, a.m[0])),
    *each(lax, "bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical shift_right_arithmetic div rem mulhi",
          lambda f, a: f(a.i, a.i + 1)),
    *each(lax, "bitwise_not population_count clz", lambda f, a: f(a.u)),
    *each(lax, "real imag conj abs", lambda f, a: f(a.c)),
    lambda a: (lax.round(a.v * 4, lax.RoundingMethod.TO_NEAREST_EVEN), a.v ** 3, a.v ** -2, a.v ** a.i, 2.0 ** a.v),
    lambda a: (lax.clamp(0.2, a.v, 0.7), lax.select(a.b, a.v, -a.v), lax.select_n(a.i % 3, a.v, -a.v, a.m[0])),
    lambda a: (a.m * a.v[:, None] - a.v, a.b & ~a.b | a.b, a.b + a.b, a.b * a.b, lax.conj(a.v), jnp.copy(a.v)),
    lambda a: lax.exp(a.v, accuracy=lax.AccuracyMode.DEFAULT),
    lambda a: (lax.reduce_precision(a.v, 5, 3), jnp.where(a.b, np.inf, np.nan), a.v * -0.0, a.c * (1 - 2j)),
)
group("special",
    *each(lax, "igamma igammac igamma_grad_a random_gamma_grad zeta", lambda f, a: f(a.v + 1, a.m[0])),
    lambda a: (lax.betainc(a.v, a.m[0], a.m[1]), lax.polygamma(jnp.ones(4), a.v)),
)
group("dtypes",
    *each(jnp, "bfloat16 float16 float8_e4m3fn float8_e5m2 int8 uint16 complex64 bool_",
          lambda d, a: (a.v * 9).astype(d) * jnp.asarray(3, d) + np.array([1, 0, 2, 2], d)),
    lambda a: a.i.astype(jnp.int4).astype(jnp.int32),
    lambda a: (lax.bitcast_convert_type(a.v, jnp.int32), lax.bitcast_convert_type(a.v, jnp.uint8)),
    lambda a: (jnp.asarray(2.0) * a.v.astype(jnp.bfloat16), jnp.full(3, 2.0) + 1, a.i * 2.5, jnp.sin(1) + a.b),
    lambda a: (a.u + np.uint32(4_000_000_000), a.v + np.float32(1e-40), jnp.zeros((0, 3)) + a.v[0]),
    lambda a: jax.grad(lambda x, n: (x * n).sum(), 1, allow_int=True)(a.v, a.i).shape[0],
)
group("shapes",
    lambda a: (a.m.reshape(2, 8), lax.reshape(a.m, (16,), (1, 0)), a.t.transpose(2, 0, 3, 1), a.m.T, a.v[:1].reshape(())),
    lambda a: (lax.broadcast(a.v, (2,)), lax.broadcast_in_dim(a.v, (4, 3), (0,)), lax.squeeze(a.m[:1], (0,))),
    lambda a: (lax.concatenate([a.m, a.m], 1), jnp.stack([a.v, a.v], 1), jnp.split(a.m, [1], 1), list(a.m), lax.rev(a.m, (1,))),
    lambda a: (lax.pad(a.m, 1.0, [(1, -1, 0), (0, 2, 1)]), lax.slice(a.m, (1, 0), (3, 4), (1, 2)), a.m[1:, :2], a.v[:0]),
    lambda a: (lax.iota(jnp.int8, 3), lax.broadcasted_iota(jnp.float32, (2, 3), 1), jnp.tile(a.m, (2, 1))),
    lambda a: (lax.dynamic_slice(a.m, (a.i[0] - 3, 1), (2, 2)), lax.dynamic_update_slice(a.m, a.m[:2], (a.i[0], 0))),
    lambda a: jnp.unstack(a.m, axis=1),
    lambda a: lax.optimization_barrier((a.v, a.i)),
    lambda a: lax.empty((0, 2), jnp.float32),
)
group("indexing",
    lambda a: (a.m[a.i], a.m[a.i, a.i], a.m[:, a.i], jnp.take_along_axis(a.m, a.i[:, None], 1), jnp.take(a.i, a.i + 2)),
    lambda a: (a.v.at[a.i + 2].get(mode="fill", fill_value=7), a.v.at[a.i + 2].get(mode="clip"), jnp.take(a.v, a.i + 2)),
    *[lambda a, op=op: getattr(a.m.at[a.i], op)(a.v) for op in "set add subtract multiply min max".split()],
    lambda a: (a.m.at[1].set(a.v), a.m.at[1, 2].add(3.0), a.m.at[a.i + 2].set(0.0, mode="clip"), a.m.at[9].set(a.v, mode="clip")),
    lambda a: a.v.at[a.i].apply(jnp.sin),
    lambda a: (jax.vmap(lambda row, k: row[k])(a.m, a.i), jax.vmap(lambda row, k: row.at[k].add(1.0))(a.m, a.i)),
    lambda a: (grad(lambda x: x[a.i] ** 2)(a.m), jax.ops.segment_sum(a.v, a.i, 4, unique_indices=True)),
)
group("reductions",
    *each(jnp, "sum prod max min argmax argmin", lambda f, a: (f(a.m), f(a.m, 1), f(a.i), f(a.v.astype(jnp.bfloat16)))),
    lambda a: (a.b.any(), a.b.all(), a.b.max(), lax.reduce(a.i, 0, lax.bitwise_xor, (0,)), lax.reduce(a.i, -1, lax.bitwise_and, (0,))),
    lambda a: lax.reduce((a.v, a.i), (0.0, 0), lambda x, y: (x[0] + y[0], lax.max(x[1], y[1])), (0,)),
    *each(lax, "cumsum cumprod cummax cummin cumlogsumexp", lambda f, a: f(a.m, 1, reverse=True)),
    lambda a: (lax.sort(a.m, 0), lax.sort((a.i, a.v, a.b), num_keys=2, is_stable=False), lax.top_k(a.m, 2)),
    lambda a: (lax.approx_max_k(a.m, 2), lax.approx_min_k(a.m, 1, 0)),
    lambda a: (jnp.searchsorted(jnp.sort(a.v), a.m), jnp.searchsorted(jnp.sort(a.v), a.m, "right")),
    lambda a: jnp.searchsorted(jnp.sort(a.c[0]), a.c[1]),
)


def pool(x, start=-np.inf, op=lax.max, padding="SAME", **options):
    return lax.reduce_window(x, start, op, (2, 2), (1, 2), padding, **options)


group("windows",
    lambda a: (pool(a.m), pool(a.m, np.inf, lax.min, "VALID"), pool(a.m, 0.0, lax.add, window_dilation=(2, 1))),
    lambda a: (pool(a.m, 1.0, lax.mul), pool(a.i * a.i[:, None], np.iinfo(np.int32).min)),
    lambda a: (grad(pool)(a.m), grad(lambda x: pool(x, np.inf, lax.min, "VALID"))(a.m)),
    lambda a: jax.jvp(pool, (a.m,), (a.m.T,)),
    lambda a: grad(lambda x: pool(x, 0.0, lax.add) ** 2)(a.m),
)


def conv(x, **options):
    return lax.conv_general_dilated(x, x[:, :2, :2], (1, 2), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC"), **options)


group("products",
    lambda a: (a.m @ a.m, a.m @ a.v, a.v @ a.v, a.v @ a.m, jnp.einsum("bijc,bjkc->bik", a.t, a.t), a.i @ a.i),
    lambda a: (jnp.dot(a.m, a.m, precision="highest"), lax.dot(a.m, a.m, precision=("high", "default"))),
    lambda a: lax.dot(a.m.astype(jnp.bfloat16), a.m.astype(jnp.bfloat16), preferred_element_type=jnp.float32),
    lambda a: lax.dot(a.m, a.m, precision=lax.DotAlgorithmPreset.F32_F32_F32),
    lambda a: (conv(a.t), conv(a.t, rhs_dilation=(2, 1)), grad(conv)(a.t), jnp.convolve(a.v, a.v)),
    lambda a: lax.conv_general_dilated(a.t, a.t[:, :2], (1, 1), "VALID", feature_group_count=2),
    lambda a: lax.ragged_dot(a.m, jnp.stack([a.m, a.m.T]), jnp.array([1, 3])),
    lambda a: (jnp.fft.fft(a.c), jnp.fft.ifft2(a.c), jnp.fft.rfft(a.m), jnp.fft.irfft(a.c), grad(lambda x: abs(jnp.fft.rfft(x)))(a.v)),
)
linalg = lax.linalg
group("linalg",
    *each(linalg, "cholesky eigh lu qr svd eig schur hessenberg tridiagonal", lambda f, a: f(a.spd)),
    lambda a: (linalg.svd(a.m, compute_uv=False), linalg.qr(a.m[:, :2], full_matrices=False), linalg.eigh(a.spd, lower=False)),
    lambda a: linalg.qr(a.m, pivoting=True),
    lambda a: (jnp.linalg.eigvals(a.m), jnp.linalg.qr(a.m, "raw"), linalg.householder_product(a.m, a.v)),
    lambda a: linalg.triangular_solve(a.spd, a.m, left_side=True, transpose_a=True),
    lambda a: linalg.tridiagonal_solve(a.v.at[0].set(0), a.v + 3, a.v.at[3].set(0), a.m),
    lambda a: linalg.lu_pivots_to_permutation(a.i, 4),
    lambda a: linalg.cholesky_update(jnp.triu(a.spd), a.v),
    lambda a: linalg.symmetric_product(a.m, a.spd, alpha=2.0, beta=0.5),
    lambda a: linalg.ormqr(a.m, a.v, a.spd),
    lambda a: grad(lambda x: jnp.linalg.solve(x, a.v))(a.spd),
    lambda a: lax.custom_linear_solve(lambda x: a.v * x, a.m[0], lambda _, b: (b / a.v, b.sum()), has_aux=True),
)


@jax.custom_vjp
def clipped(x):
    return jnp.sin(x)


clipped.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (jnp.clip(g * x, 0, 1),))


def count(n, x):
    return lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * 2), (0, x))


def recurrence(xs, **options):
    return lax.scan(lambda c, x: (jnp.tanh(c + x), c * x), xs[0], xs, **options)[1]


group("control",
    lambda a: (lax.cond(a.b[0], jnp.sin, lambda x: x * a.v, a.v), lax.switch(a.i[2], [jnp.sin, jnp.cos, jnp.exp], a.v)),
    lambda a: (lax.switch(a.i[0], [jnp.sin, jnp.cos], a.v), lax.cond(a.i[0], lambda: 1, lambda: 2), lax.cond(True, lambda: a.v, lambda: -a.v)),
    lambda a: grad(lambda x: lax.cond(a.b[0], jnp.sin, jnp.cos, x) * lax.switch(a.i[0], [jnp.sin, jnp.cos, jnp.exp], x))(a.v),
    lambda a: (count(a.i[0], a.v), lax.fori_loop(0, a.i[0], lambda k, x: x + k, 0.0), lax.fori_loop(0, 3, lambda k, x: x * a.v, a.v)),
    lambda a: (jax.vmap(count)(a.i, a.m), jax.vmap(jax.vmap(count))(a.i.reshape(2, 2), a.v.reshape(2, 2))),
    lambda a: jax.vmap(lambda n, k: lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, random.split(s[1])[0]), (0, k)))(a.i, random.split(a.key, 4)),
    lambda a: (recurrence(a.m, reverse=True, unroll=2), grad(recurrence)(a.m), lax.map(jnp.sum, a.m), lax.associative_scan(jnp.add, a.v)),
    lambda a: lax.scan(lambda c, _: (c, a.v), None, None, length=2),
    lambda a: (clipped(a.v), grad(clipped)(a.v), jax.nn.relu(a.v), jax.checkpoint(jnp.sin)(a.v), jax.named_call(jnp.cos)(a.v)),
    lambda a: grad(jax.checkpoint(lambda x: jnp.sin(jnp.sin(x))))(a.v),
    lambda a: lax.platform_dependent(a.v, cpu=jnp.sin, default=jnp.cos),
    lambda a: lax.custom_root(lambda x: x * x - a.v, a.v, lambda f, x: jnp.sqrt(a.v), lambda g, y: y / g(jnp.ones(4))),
    lambda a: jax.custom_derivatives.linear_call(lambda r, x: r * x, lambda r, x: r * x, a.v, a.m[0]),
    lambda a: lax.composite(lambda x: x * 2, "my.double")(a.v),
    lambda a: jax.experimental.xla_metadata.set_xla_metadata(a.v * 2, tag="x") if importlib.import_module("jax.experimental.xla_metadata") else 0,
)
group("keys",
    lambda a: (random.split(a.key), random.split(a.key, (2, 3))[1], random.fold_in(a.key, a.i[1]), random.key_data(a.key)),
    lambda a: (random.bits(a.key), random.bits(a.key, (3,), jnp.uint8), random.uniform(random.PRNGKey(a.i[0]), (2,))),
    lambda a: (jax.vmap(random.key)(a.i), jax.vmap(random.fold_in, (None, 0))(a.key, a.i), jax.vmap(random.bits)(random.split(a.key))),
    lambda a: (random.split(a.key, 4)[a.i], random.split(a.key).at[0].set(a.key), jnp.where(a.b[0], a.key, random.key(1)), a.key == a.key),
    lambda a: random.bits(random.split(random.key(a.i[0], impl="rbg"))[0], (2,)),
    lambda a: (lax.rng_bit_generator(a.u, (2,)), lax.rng_uniform(a.v[0], a.v[0], (0,))),
    lambda a: random.clone(a.key),
    lambda a: importlib.import_module("jax.extend.random").threefry_2x32(a.u[:2], a.u),
)
group("gamma", lambda a: (random.gamma(a.key, a.v), random.loggamma(a.key, a.v[0])), lambda a: random.poisson(a.key, a.v))
group("callbacks",
    lambda a: jax.debug.print("{} {x}", a.v[0], x=a.i[0]),
    lambda a: jax.debug.callback(lambda x: None, a.v, ordered=True),
    # A printed callback is a stand-in that returns zeros, so only such ones can give the same numbers.
    lambda a: jax.pure_callback(np.zeros_like, S((4,), jnp.float32), a.v),
    lambda a: io_callback(lambda x, k: (np.zeros_like(x), np.zeros_like(k)), (S((4,), jnp.float32), S((4,), jnp.int32)), a.v, a.i, ordered=True),
    lambda a: io_callback(lambda: None, None),
)


def with_ref(a):
    ref = jax.new_ref(a.m)
    old = ref[0]
    ref[0] = a.v
    ref[1:3, a.i[0]] += 1.0
    ref[a.i, a.i] = old
    jax.ref.addupdate(ref, 2, a.v)
    lax.fori_loop(0, 2, lambda k, _: ref.__setitem__(k, ref[k + 1]), None)
    return jax.ref.swap(ref, 3, old), ref.at[1:][0], jax.ref.freeze(ref)


group("refs", with_ref)


@alone
def ref_argument():
    return jax.jit(lambda ref, x: jax.ref.swap(ref, ..., x))(jax.new_ref(jnp.asarray(v)), -v)


line = Mesh(np.array(jax.devices()[:4]), ("d",))
square = Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("p", "q"))


def mapped(f, mesh=line, ins=P("d"), outs=P("d"), check=True, automatic=()):
    if hasattr(jax, "shard_map"):
        return jax.shard_map(f, mesh=mesh, in_specs=ins, out_specs=outs, check_vma=check, axis_names=set(mesh.axis_names) - set(automatic))
    from jax.experimental.shard_map import shard_map
    return shard_map(f, mesh, ins, outs, check_rep=check, auto=frozenset(automatic))


RING = [(k, (k + 1) % 4) for k in range(4)]
COLLECTIVES = [
    lambda x: lax.psum(x, "d") * x + lax.pmax(x, "d") - lax.pmin(x, "d") + lax.pmean(x, "d"),
    lambda x: lax.all_gather(x, "d") + lax.all_gather(x, "d", tiled=True).sum(),
    lambda x: lax.psum_scatter(x, "d", scatter_dimension=x.ndim - 1, tiled=True),
    lambda x: lax.all_to_all(x, "d", x.ndim - 1, 0, tiled=True),
    lambda x: lax.all_to_all(x, "d", x.ndim - 1, 0),
    lambda x: lax.ppermute(x, "d", RING) + lax.axis_index("d"),
]
group("collectives",
    *[lambda a, f=f, check=check: mapped(f, check=check)(a.m) for f in COLLECTIVES for check in (True, False)],
    lambda a: mapped(lambda x: lax.psum(x, "d", axis_index_groups=[[0, 1], [2, 3]]), check=False)(a.m),
    lambda a: grad(lambda w: mapped(lambda x, w: lax.psum(jnp.sin(x @ w), "d"), ins=(P("d"), P()), outs=P())(a.m, w))(a.m),
    lambda a: mapped(lambda x: lax.scan(lambda c, y: (c + y, c), x[0], x)[1] * 2.0 + np.arange(4.0))(a.m),
)
group("meshes",
    lambda a: mapped(lambda x: lax.psum(x, ("p", "q")), square, P("p", "q"), P())(a.m),
    lambda a: mapped(lambda x: x * 2, square, P(("p", "q")), P(("p", "q")))(a.m),
    lambda a: lax.with_sharding_constraint(a.m * 2, NamedSharding(square, P("q", P.UNCONSTRAINED))),
    lambda a: jax.device_put(a.m + 1, NamedSharding(square, P(None, "p"))) + jax.device_put(a.v),
    lambda a: jax.jit(jnp.sin, in_shardings=NamedSharding(square, P("p")), out_shardings=NamedSharding(square, P()))(a.m),
)
group("partly_automatic", lambda a: mapped(lambda x: lax.psum(x, "p"), square, P("p"), P(), False, ["q"])(a.m))


@alone
def placed_and_donated():
    rows, columns = NamedSharding(square, P("p")), NamedSharding(square, P(None, ("p", "q")))
    return jax.jit(lambda x, y: (x + y, x.T), donate_argnums=0, out_shardings=(rows, columns))(jax.device_put(m, rows), v)


@alone
def pmaps():
    everything = jax.pmap(lambda x: [f(x) for f in COLLECTIVES], "d")(m)
    return everything, jax.pmap(lambda x, y: x * y, in_axes=(1, None), out_axes=1)(m, v)


@alone
def explicit_axes():
    mesh = jax.make_mesh((2, 2), ("p", "q"), axis_types=(jax.sharding.AxisType.Explicit,) * 2)
    reshard = getattr(jax.sharding, "reshard", None) or importlib.import_module("jax.experimental.shard").reshard

    def explicit(x):
        y = jnp.einsum("ij,jk->ik", x, x, out_sharding=P("p")) + jnp.zeros_like(reshard(x, P("p")))
        z = jax.shard_map(lambda b: lax.psum(b, "p"), in_specs=P("p"), out_specs=P())(y)
        return y.sum(0), x.T.reshape(4, 4, 1), z, x.astype(jnp.int32), lax.broadcasted_iota(jnp.int32, (4, 2), 0, out_sharding=P("q"))

    with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh):
        return jax.jit(explicit)(jax.device_put(m, NamedSharding(mesh, P("p", "q"))))


def spec(shape, index):
    return pl.BlockSpec(block_shape=shape, index_map=index)


def pallas(kernel, out=S((4, 4), jnp.float32), **options):
    return pl.pallas_call(kernel, out_shape=out, interpret=True, **options)


def add(x, y, out):
    out[...] = x[...] + y[...] * pl.program_id(0) if x.shape != (4, 4) else x[...] + y[...]


def matmul(x, y, out):
    @pl.when(pl.program_id(1) == 0)
    def _():
        out[...] = jnp.zeros(out.shape)

    out[...] += x[...] @ y[...]


def rows(x, out, other):
    def step(k, total):
        out[pl.ds(k, 1), :] = x[pl.ds(3 - k, 1), :] + total
        return total + x[k, 0]

    lax.fori_loop(0, 4, step, 0.0)
    old = out[0]
    out[0] = out[1]
    out[1] = old
    other[:] = x[2, :]


def through_scratch(x, out, scratch):
    scratch[...] = x[...] * 2
    out[...] = scratch[...] + pl.num_programs(0)


def prefetched(order, x, out):
    out[...] = x[...] + order[0]


def tpu():
    return importlib.import_module("jax.experimental.pallas.tpu")


half, row = spec((2, 4), lambda k: (k, 0)), spec((None, 4), lambda k: (k, 0))
group("pallas",
    lambda a: pallas(add)(a.m, a.m.T),
    lambda a: pallas(add, grid=(2,), in_specs=[half, spec((2, 4), lambda k: (1 - k, 0))], out_specs=half)(a.m, a.m),
    lambda a: pallas(add, grid=(4,), in_specs=[row, row], out_specs=row, input_output_aliases={0: 0})(a.m, a.m.T),
    lambda a: pallas(matmul, grid=(2, 2), in_specs=[spec((2, 2), lambda j, k: (j, k)), spec((2, 4), lambda j, k: (k, 0))],
                     out_specs=spec((2, 4), lambda j, k: (j, 0)))(a.m, a.m),
    lambda a: pallas(rows, (S((4, 4), jnp.float32), S((4,), jnp.float32)))(a.m),
    lambda a: jax.vmap(pallas(add))(a.t[..., 0], a.t[..., 1]),
    lambda a: pallas(through_scratch, grid=(1,), scratch_shapes=[tpu().VMEM((4, 4), jnp.float32)])(a.m),
    lambda a: pallas(prefetched, grid_spec=tpu().PrefetchScalarGridSpec(
        1, grid=(4,), in_specs=[spec((1, 4), lambda k, order: (order[k], 0))], out_specs=spec((1, 4), lambda k, order: (k, 0))))(a.i, a.m),
    lambda a: pallas(add, grid=(a.i[0],), in_specs=[half, half], out_specs=half)(a.m, a.m),
)


@alone
def pallas_for_one_kind_of_tpu():
    device = jax.sharding.AbstractDevice("TPU v5 lite", 1, "tpu")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
        jax.export.export(jax.jit(pl.pallas_call(add_vectors, S((4,), jnp.float32))), platforms=["tpu"])(v, v)


def add_vectors(x, y, out):
    out[...] = x[...] + y[...]


@alone
def pallas_for_tpu():
    params = getattr(tpu(), "CompilerParams", None) or tpu().TPUCompilerParams
    block = spec((8, 128), lambda k: (k, 0))

    def kernel(scale, x, out, semaphore):
        pl.run_scoped(lambda scratch: body(scale, x, out, scratch, semaphore), tpu().VMEM((8, 128), jnp.float32))

    def body(scale, x, out, scratch, semaphore):
        tpu().async_copy(x, scratch, semaphore).wait()
        out[...] = tpu().roll(scratch[...], 1, 1) * scale[0] + x[pl.ds(pl.multiple_of(pl.program_id(0) * 0, 8), 8), :]

    call = pl.pallas_call(kernel, S((16, 128), jnp.float32), grid=(2,), in_specs=[pl.BlockSpec(memory_space=tpu().SMEM), block],
                          out_specs=block, scratch_shapes=[tpu().SemaphoreType.DMA],
                          compiler_params=params(dimension_semantics=("parallel",)))
    jax.jit(call).trace(v, np.ones((16, 128), np.float32)).lower(lowering_platforms=("tpu",))


def masked(x, out):
    mask = x[...] > 0.5
    out[...] = jnp.zeros(4)
    if hasattr(pl, "store"):
        pl.store(out, (slice(None),), pl.load(x, (slice(None),), mask=mask, other=2.0) + 1, mask=mask)
    else:
        tpu().store(out, x[...] + 1, mask=mask)


def run_state(function):
    return (getattr(pl, "run_state", None) or importlib.import_module("jax._src.state.discharge").run_state)(function)


def stateful(scale):
    def update(refs):
        refs[0][1] = refs[1][2, 2] * scale[0]

    return run_state(update)


def nested_state(ref):
    def inner(other):
        ref[0] = other[1]

    run_state(inner)(ref[...] * 2)


group("masks_and_state",
    lambda a: pallas(masked, S((4,), jnp.float32))(a.v),
    lambda a: stateful(a.v)((a.v + 1, a.m)),
    lambda a: run_state(nested_state)(a.v),
)


def lower_for_tpu(function, *arguments):
    if jax.__version_info__ < (0, 4, 30):
        return importlib.import_module("jax.experimental.export").export(function, lowering_platforms=["tpu"])(*arguments)
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",))


@alone
def pallas_between_devices():
    semaphores = pl if hasattr(pl, "semaphore_signal") else tpu()

    def kernel(x, out, sent, received, flags):
        other = (lax.axis_index("d") + 1) % 4
        semaphores.semaphore_signal(flags.at[1], 2, device_id=(other,))
        semaphores.semaphore_wait(flags.at[1], 2)
        copy = tpu().make_async_remote_copy(x.at[pl.ds(0, 8)], out, sent, received, device_id=(other,))
        copy.start()
        copy.wait()

    def local(x):
        scratch = [tpu().SemaphoreType.DMA, tpu().SemaphoreType.DMA, tpu().SemaphoreType.REGULAR((2,))]
        return pl.pallas_call(kernel, S((8, 128), jnp.float32), scratch_shapes=scratch)(x)

    lower_for_tpu(mapped(local, check=False), np.ones((64, 128), np.float32))


@alone
def pallas_views():
    def kernel(x, out, semaphore):
        out[...] = x.bitcast(jnp.int32).reshape(2, 8, 128)[1] + tpu().bitcast(x[8:], jnp.int32)
        tpu().make_async_copy(out.at[pl.ds(0, pl.program_id(0) + 8)], out.at[pl.ds(0, pl.program_id(0) + 8)], semaphore).wait()

    call = pl.pallas_call(kernel, S((8, 128), jnp.int32), grid=(1,), scratch_shapes=[tpu().SemaphoreType.DMA])
    lower_for_tpu(call, np.ones((16, 128), np.float32))


def experimental(name):
    return importlib.import_module(f"jax.experimental.{name}")


def layout(*order):
    module = experimental("layout")
    return (getattr(module, "DeviceLocalLayout", None) or module.Layout)(order)


def with_format(x):
    module = experimental("layout")
    pair = getattr(module, "Format", None) or module.Layout
    return lax.with_sharding_constraint(x, pair(layout(0, 1), NamedSharding(line, P("d"))))


def on_host(function):
    module = experimental("compute_on")
    if jax.__version_info__ < (0, 8, 0):
        return module.compute_on("device_host")(jax.jit(function))
    place = getattr(module, "compute_on2", None) or module.compute_on
    return place(function, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)


def exported(function, *arguments):
    return importlib.import_module("jax.export").export(jax.jit(function))(*arguments).call


group("placement",
    lambda a: experimental("layout").with_layout_constraint(a.m * 2, layout(1, 0)) + 1,
    lambda a: on_host(lambda x: jnp.sin(x) * 2)(a.v),
    lambda a: experimental("xla_metadata").xla_metadata_call(lambda x: jnp.sin(x) * 2, tag="one")(a.v),
    lambda a: exported(lambda x, y: (jnp.sin(x) + y, y.sum()), S(m.shape, m.dtype), S(v.shape, v.dtype))(a.m, a.v),
)
group("formats", lambda a: with_format(a.m * 2))
group("samplers",
    lambda a: random.gamma(a.key, a.v),
    lambda a: jax.vmap(random.loggamma)(random.split(a.key, 4), a.m),
    lambda a: random.poisson(a.key, a.v * 20, dtype=jnp.int16),
    lambda a: importlib.import_module("jax.extend.random").threefry_2x32((a.u[0], a.u[1]), a.u),
)
group("collective_casts",
    lambda a: mapped(lambda x: lax.all_gather(x, "d", tiled=True, to="invarying"), outs=P())(a.m),
    lambda a: mapped(lambda x: lax.pcast(lax.all_gather(x, "d", to="reduced"), "d", to="varying"))(a.m),
    lambda a: mapped(lambda x: lax.psum(lax.pcast(x, "d", to="unreduced"), "d"), outs=P())(a.m),
    lambda a: mapped(lambda x: lax.psum_scatter(lax.pcast(x, "d", to="unreduced"), "d", scatter_dimension=1, tiled=True))(a.m),
)
