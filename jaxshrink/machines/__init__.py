"""Where candidates run. A new kind of machine is a subclass of `Machine`, and a row in `session/start.py`."""

from jaxshrink.machines.command import CHECK, CommandMachine
from jaxshrink.machines.host import DEVICE_HELD, Host, Step, device_is_held, read_step
from jaxshrink.machines.machine import Isolation, Machine
from jaxshrink.machines.source import Outcome, Source

__all__ = [
    "CHECK", "DEVICE_HELD", "CommandMachine", "Host", "Isolation", "Machine", "Outcome", "Source", "Step",
    "device_is_held", "read_step",
]  # fmt: skip
