"""A computation as frozen, plain data, and edits on it."""

from jaxshrink.jaxpr.program.context import DEVICE_COUNT_FLAG, Assertion, Axis, Budget, Context, Style
from jaxshrink.jaxpr.program.model import (
    Argument,
    Atom,
    Block,
    Const,
    Equation,
    Frame,
    Origin,
    Program,
    Type,
    Var,
)
from jaxshrink.jaxpr.program.params import BlockParam, Built, Dtype, Named, Opaque, Sharding
from jaxshrink.jaxpr.program.values import ONES, ZEROS, Data, Fill, Noise, Ramp, Value
