"""The user's program, and how to run it under the probe."""

import contextlib
import hashlib
import linecache
import math
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxshrink.errors import Stop, UsageError
from jaxshrink.execute import processes
from jaxshrink.execute.machines import Step, read_step
from jaxshrink.execute.processes import Child, Free
from jaxshrink.execute.session import Options, Session
from jaxshrink.probe.protocol import SETTINGS, ChildStarted, FileUsed, Observe
from jaxshrink.recording.blame import at_fault
from jaxshrink.recording.inputs import Script, load
from jaxshrink.recording.recording import Recording
from jaxshrink.recording.workplace import Workplace

LONG_STEP_SECONDS, NEWS_SECONDS = 15, 5
CLEANING_SECONDS = 20
IMPORT_SECONDS = 0.8  # for so long, the first worker has the spare core


def read_script(options: Options) -> Script | None:
    """None with -m."""
    script = None if options.module else load(Path(options.script))
    if script and script.path.resolve().parent == options.out.resolve():
        raise UsageError(f"{script.path} is in the output folder. Choose another folder with --out.")
    return script


@dataclass(frozen=True)
class Subject:
    """What `python NAME ARGS` would run in the folder `cwd`; without a `script`, `python -m NAME ARGS`."""

    name: str
    args: tuple[str, ...]
    script: Script | None
    home: Path  # the first entry of sys.path
    cwd: Path
    has_run: bool = False  # elsewhere, so that even its first run here is confined
    ours: bool = False  # a repro that jaxshrink printed from a jaxpr

    @classmethod
    def of(cls, session: Session, script: Script | None) -> "Subject":
        name, args = session.options.script, session.options.args
        if script is None:
            return cls(name, args, None, Path.cwd(), Path.cwd())
        home = script.path.resolve().parent
        if not script.converted:
            return cls(name, args, script, home, Path.cwd())
        plain = session.scratch / f"{script.path.stem}.py"
        plain.write_text(script.text, encoding="utf-8")
        return cls(str(plain), args, script, home, home)  # a notebook runs in its own folder

    @property
    def text(self) -> str:
        return self.script.text if self.script else self.name

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.text, self.args)).encode()).hexdigest()

    def path(self, recorded: str) -> Path:
        """Where a file is that a recording names."""
        return Path(os.path.normpath(self.cwd / recorded))

    def cell(self, recorded: str, number: int) -> tuple[int, int] | None:
        """The cell of a notebook that a line is in, and its number there."""
        if named := re.fullmatch(r"cell (\d{1,9})", recorded):
            return int(named[1]), number
        is_the_script = self.script and self.path(recorded) == self.path(self.name)
        places = self.script.cells if self.script and is_the_script else ()
        return places[number - 1] if 0 < number <= len(places) else None

    def line(self, recorded: str, number: int) -> str | None:
        """The text of a line that a recording names, if its file is there."""
        return linecache.getline(str(self.path(recorded)), number).strip() or None

    def of_the_process(self, recording: Recording) -> "Subject":
        """A child that runs a script or a module of its own is a program of its own."""
        child = recording.last(ChildStarted)
        if child is None or child.is_worker:
            return self
        (name, *args), cwd = child.argv, Path(child.cwd)
        if child.module:
            return Subject(child.module.removesuffix(".__main__"), tuple(args), None, cwd, cwd)
        if not (cwd / name).is_file():
            return self
        return Subject(name, tuple(args), load(cwd / name), (cwd / name).resolve().parent, cwd)

    def command(
        self, session: Session, folder: Path, **watch: Any
    ) -> tuple[list[str | Path], dict[str, str]]:
        """What runs the program under the probe, and its variables. `watch` is for `Observe`."""
        host = session.machine.host
        watch["every_call"] = bool(watch.get("every_call") or watch.get("audit"))
        watch["costs"] = session.options.seeks_a_cost
        machine = {name: value for name, value in host.without_flags.items() if name.startswith(SETTINGS)}
        how = Observe(str(folder), self.name, not self.script, str(self.home), [*self.args], machine, **watch)
        return host.probe("record.observer", how), {**host.environment, "JAX_TRACEBACK_FILTERING": "off"}

    def record(
        self,
        session: Session,
        first: Recording | None = None,
        variables: dict[str, str] | None = None,
        **watch: Any,
    ) -> Recording:
        """Run the program once. After the `first` run it is confined, and gets that run's standard input."""
        machine, hang_after = session.machine, session.options.hang_after
        home = Path(tempfile.mkdtemp(prefix="run-", dir=session.scratch))
        folder, cwd, is_real = home / "recording", self.cwd, first is None and not self.has_run
        walls = Free.THE_REAL_RUN if is_real else machine.host.walls(home, self.ours)
        if first and not machine.host.lets_a_run_write_in(cwd, home):
            cwd = self.workplace(first).furnish(home / "work", with_all_code=True)
        # A later call that fails unseen is found by another run, so there must be the means for one.
        can_run_ahead = hang_after or (machine.host.may_run_users_code and not session.options.seeks_a_cost)
        watch["runs_ahead"] = bool(can_run_ahead) and not any(watch.values())
        watch["every_call"] = watch.get("every_call") or hang_after
        command, env = self.command(session, folder, real=is_real, start=str(self.cwd.resolve()), **watch)
        env |= variables or {}
        due, ready = time.monotonic() + NEWS_SECONDS, time.monotonic() + IMPORT_SECONDS

        def hangs() -> bool:
            nonlocal due, ready
            machine.tick()
            if time.monotonic() > ready:
                ready = math.inf
                session.get_ready()
            markers = [folder / "step", *folder.glob("process-*/step")]
            step = min(filter(None, map(read_step, markers)), key=lambda step: step.started, default=None)
            if time.monotonic() > due:
                due += NEWS_SECONDS
                session.log.show(_news(folder, step, bool(hang_after)))
            return bool(step and hang_after and step.seconds > hang_after)

        session.log.doing("observe")
        machine.release_device()
        started = time.time()
        # A terminal is kept from the program, whose questions the user would not see.
        own_input = subprocess.DEVNULL if os.isatty(0) else 0
        with open(first.input_file if first and first.input_file else os.devnull, "rb") as replayed:
            ending = processes.run(
                command,
                walls,
                cwd=cwd,
                env=env,
                stdin=replayed.fileno() if first else own_input,
                memory=machine.host.memory,
                watch=hangs,
                before_ending=lambda child: _let_it_clean_up(child, session) if is_real else None,
            )
        return replace(at_fault(Recording.read(folder, ending, session.environment)), started=started)

    def workplace(self, first: Recording, modules: Sequence[Path] = ()) -> Workplace:
        return Workplace(self.cwd.resolve(), first.events(FileUsed), first.started, modules)


def _let_it_clean_up(child: Child, session: Session) -> None:
    """The real run gets the user's signal, or Ctrl-C at the time limit. The next signal kills it."""
    clock = session.clock
    child.send(clock.signal or signal.SIGINT)
    with contextlib.suppress(Stop), clock.overtime(math.inf if clock.interrupted else CLEANING_SECONDS):
        while child.status is None:
            session.log.show("waiting for the program to end; Ctrl-C kills it")
            child.pump()
            clock.tick()


class Elsewhere(Subject):
    """The program behind a stored recording. A file here that has one of its names is another file."""

    def line(self, recorded: str, number: int) -> str | None:
        return None


def _news(folder: Path, step: Step | None, expects_a_hang: bool) -> str:
    if step and step.seconds > LONG_STEP_SECONDS and not expects_a_hang:
        advice = "if that is the bug, use --hang-after SECONDS"
        return f"one {step.phase} step has taken {step.seconds:.0f} s; {advice}"
    news = f"the program is running, with {len([*folder.rglob('[0-9]*.json')])} computations so far"
    return f"{news}, one of them at call {step.call:,}" if step and step.call > 1 else news
