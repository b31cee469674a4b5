"""Hypothesis strategies for JAX programs with nested control flow, meshes or kernels, as source text."""

import functools

from hypothesis import strategies as st

# Each keeps the shape of x, and may use y, which is an argument or an earlier value.
STEPS = [
    "x + y",
    "jnp.maximum(x, y) * 0.5",
    "jnp.where(x > y, x, -y)",
    "x @ (y.T @ x) / 64",
    "jnp.cumsum(x, 1)",
    "jnp.sort(x, 0)",
    "x[::-1]",
    "jnp.roll(x, 1, 0)",
    "x - x.mean(1, keepdims=True)",
    "x.T.reshape(-1).reshape(x.shape)",
    "jnp.pad(x, 1)[2:, :-2]",
    "x.at[1].set(y[0])",
    "x.at[jnp.array([0, 2])].add(1.0)",
    "x[jnp.argmax(y, 1) % x.shape[0]]",
    "lax.dynamic_update_slice(x, y[:2], (jnp.argmin(y[:, 0]), 0))",
    "x.astype(jnp.int32).astype(x.dtype)",
    "lax.reduce_window(x, -jnp.inf, lax.max, (2, 1), (1, 1), 'SAME')",
    "lax.conv(x[None, None], y[None, None, :2, :2], (1, 1), 'SAME')[0, 0]",
]
# How each nest calls its body, and the StableHLO operation that it becomes.
NESTS = {
    "lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, {0}(c[1])), (0, x))[1]": "while",
    "lax.scan(lambda c, row: ({0}(c + row), c.sum()), x, y)[0]": "while",
    "lax.cond(y.sum() > 0, {0}, lambda x: x, x)": "case",
    "lax.switch(jnp.argmax(y[0]), [jnp.negative, {0}, jnp.abs], x)": "case",
    "jax.jit({0})(x)": None,
    "jax.checkpoint({0})(x)": None,
}
# Operations that no step has, by their names in JAX and in StableHLO.
MARKS = {"sin": "sine", "cos": "cosine", "tanh": "tanh", "floor": "floor"}

steps = st.sampled_from(STEPS)
bodies = st.recursive(
    st.lists(steps, min_size=1, max_size=3),
    lambda inner: st.lists(steps | st.tuples(st.sampled_from(list(NESTS)), inner), min_size=2, max_size=4),
    max_leaves=4,
)
shapes = st.tuples(st.integers(3, 7), st.integers(2, 6))


def source(body, shape):
    """A file that defines the function `model` and its `arguments`."""
    lines = ["def model(x, y):", *_lines(body, 1), "    return x", ""]
    return "\n".join([*lines, f"arguments = np.random.RandomState(0).randn(2, *{shape}).astype('f')", ""])


def _lines(body, depth):
    indent = "    " * depth
    for item in body:
        if isinstance(item, str):
            yield f"{indent}x = {item}"
        else:
            yield from [f"{indent}def body{depth}(x):", *_lines(item[1], depth + 1), f"{indent}    return x"]
            yield f"{indent}x = {item[0].format(f'body{depth}')}"


@st.composite
def planted(draw):
    """A program's source, a fault that it triggers, and the operations that the fault needs."""
    marks = draw(st.lists(st.sampled_from(list(MARKS)), min_size=1, max_size=3, unique=True))
    nests = draw(st.lists(st.sampled_from(list(NESTS)), max_size=3))
    shape = draw(shapes)

    def among_others(*items):
        return draw(st.permutations([*items, *draw(bodies)]))

    body = among_others(f"jnp.{marks[0]}(x)")
    for nest in reversed(nests):
        body = among_others((nest, body))
    body = [*body, *(f"jnp.{mark}(x)" for mark in marks[1:])]
    fault = {
        "ops": [MARKS[mark] for mark in marks],
        "around": [NESTS[nest] for nest in nests if NESTS[nest]],
        "size": draw(st.integers(1, shape[0] * shape[1])),
        "how": draw(st.sampled_from(["reject", "crash"])),
    }
    return source(body, shape) + "jax.jit(model)(*arguments)\n", fault, marks


