"""Shared by the sweeps: a group of small functions becomes one computation.

Arguments name the groups to run (all, if there is none). With --apart each function is a computation.
"""
import sys
import warnings

import jax
import numpy as np

warnings.simplefilter("ignore")
rng = np.random.RandomState(0)
v = rng.uniform(0.1, 0.9, 4).astype(np.float32)
m = rng.uniform(0.1, 0.9, (4, 4)).astype(np.float32)
t = rng.uniform(0.1, 0.9, (2, 4, 4, 2)).astype(np.float32)
i = np.array([2, 0, 3, 1], np.int32)


class Inputs:
    def __init__(self, *arrays):
        self.v, self.m, self.t, self.i = arrays

    b = property(lambda a: a.v > 0.5)
    u = property(lambda a: a.i.astype(np.uint32))
    c = property(lambda a: jax.lax.complex(a.m, a.m.T))
    spd = property(lambda a: a.m @ a.m.T + np.eye(4, dtype=np.float32))
    key = property(lambda a: jax.random.key(a.i[0]))


def wanted(name):
    names = [word for word in sys.argv[1:] if word != "--apart"]
    return not names or name in names


def attempt(name, action):
    """A release may lack a function, a keyword, or its implementation on a CPU."""
    try:
        return jax.block_until_ready(action()), True
    except Exception as error:
        print(f"left out on jax {jax.__version__}: {name}: {type(error).__name__}: {str(error)[:90]!r}")
        return None, False


def group(name, *functions):
    def label(f):
        return f"{name}_line_{f.__code__.co_firstlineno}"

    def run(title, functions):
        def whole(*arrays):
            return [f(Inputs(*arrays)) for f in functions]

        whole.__name__ = title
        return attempt(title, lambda: jax.jit(whole)(v, m, t, i))[1]

    def traces(f):
        return attempt(label(f), lambda: jax.eval_shape(lambda *arrays: f(Inputs(*arrays)), v, m, t, i))[1]

    if wanted(name):
        functions = list(filter(traces, functions))
        if functions and ("--apart" in sys.argv or not run(name, functions)):
            for f in functions:
                run(label(f), [f])


def alone(function):
    """For what is about the outermost call: shardings, donation, lowering ahead of time."""
    if wanted(function.__name__):
        attempt(function.__name__, function)


def each(module, names, call):
    return [lambda a, name=name: call(getattr(module, name), a) for name in names.split()]


def grad(f):
    return jax.grad(lambda x: f(x).sum())
