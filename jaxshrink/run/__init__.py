"""The best repro so far: offering, confirming and saving it."""

from jaxshrink.run.checkpoints import Checkpoints
from jaxshrink.run.outputs import Outputs
from jaxshrink.run.repro import Confirmed, Repro

__all__ = ["Checkpoints", "Confirmed", "Outputs", "Repro"]
