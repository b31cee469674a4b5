"""The reference evaluation takes some operations from NumPy. They must give what XLA gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxshrink.probe import compat
from jaxshrink.probe.values import in_numpy
from jaxshrink.probe.values.evaluate import Evaluator

FLOATS = np.float32([[0, -0.0, 1 / 3], [np.nan, -np.inf, 3e38]])
INTEGERS = np.int32([[0, -1, 2**31 - 1], [-(2**31), 16_777_217, 300]])


def every_rule(x):
    y = lax.rev(x, (0, 1))
    bits = [x == y, x != y, x < y, x <= y, x > y, x >= y]
    return [
        *(x + y, x - y, x * y, x * x, -x, jax.interpreters.ad.add_jaxvals_p.bind(x, y)),
        *(*bits, bits[0] & bits[3], bits[2] | bits[4], ~bits[1], lax.select(bits[2], x, y)),
        *(x.T, lax.reshape(x, (6,), (1, 0)), x.reshape(3, 2), lax.slice(x, (0, 0), (2, 3), (1, 2))),
        lax.squeeze(lax.broadcast_in_dim(x, (2, 1, 4, 3), (0, 3)), (1,)),
        *(lax.concatenate([x, y], 1), bits[2].astype(np.float32)),
        *(x.astype(dtype) for dtype in (np.float32, np.uint8, np.int32, bool)),
    ]


@pytest.mark.parametrize("x", [FLOATS, INTEGERS])
def test_each_rule_gives_the_bits_that_xla_gives(x):
    used = set()

    class Both(Evaluator):
        def apply(self, equation, operands):
            (expected,) = map(np.asarray, compat.bind(equation, operands))
            if (got := in_numpy.result_of(equation, operands, equation.params)) is not None:
                used.add(equation.primitive.name)
                np.testing.assert_array_equal(got, expected, strict=True)
                assert (np.signbit(got) == np.signbit(expected))[got == 0].all()
            return [expected]

    Both(60).evaluate(jax.make_jaxpr(every_rule)(x), [x])
    assert used == set(in_numpy.RULES)


def test_a_product_that_underflows_is_zero_as_on_the_device():
    x = np.float32(1e-20)
    assert Evaluator(60).evaluate(jax.make_jaxpr(jnp.multiply)(x, x), [x, x]) == [jnp.multiply(x, x)]
