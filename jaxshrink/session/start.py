"""Set a session up: the interpreter, the machine and a scratch folder."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from jaxshrink.environments import Header, Interpreter, choose_interpreter, has_all, read_header
from jaxshrink.environments.packages import with_the_same_device
from jaxshrink.errors import UsageError
from jaxshrink.inputs import Script
from jaxshrink.machines import (
    CommandMachine,
    DeviceMachine,
    Host,
    Machine,
    Target,
    TargetMachine,
    find_target,
    without_device_packages,
)
from jaxshrink.probe.protocol import LOG_VARIABLE
from jaxshrink.processes import scratch_folder
from jaxshrink.session.clock import Clock
from jaxshrink.session.compiler import compiler_path
from jaxshrink.session.log import Log
from jaxshrink.session.options import Options
from jaxshrink.session.session import Session

# The option that asks for a machine, and what makes it, which gets the option's value first.
MACHINES: dict[str, Any] = {
    "check": CommandMachine,
    "target": lambda name, *rest: TargetMachine(find_target(name), *rest),
}
PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")
MEMORY_SHARE = 0.8  # of the machine's, for one program, unless --memory says otherwise
RECURSION = 20_000  # the deepest program takes some twenty frames a level to print


@contextlib.contextmanager
def deeply() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(RECURSION, limit))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@contextlib.contextmanager
def started(
    options: Options,
    script: Script | None,
    clock: Clock,
    log: Log,
    interpreter: Interpreter | None = None,
    usual: Callable[..., Machine] = DeviceMachine,
) -> Iterator[Session]:
    """`usual` makes the machine if no option asks for another."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(deeply())
        target = _target(options)
        variables = dict(os.environ)
        if options.verbose:
            scratch = Path(tempfile.mkdtemp(prefix="jaxshrink-")).resolve()
            variables[LOG_VARIABLE] = str(scratch / "probe.log")
            log.say(
                f"Keeping {scratch}. Faults that the probe survives go to probe.log there.", shareable=True
            )
        else:
            scratch = stack.enter_context(scratch_folder())
        memory = options.memory * 1e9 if options.memory else MEMORY_SHARE * psutil.virtual_memory().total
        interpreter = interpreter or _interpreter(options, script, log)
        log.say(f"Using {interpreter.path} ({interpreter.why}).", shareable=True)
        host = Host(interpreter.path, variables, memory)
        if target:
            host = _with_compiler(target, host, log)
        asked = (partial(kind, value) for name, kind in MACHINES.items() if (value := getattr(options, name)))
        machine = stack.enter_context(next(asked, usual)(host, scratch, options.workers, clock.tick))
        machine.warm_up(1)
        reference = None
        if options.reference:
            other = _reference(options.reference, host)
            reference = stack.enter_context(Machine(other, scratch / "reference", 1, clock.tick))
            if options.reference != "cpu":
                machine.share_device_with(reference)
        yield Session(options, clock, log, machine, reference)


def _target(options: Options) -> Target | None:
    if options.target is None:
        return None
    for name in ("check", "compare", "nan"):
        if getattr(options, name):
            raise UsageError(f"--target only compiles for the device, so it cannot be used with --{name}.")
    return find_target(options.target)


def _with_compiler(target: Target, host: Host, log: Log) -> Host:
    folders = compiler_path(target, host.python, partial(log.say, shareable=True))
    path = os.pathsep.join(filter(None, [host.environment.get("PYTHONPATH"), *folders]))
    return replace(host, environment={**host.environment, "PYTHONPATH": path}) if folders else host


def _interpreter(options: Options, script: Script | None, log: Log) -> Interpreter:
    header, wanted = read_header(script.text) if script else None, script.requirements if script else ()
    if options.target:
        header = header and replace(header, requirements=without_device_packages(header.requirements))
        wanted = without_device_packages(wanted)
    building = partial(log.say, "Building the environment that the script asks for.", shareable=True)
    interpreter = choose_interpreter(options.python, header, on_build=building)
    if wanted and not (options.python or header or has_all(interpreter.path, wanted)):
        header = (
            Header(None, ("jax", *wanted))
            if options.target
            else with_the_same_device(interpreter.path, wanted)
        )
        built = choose_interpreter(None, header, on_build=building)
        interpreter = replace(built, why="built from its pip install lines")
    return interpreter


def _reference(name: str, host: Host) -> Host:
    if name in PLATFORMS:
        return replace(host, environment={**host.environment, "JAX_PLATFORMS": name})
    return replace(host, python=choose_interpreter(name, None).path)
