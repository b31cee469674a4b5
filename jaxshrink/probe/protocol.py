"""The messages between the driver and the probe. Both import this file; each message is a line of JSON."""

from __future__ import annotations

import contextlib
import json
import os
import traceback
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

LOG_VARIABLE = "JAXSHRINK_LOG"  # names the file for faults that the probe survives
SETTINGS = ("XLA_", "TF_", "LIBTPU_", "TPU_", "NCCL_", "CUDA_", "NVIDIA_", "HIP_", "JAX_")  # begin so
_MESSAGES: dict[str, type[Message]] = {}


@dataclass(frozen=True)
class Message:
    def __init_subclass__(cls) -> None:
        _MESSAGES[cls.__name__] = cls

    def line(self) -> bytes:
        return json.dumps({"message_type": type(self).__name__, **asdict(self)}).encode() + b"\n"


def parse(line: str | bytes) -> Any:
    fields = json.loads(line)
    return _MESSAGES[fields.pop("message_type")](**fields)


def log_fault(doing: str) -> None:
    """Call this in an `except` that goes on. With --verbose, the traceback is kept."""
    if path := os.environ.get(LOG_VARIABLE):
        with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as file:
            print(f"While {doing}:\n{traceback.format_exc()}", file=file)


# Recording a program: how the driver starts it, and then the events of its journal.


@dataclass(frozen=True)
class Observe(Message):
    folder: str
    script: str = ""
    module: bool = False
    home: str = ""  # the first entry of sys.path
    args: list[str] = field(default_factory=list)
    machine: dict[str, str] = field(default_factory=dict)  # the settings that a repro need not make itself
    unhindered: bool = False  # the program runs for its own sake, and this once
    every_call: bool = False  # wait for each call, whatever that costs
    runs_ahead: bool = False  # of its calls once one has called back, since waiting could hide a deadlock
    audit: bool = False  # check each call's results
    nan: bool = False  # look for NaNs in each call's results
    real: bool = False  # this is the user's own run, which must end as it would without us
    start: str = ""  # the folder in which the real run started, if this one starts in another
    patches: dict[str, str] = field(default_factory=dict)  # texts that are run in the place of these files
    wanted: list[Any] = field(default_factory=list)  # [computation or None, call]: save these arguments
    transformed_values: bool = False  # save the functions under `grad` and `vmap`, with their arguments
    mend: str = ""  # "NaNs", or a name in record/mends.py: run as if that suspect were mended
    nan_call: list[Any] | None = None  # a function of JAX's and a line: save its call that makes a NaN
    by_numpy: list[str] | None = None  # these functions of JAX's, or else all, give what NumPy's do
    members: bool = False  # when a call fails, run each member of the latest `vmap` on its own
    trail: str = ""  # follow arrays through the source instead of watching JAX; the goal of a `Tracker`
    costs: bool = False  # note what each computation costs


@dataclass(frozen=True)
class BackendStarted(Message):
    platform: str
    device: str


@dataclass(frozen=True)
class CompilerOptions(Message):
    computation: int
    options: list[Any]


@dataclass(frozen=True)
class ArgumentsSaved(Message):
    computation: int
    values: list[Any]


@dataclass(frozen=True)
class CallSaved(Message):
    """The arguments of a call that failed, or may crash. One that could not be saved is None."""

    computation: int
    call: int
    values: list[Any]


@dataclass(frozen=True)
class Raised(Message):
    error: str
    message: str
    origin: str  # "module:function"
    rule: str  # the rule of a transformation that was under way, if any


@dataclass(frozen=True)
class StepFailed(Raised):
    phase: str
    computation: int = 0
    call: int = 0
    statement: str = ""


@dataclass(frozen=True)
class ProgramFailed(Raised):
    caused_by: list[int]  # positions among the journal's StepFailed events
    classes: list[str]  # of the exception and those that led to it, each with its base classes
    had_children: bool
    in_thread: bool
    time: float = 0.0
    place: list[Any] | None = None  # the origin of the line that it came from
    stack: list[Any] = field(default_factory=list)  # the user's frames: file, line, function, what it called
    statement: str = ""


@dataclass(frozen=True)
class Compiled(Message):
    function: str
    origin: list[Any]  # of the call
    seconds: float  # for lowering and compiling
    in_a_callback: bool = False  # while another computation ran


