"""Hypothesis strategies for JAX programs with nested control flow, as source text."""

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
