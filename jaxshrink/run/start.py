"""Set a run up: the program, its interpreter, the workers and the output folder."""

import contextlib
import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from jaxshrink.emit import JaxApi
from jaxshrink.environments import Header, choose_interpreter, has_all, read_header
from jaxshrink.errors import UsageError
from jaxshrink.inputs import Script, load
from jaxshrink.observe import Observer, Target
from jaxshrink.oracle import Machine, Runner
from jaxshrink.processes import scratch_folder
from jaxshrink.report import Environment, OutputFolder, Result, Size, count_tokens
from jaxshrink.run.clock import Clock
from jaxshrink.run.options import Options
from jaxshrink.run.progress import Progress
from jaxshrink.run.run import Run

OLDEST_JAX = (0, 4, 25)
PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")
MEMORY_SHARE = 0.8  # of the machine's, for one program, unless --memory says otherwise
RECURSION = 20_000  # the deepest program takes some twenty frames a level to print


@contextlib.contextmanager
def started(options: Options, clock: Clock, progress: Progress) -> Iterator[Run]:
    script = None if options.module else load(Path(options.script))
    if script and script.path.resolve().parent == options.out.resolve():
        raise UsageError(f"{script.path} is in the output folder. Choose another folder with --out.")
    with contextlib.ExitStack() as stack:
        stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(max(RECURSION, sys.getrecursionlimit()))
        folder = stack.enter_context(OutputFolder(options.out))
        scratch = stack.enter_context(scratch_folder())
        machine, why = _machine(options, script, progress)
        runner = stack.enter_context(Runner(machine, scratch, options.workers, clock.tick))
        runner.warm_up(1)
        reference = None
        if options.reference:
            other = _reference(options.reference, machine)
            reference = stack.enter_context(Runner(other, scratch / "reference", 1, clock.tick))
        progress.say(f"Using {machine.python} ({why}).")
        observer = Observer(runner, _target(options, script, scratch), options.hang_after)
        text = script.text if script else options.script
        result = Result(
            "running",
            "",
            Environment(str(machine.python), "", "", {}),
            options.out,
            before=Size(tokens=count_tokens(text)),
            input_digest=hashlib.sha256(repr((text, options.args)).encode()).hexdigest(),
        )
        yield Run(options, script, runner, reference, observer, folder, clock, progress, result)


def describe_jax(run: Run) -> None:
    """Wait for the first worker, which has been importing JAX meanwhile, to tell what it is."""
    if run.result.environment.packages:
        return
    described = run.runner.describe()
    version = tuple(map(int, re.findall(r"\d+", described["jax"])[:3]))
    if version < OLDEST_JAX:
        oldest = ".".join(map(str, OLDEST_JAX))
        raise UsageError(
            f"{run.runner.machine.python} has jax {described['jax']}. jaxshrink needs {oldest} or later."
        )
    run.release = JaxApi.described(version, described["names"])
    known = {name: described[name] for name in ("python", "system", "packages")}
    run.record(environment=replace(run.result.environment, **known))


def _machine(options: Options, script: Script | None, progress: Progress) -> tuple[Machine, str]:
    header, wanted = read_header(script.text) if script else None, script.requirements if script else ()
    building = "Building the environment that the script asks for."
    interpreter = choose_interpreter(options.python, header, on_build=lambda: progress.say(building))
    if wanted and not (options.python or header or has_all(interpreter.path, wanted)):
        header = Header(None, ("jax", *wanted))
        built = choose_interpreter(None, header, on_build=lambda: progress.say(building))
        interpreter = replace(built, why="built from its pip install lines")
    memory = options.memory * 1e9 if options.memory else MEMORY_SHARE * psutil.virtual_memory().total
    return Machine(interpreter.path, memory=memory), interpreter.why


def _reference(name: str, machine: Machine) -> Machine:
    if name in PLATFORMS:
        return replace(machine, environment={**machine.environment, "JAX_PLATFORMS": name})
    return replace(machine, python=choose_interpreter(name, None).path)


def _target(options: Options, script: Script | None, scratch: Path) -> Target:
    if script is None:
        return Target(options.script, options.args, True, Path.cwd(), Path.cwd())
    home = script.path.resolve().parent
    if not script.converted:
        return Target(options.script, options.args, False, home, Path.cwd())
    plain = scratch / f"{script.path.stem}.py"
    plain.write_text(script.text, encoding="utf-8")
    return Target(str(plain), options.args, False, home, home)  # a notebook runs in its own folder