@dataclass(frozen=True)
class Trail(Message):
    """Evaluated expressions, each with its "span", "operands", "results" and the shapes it gave "before"."""

    ends: list[Any]  # the one that failed, or the calls that compiled
    steps: dict[str, Any]  # that made their operands, and so on, by number
    stored: list[Any] | None  # the span at which the refused tracer was put into an object or a global


@dataclass(frozen=True)
class Computed(Message):
    """What an expression gave when it was first evaluated."""

    span: list[Any]
    digest: int


@dataclass(frozen=True)
class WrongResult(Message):
    computation: int
    disagreement: dict[str, Any]


@dataclass(frozen=True)
class NanMade(Message):
    computation: int  # the one operation, saved as a computation of its own
    origin: list[Any]
    histories: list[Any]
    element: list[int]
    call: int = 0  # of the computation that holds the operation, counted from 1
    function: str = ""  # that computation's name
    arguments: list[str] = field(default_factory=list)  # their names, such as "batch['x']", if JAX knows
    # The operands' elements that gave the NaN, each with the keys "operand", "value", and the "argument"
    # (a position, or None) and its "element" that it is, if it was only moved on its way from there.
    culprits: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class NanUnexplained(Message):
    """A call returned a NaN, and no operation was found that made it."""

    function: str
    call: int
    why: str


@dataclass(frozen=True)
class NanMasked(Message):
    computation: int


@dataclass(frozen=True)
class TransformationSaved(Message):
    """A transformation and the function under it, saved as computations. Each is another way to write it."""

    computations: list[int]
    why: str  # "raised", "check_grads", "nan", "first call"; for a function, "nan in a call", "unlike NumPy"
    error: str = ""  # the class of what it raised


@dataclass(frozen=True)
class MembersFailed(Message):
    origin: list[Any]  # of the `vmap`
    tried: int
    failing: list[Any]  # the index of each, with the text of its small arguments by their names


@dataclass(frozen=True)
class Cost(Message):
    computation: int
    function: str
    call: int
    measure: str  # "run" or "compile", in seconds, or "memory", in bytes of temporaries
    amount: float
    peak: int  # the most bytes that the process has held so far


@dataclass(frozen=True)
class NotAudited(Message):
    why: str


@dataclass(frozen=True)
class RanAhead(Message):
    """A call was not waited for, so what failed in it may have shown in a later one, or the reverse."""


@dataclass(frozen=True)
class JoinedOtherHosts(Message):
    pass


@dataclass(frozen=True)
class ChildStarted(Message):
    is_worker: bool  # of a pool, so it runs its parent's code
    argv: list[str]
    module: str | None  # that `python -m` runs
    cwd: str


MOST_FILES = 10_000


@dataclass(frozen=True)
class FileUsed(Message):
    path: str  # like all paths in a journal, relative to the folder in which the program started
    reads: bool
    changes: bool


@dataclass(frozen=True)
class ModuleRun(Message):
    name: str
    path: str
    package: str | None


@dataclass(frozen=True)
class InputEnded(Message):
    """The program read its standard input to the end."""


@dataclass(frozen=True)
class PytestItem(Message):
    script: str | None  # calls the test without pytest
    why_not: str = "no test ran"
    path: str | None = None  # of a test module that failed when it was imported


# Checking candidates: how the driver starts a worker, what it asks, and what comes back.

Unoptimized = Literal["nothing", "small operations", "all"]  # of what is compiled for the CPU


@dataclass(frozen=True)
class Serve(Message):
    requests: int  # a pipe
    replies: int
    marker: str
    fork: bool


@dataclass(frozen=True)
class Request(Message):
    job: str  # "run", "follow", "describe", "retire", or one of check/jobs.py
    path: str = ""
    last_phase: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    seeks_a_hang: bool = False
    unoptimized: Unoptimized = "nothing"


@dataclass(frozen=True)
class Accepted(Message):
    process: int


@dataclass(frozen=True)
class Answered(Message):
    value: Any = None
    raised: dict[str, Any] | None = None  # the fields of a StepFailed
    left_state: bool = False  # that the next candidate must not meet


@dataclass(frozen=True)
class WorkerEnded(Message):
    status: int