# Each keeps the shape of x, which is one device's part, and has a multiple of four columns.
COLLECTIVES = [
    "lax.psum(x, ('p', 'q'))",
    "jnp.add(*lax.pmax((x, y), 'p'))",
    "lax.all_gather(x, 'q').sum(0)",
    "jnp.tile(lax.psum_scatter(x, 'p', scatter_dimension=1, tiled=True), (1, 2))",
    "lax.all_to_all(x, 'q', 1, 1, tiled=True)",
    "lax.ppermute(x, 'p', [(0, 1), (1, 0)]) + lax.axis_index('q')",
    "jax.pure_callback(lambda *both: both, (x, y), x, y)[1]",
]
SHARDED = """
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec as P

kinds = (AxisType.{kind},) * 2
mesh = Mesh(np.reshape(jax.devices()[:4], (2, 2)), ("p", "q"), axis_types=kinds)
context = jax.set_mesh(mesh)
rows = P(("p", "q"))

def local(x, y):
{body}
    return x

def model(x, y):
    return jnp.tanh(jax.shard_map(local, in_specs=rows, out_specs=rows, check_vma=False)(x * 2, y)) + y

numbers = np.random.RandomState(0).randn(2, 4 * {rows}, 4).astype("f")
arguments = [jax.device_put(part, NamedSharding(mesh, rows)) for part in numbers]
"""
# Each is a statement of a kernel whose references are x, y, out and scratch.
KERNEL_STEPS = [
    "out[...] += x[...] * y[...]",
    "out[0] = x[1] + pl.program_id(0)",
    "out[pl.ds(pl.program_id(0) % 2, 1)] = y[:1]",
    "scratch[...] = jnp.exp(x[...]); out[...] = scratch[...]",
    "pl.when(pl.program_id(0) == 0)(lambda: out.__setitem__(..., y[...]))",
    "out[...] = lax.fori_loop(0, 2, lambda i, total: total + x[i], y[...])",
    "pltpu.store(out, x[...], mask=y[...] > 0)",
]
KERNEL = """
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def kernel(x, y, out, scratch):
    out[...] = jnp.sin(x[...])
{body}

def model(x, y):
    rows = pl.BlockSpec({block}, lambda i: (i, 0))
    scratch = [pltpu.VMEM({block}, x.dtype)]
    options = dict(scratch_shapes=scratch, input_output_aliases={{0: 0}}, interpret=True)
    return pl.pallas_call(kernel, x, grid=({steps},), in_specs=[rows, rows], out_specs=rows, **options)(x, y)

arguments = np.random.RandomState(0).randn(2, {steps} * {block}[0], {block}[1]).astype("f")
"""
# What the strategies seldom or never make, and some pass needs. Each is a body for `source`.
_RARE_BODIES = [
    ["lax.switch(jnp.argmax(y[0]), [jnp.negative, jnp.sin, jnp.abs], x)"],
    [functools.reduce(lambda inner, _: ("jax.jit({0})(x)", [inner]), range(8), "jnp.sin(x)")],
    ["lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x)"],
    ["jnp.concatenate([x, y, jnp.ones((1, 2))]).astype(jnp.float16)"],
    ["lax.dot(x, y.T, precision='highest')"],
    ["lax.scan(lambda c, row: (c + row, c), x[0], y)[1]"],
    ["jax.ffi.ffi_call('fused', x)(x, mode='fast')"],
    ["jax.pure_callback(lambda *both: both, (x, y), x, y)[1] + x"],
    ["(jnp.sin(x), jnp.cos(y), jnp.tile(x, (4, 1)))"],
    ["lax.gather(x[0], jnp.argmax(y[0])[None], lax.GatherDimensionNumbers((), (0,), (0,)), (1,))"],
    ["jnp.sin(lax.select(x > 0, x, y))"],
]
RARITIES = [source(body, (3, 2)) for body in _RARE_BODIES]
RARITIES.append("""
def model(x, index):
    return lax.scatter_add(x, index, x[1], lax.ScatterDimensionNumbers((0,), (0,), (0,)))

arguments = np.ones((3, 2), "f"), np.ones(1, "i")
jax.config.update("jax_enable_x64", True)
""")


@st.composite
def sharded(draw, kind):
    """The source of a program that maps collectives over a mesh whose axes are of this kind."""
    body = draw(st.lists(st.sampled_from(COLLECTIVES), min_size=3, max_size=4, unique=True))
    return SHARDED.format(kind=kind, body="\n".join(_lines(body, 1)), rows=draw(st.integers(1, 3)))


@st.composite
def kernels(draw):
    """The source of a program that calls a Pallas kernel on a grid."""
    body = draw(st.lists(st.sampled_from(KERNEL_STEPS), min_size=2, max_size=3, unique=True))
    lines = "\n".join(f"    {line}" for line in body)
    return KERNEL.format(body=lines, block=draw(shapes), steps=draw(st.integers(2, 3)))


# Each is the body of `model`, and is captured with its transformations kept.
TRANSFORMED = [
    "return jax.grad(lambda x, y, z: (jnp.sin(x) * y).sum(), (0, 1, 2))(x, y, y)",
    "return jnp.cos(jax.vmap(lambda x, y: jax.nn.softmax(x + y, axis=0))(x, y))",
    "return jax.vmap(lambda x: jnp.logaddexp(x, np.float32(2)))(x)",
    "return jnp.cos(jax.jvp(jnp.sin, (x,), (y,))[1])",
    "c = jax.checkpoint(lambda: jnp.sin(1.0))()\n"
    "    return jax.grad(lambda a: jax.vmap(lambda b: a * b)(x).sum())(c)",
    "f = jax.custom_jvp(jnp.sin)\n"
    "    f.defjvp(lambda p, t: (f(*p), t[0] * 2))\n"
    "    return jax.grad(lambda x: jax.grad(lambda x: f(x).sum())(x).sum())(x)",
    "return jax.vjp(lambda x: (jnp.sin(x), jnp.cos(x)), x)[1]((y, y))",
    "f = jax.custom_jvp(lambda x, y: (jnp.sin(x), x * y))\n"
    "    f.defjvp(lambda p, t: (f(*p), (t[0] * p[0], t[1] * 2)))\n"
    "    return jax.jvp(jax.checkpoint(f), (x, y), (y, x))[1]",
    "f = jax.custom_vjp(jnp.sin)\n"
    "    f.defvjp(lambda x: (f(x), x), lambda x, g: (g * jnp.cos(x),))\n"
    "    return jax.hessian(lambda x: f(x).sum())(x)",
    "f = jax.custom_jvp(lambda x: sum(x * i for i in range(20)))\n"
    "    f.defjvp(lambda p, t: (p[0], t[0]))\n"
    "    return jax.jvp(f, (x,), (y,))[1]",
    "return jax.grad(lambda a: lax.optimization_barrier((y[0, 0], a))[0])(x)",
    "return lax.reduce(x, -np.inf, lambda a, b: jnp.maximum(a, b) + 1, (0,))",
]
