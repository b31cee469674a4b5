"""The walls that the kernel puts around a run, and what the run tried to do beyond them."""

from jaxshrink.execute.confinement.walls import Means, Walls
from jaxshrink.execute.confinement.witness import Witness
