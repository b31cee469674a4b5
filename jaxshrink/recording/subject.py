"""The user's program, and how to run it under the probe."""

import hashlib
import linecache
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxshrink import processes
from jaxshrink.errors import UsageError
from jaxshrink.inputs import Script, load
from jaxshrink.machines import read_step
from jaxshrink.probe.protocol import Observe
from jaxshrink.recording.recording import Recording
from jaxshrink.session import Options, Session

LONG_STEP_SECONDS = 15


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

    @classmethod
    def of(cls, session: Session, script: Script | None) -> "Subject":
        name, args = session.options.script, session.options.args
        if script is None:
            return cls(name, args, None, Path.cwd(), Path.cwd())
        home = script.path.resolve().parent
        if not script.converted:
            return cls(name, args, script, home, Path.cwd())
        plain = session.machine.scratch / f"{script.path.stem}.py"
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

    def line(self, recorded: str, number: int) -> str | None:
        """The text of a line that a recording names, if its file is there."""
        return linecache.getline(str(self.path(recorded)), number).strip() or None

    def record(
        self,
        session: Session,
        earlier: Recording | None = None,
        variables: dict[str, str] | None = None,
        **watch: Any,
    ) -> Recording:
        """Run the program once, on the standard input of the `earlier` run. `watch` is for `Observe`."""
        machine, host, hang_after = session.machine, session.machine.host, session.options.hang_after
        folder = Path(tempfile.mkdtemp(prefix="recording-", dir=machine.scratch))
        watch["every_call"] = any([watch.get("every_call"), watch.get("audit"), watch.get("nan"), hang_after])
        how = Observe(
            str(folder), self.name, not self.script, str(self.home), [*self.args], [*host.flags], **watch
        )

        def hangs() -> bool:
            machine.tick()
            step = read_step(folder / "step")
            if step and step.seconds > LONG_STEP_SECONDS and not hang_after:
                took = int(step.seconds // LONG_STEP_SECONDS * LONG_STEP_SECONDS)
                advice = "if that is the bug, use --hang-after SECONDS"
                session.log.show(f"one {step.phase} step has taken {took} s; {advice}")
            return bool(step and hang_after and step.seconds > hang_after)

        session.log.doing("observe")
        machine.release_device()
        with open(earlier.input_file if earlier and earlier.input_file else os.devnull, "rb") as replayed:
            ending = processes.run(
                host.probe("record.observer", how),
                cwd=self.cwd,
                env={**host.environment, **(variables or {}), "JAX_TRACEBACK_FILTERING": "off"},
                stdin=replayed.fileno() if earlier else _own_input(),
                memory=host.memory,
                watch=hangs,
            )
        return Recording.completed(folder, ending, session.environment)


def _own_input() -> int:
    """A terminal is kept from the program, whose questions the user would not see."""
    return subprocess.DEVNULL if os.isatty(0) else 0
