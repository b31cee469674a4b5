"""Where candidates run. A new kind of machine is a subclass of `Machine`, and a row in `session/start.py`."""

from jaxshrink.execute.machines.cards import CARDS
from jaxshrink.execute.machines.command import CHECK, CommandMachine
from jaxshrink.execute.machines.device_machine import DeviceMachine
from jaxshrink.execute.machines.host import DEVICE_HELD, NO_MEANS, Host, Step, device_is_held, read_step
from jaxshrink.execute.machines.machine import Isolation, Machine
from jaxshrink.execute.machines.setting import SettingMachine, under, variables
from jaxshrink.execute.machines.source import Outcome, Source
from jaxshrink.execute.machines.target import (
    DOWNLOAD_MEGABYTES,
    NEEDS_THE_DEVICE,
    NOT_CHECKED,
    OLDEST_TARGET_JAX,
    Target,
    find_target,
    without_device_packages,
)
from jaxshrink.execute.machines.target_machine import LAUNCHER, TargetMachine
