# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""A small symbolic expression graph with a JAX backend, used for a hierarchical regression."""
import jax
import jax.numpy as jnp
import numpy as np


class Node:
    def __init__(self, op, *inputs, **attrs):
        self.op, self.attrs = op, attrs
        self.inputs = [i if isinstance(i, Node) else Node("constant", value=np.asarray(i)) for i in inputs]

    def __add__(self, other):
        return Node("add", self, other)

    def __sub__(self, other):
        return Node("sub", self, other)

    def __mul__(self, other):
        return Node("mul", self, other)

    def __truediv__(self, other):
        return Node("div", self, other)

    def __getitem__(self, index):
        return Node("subtensor", self, index=index)

    def sum(self, axis=None):
        return Node("sum", self, axis=axis)


LOWERINGS = {
    "constant": lambda value: lambda: value,
    "add": lambda: jnp.add,
    "sub": lambda: jnp.subtract,
    "mul": lambda: jnp.multiply,
    "div": lambda: jnp.divide,
    "floordiv": lambda: jnp.floor_divide,
    "exp": lambda: jnp.exp,
    "log": lambda: jnp.log,
    "softplus": lambda: jax.nn.softplus,
    "take": lambda: lambda x, i: jnp.take(x, i, axis=0),
    "subtensor": lambda index: lambda x: x[index],
    "sum": lambda axis: lambda x: jnp.sum(x, axis=axis),
    "shape": lambda: lambda x: jnp.array(jnp.shape(x)),
    "make_vector": lambda: lambda *items: jnp.stack(items),
    "reshape": lambda: lambda x, shape: jnp.reshape(x, tuple(shape)),
}


def toposort(output):
    order, seen = [], set()

    def visit(node):
        if id(node) not in seen:
            seen.add(id(node))
            for parent in node.inputs:
                visit(parent)
            order.append(node)

    visit(output)
    return order


def link(inputs, output):
    plan = [(n, LOWERINGS[n.op](**n.attrs)) for n in toposort(output) if n.op != "input"]

    def run(*args):
        storage = {id(n): a for n, a in zip(inputs, args)}
        for node, fn in plan:
            storage[id(node)] = fn(*[storage[id(i)] for i in node.inputs])
        return storage[id(output)]

    return run


def normal_logp(x, mu, sigma):
    z = (x - mu) / sigma
    return (z * z * -0.5 - Node("log", sigma) - 0.918938).sum()


def build_model(n_features, group, design, response):
    flat = Node("input")
    mu = flat[:n_features]
    tau = Node("exp", flat[n_features:2 * n_features])
    noise = Node("softplus", flat[2 * n_features]) + 0.01
    logp = normal_logp(mu, 0.0, 5.0) + normal_logp(Node("log", tau), 0.0, 1.0) + normal_logp(noise, 0.0, 2.0)
    tail = flat[2 * n_features + 1:]
    n_groups = Node("floordiv", Node("shape", tail)[0], n_features)
    offsets = Node("reshape", tail, Node("make_vector", n_groups, n_features))
    logp = logp + normal_logp(offsets, 0.0, 1.0)
    slopes = Node("take", offsets * tau + mu, group)
    return flat, logp + normal_logp((slopes * design).sum(axis=1), response, noise)


def main():
    rng = np.random.default_rng(9)
    n_features, n_groups, n_rows = 3, 8, 120
    design = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    group = rng.integers(0, n_groups, n_rows)
    response = (design @ np.array([1.0, -0.5, 0.2]) + 0.3 * rng.normal(size=n_rows)).astype(np.float32)
    flat, logp = build_model(n_features, group, design, response)
    density = link([flat], logp)

    point = jnp.zeros(2 * n_features + 1 + n_groups * n_features)
    print("initial logp", float(density(point)))
    step = jax.jit(jax.value_and_grad(density))
    for _ in range(50):
        value, grad = step(point)
        point = point + 1e-3 * grad
    print("final logp", float(value))


if __name__ == "__main__":
    main()
