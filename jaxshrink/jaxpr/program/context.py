"""What surrounds a computation: flags, devices, and how the repro is written and ends."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxshrink.jaxpr.program.values import Value

DEVICE_COUNT_FLAG = "--xla_force_host_platform_device_count"


@dataclass(frozen=True)
class Axis:
    size: int
    explicit: bool = False


@dataclass(frozen=True)
class Context:
    config: tuple[tuple[str, Any], ...] = ()
    flags: tuple[tuple[str, str], ...] = ()  # environment variables; XLA_FLAGS once for each of its flags
    compiler_options: tuple[tuple[str, Any], ...] = ()
    axes: Mapping[str, Axis] = field(default_factory=dict)  # of all meshes, by name
    lower_for: tuple[str, ...] = ()  # the platforms of an ahead-of-time lowering
    exported: bool = False
    target: tuple[tuple[str, Any], ...] = ()  # the fields of the `AbstractDevice` that it is lowered for

    @property
    def x64(self) -> bool:
        return bool(dict(self.config).get("jax_enable_x64"))

    @property
    def forces_devices(self) -> bool:
        """Whether the devices are CPU threads, as many as the program needs."""
        return ("XLA_FLAGS", DEVICE_COUNT_FLAG) in self.flags


class Style(enum.Flag):
    """Ways to write one program. Each may change what JAX does, so each is checked like any edit."""

    PLAIN = 0
    EAGER = enum.auto()  # no jit
    FOLD = enum.auto()  # no name for what is used once
    SCALARS = enum.auto()  # 1.0 for np.float32(1)
    JNP = enum.auto()  # arguments from jax.numpy, which needs no dtype but compiles
    OPERATORS = enum.auto()  # x + y, x.T, x[1:]
    INDEXING = enum.auto()  # x.at[0].set(0), which traces to more than its equation
    ALL_RESULTS = enum.auto()  # return all results of the last equation
    NO_DTYPES = enum.auto()  # np.zeros(2) for np.zeros(2, np.float32), which JAX converts


@dataclass(frozen=True)
class Budget:
    """How a repro shows a cost."""

    measure: str  # "run", "compile" or "memory"
    limit: float  # in seconds or bytes
    complaint: str
    remark: str  # a comment with the figures that were measured
    calls: int  # that are timed together
    clock: str  # a function of the module `time`


@dataclass(frozen=True)
class Assertion:
    """How a repro shows a wrong result."""

    output: int
    element: tuple[int, ...] | None
    rtol: float
    atol: float
    expected: Value | None = None  # from a reference; None compares with the function without jit
