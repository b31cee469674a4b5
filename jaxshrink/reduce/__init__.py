"""The best repro so far: offering, confirming and saving it."""

from jaxshrink.reduce.checkpoints import Checkpoints
from jaxshrink.reduce.outputs import Outputs
from jaxshrink.reduce.repro import Confirmed, Repro
