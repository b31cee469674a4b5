"""Reports that show a wrong value without asserting it. They are model-written, and run on real JAX."""

import pytest

from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.reports import Report, find_programs, read_claims
from jaxshrink.triage.reports.assertions import with_assertions

# Its value depends on whether it is traced, as a miscompiled function's does.
TRACED = "def f(x):\n    return x + isinstance(x, jax.core.Tracer)\n"


def verdict(title, code, prose=""):
    report = Report("r", title, "", (f"```python\n{code}\n```\n{prose}",))
    asserting = with_assertions(find_programs(report)[0].readings[0], read_claims(report, KNOWN))
    if asserting is None:
        return "nothing to assert"
    try:
        exec(asserting.code, {})
    except AssertionError:
        return asserting.kind
    return "holds"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        # JAX has no 64-bit integers by default.
        ("print(np.multiply(2**20, 2**20))\nprint(jnp.multiply(2**20, 2**20))", "wrong-result"),
        (
            "a = jnp.square(jnp.array([2**20]))\nb = np.square(np.array([2**20]))\nprint(f'{a} {b}')",
            "wrong-result",
        ),
        ("x = np.arange(4.0)\nprint(jnp.sin(x * np.pi))\nprint(np.sin(x * np.pi) + 1)", "nothing to assert"),
        ("x = np.linspace(0, np.pi, 5)\nprint('jax', jnp.sin(x))\nprint('numpy', np.sin(x))", "holds"),
        ("x = np.linspace(0, 1, 5)\nprint(abs(jnp.exp(x) - np.exp(x)).max())", "holds"),
        ("x = np.ones(2)\nprint(jnp.sum(x))\nx[0] = 5\nprint(np.sum(x))", "nothing to assert"),
        ("print(jnp.sum(np.random.rand(3)))\nprint(np.sum(np.random.rand(3)))", "nothing to assert"),
        (f"{TRACED}g = jax.jit(f)\nprint(f(1.0))\nprint(g(1.0))", "wrong-result"),
        (
            f"{TRACED}def main():\n    print(np.allclose(f(1.0), jax.vmap(f)(np.ones(1))))\nmain()",
            "wrong-result",
        ),
        (f"{TRACED}print(f(1.0), jax.checkpoint(f)(1.0))", "wrong-result"),
        ("a = np.square(2**20)\nb = jnp.square(2**20)\nfor v in (a, b):\n    print(v)", "wrong-result"),
        ("a = np.arange(3)\nb = jnp.arange(3)\nprint(a + b)", "nothing to assert"),
        ("print(jnp.round(0.5))  # expected 1, got 0", "wrong-result"),
        ("print(jnp.arange(2) / 3)  # should be [0. 0.33]", "holds"),
        ("print(jnp.ones(2))  # expected 2 elements", "nothing to assert"),
    ],
)
def test_a_shown_value_is_compared_with_what_the_report_sets_beside_it(code, expected):
    assert verdict("Wrong result", code) == expected


def test_the_expected_value_may_be_in_the_prose():
    assert verdict("Rounding", "jnp.round(0.5)", "This should be 1, but it is 0.") == "wrong-result"


@pytest.mark.parametrize(
    ("title", "code", "expected"),
    [
        ("The slope is NaN", "jax.grad(jnp.linalg.norm)(0.0)", "nan"),
        ("The slope is NaN", "slope = jax.grad(jnp.linalg.norm)(0.0)", "nan"),
        ("The slope is NaN", "print('NaN?', jnp.isnan(jnp.log(-1.0)).any())", "nan"),
        ("The slope is NaN", "print('nan expected:', jax.grad(jnp.sin)(0.0))", "holds"),
        ("A NaN is lost", "print(jnp.max(jnp.array([jnp.nan, 1])))", "nothing to assert"),
        ("log is slow", "print(jnp.log(-1.0))", "nothing to assert"),
    ],
)
def test_a_nan_counts_only_where_it_is_the_complaint(title, code, expected):
    assert verdict(title, code) == expected
