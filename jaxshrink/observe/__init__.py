"""The user's program in, its failure and the guilty computation out."""

from jaxshrink.observe.observation import Nan, Observation
from jaxshrink.observe.observer import Observer, Target

__all__ = ["Nan", "Observation", "Observer", "Target"]
