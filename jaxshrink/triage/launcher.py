"""Run Python on a copy of some files, in or out of the sandbox, and bring back what it wrote."""

import math
import os
import stat
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from jaxshrink.execute.confinement import Walls
from jaxshrink.execute.confinement.linux import landlock
from jaxshrink.execute.machines import LAUNCHER, Host, Target, find_target
from jaxshrink.execute.processes import Free, run, scratch_folder
from jaxshrink.execute.session.compiler import compiler_path
from jaxshrink.report.result import HLO_FILE
from jaxshrink.triage import sandbox

Files = dict[str, bytes]  # by relative path

MOST_BROUGHT_BACK = 100_000_000
LOG_KEPT = 100_000
_OUTPUTS = ("repro.py", "report.md", "result.json", LAUNCHER, HLO_FILE)
_RUN_MODULE = (
    "import runpy, sys; sys.path[:] = [*filter(None, sys.path), sys.argv.pop(1)];"
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


@dataclass(frozen=True)
class RunEnd:
    status: int  # negative for a signal
    output: str
    seconds: float
    limit: str | None = None  # "time", "memory", "disk" or "process", if it was stopped
    written: Files = field(default_factory=dict)  # the minimizer's outputs

    @property
    def log(self) -> Files:
        return {"log.txt": self.output[-LOG_KEPT:].encode()}


@dataclass(frozen=True)
class Launcher:
    sandboxed: bool = False
    scrubbed: bool = False  # start from no variables; the sandbox always does
    env: Mapping[str, str] = field(default_factory=dict)
    libraries: tuple[Files, ...] = ()  # folders to put on PYTHONPATH
    memory: float = math.inf  # in bytes
    disk: float = math.inf  # in bytes; only the sandbox keeps to it
    unconfined: bool = False  # the user has lifted the walls, or lets code run where there are none
    target: Target | None = None  # a script runs on the CPU, and fails where this one's compiler would
    say: Callable[[str], None] = lambda line: None

    def for_target(self, name: str | None) -> "Launcher":
        return replace(self, target=find_target(name)) if name else self

    def python(self, python: Path, arguments: Sequence[str], files: Files, seconds: float) -> RunEnd:
        command = self.target.command(python, arguments[-1]) if self.target else [str(python), *arguments]
        return self._run(command, [python], files, seconds, is_jaxshrink=False)

    def jaxshrink(self, python: Path, arguments: Sequence[str], files: Files, seconds: float) -> RunEnd:
        """Run the minimizer as a process, so that nothing it meets can take a batch down."""
        # In the sandbox, only Landlock is left with which to keep one candidate from spoiling the next.
        lifts = not landlock.version() if self.sandboxed else self.unconfined
        options = ["--python", str(python), "--out", "../out", *(["--unconfined"] if lifts else [])]
        options += ["--target", self.target.name] if self.target else []
        references = [Path(value) for name, value in pairwise(arguments) if name == "--reference"]
        pythons = [python, *(path for path in references if path.is_absolute())]
        command = [*own_module("jaxshrink"), *options, *arguments]
        return self._run(command, pythons, files, seconds, is_jaxshrink=True)

    def _run(
        self, command: list[str], pythons: list[Path], files: Files, seconds: float, is_jaxshrink: bool
    ) -> RunEnd:
        # A new folder every time: nothing is ever written where a stranger may have left a link.
        with scratch_folder() as scratch:
            work, out = write_files(scratch / "work", files), write_files(scratch / "out", {})
            home = write_files(scratch / "home", {})
            env = sandbox.environment(home) if self.sandboxed or self.scrubbed else dict(os.environ)
            env.update(self.env)
            path = [write_files(scratch / f"path{n}", library) for n, library in enumerate(self.libraries)]
            path += python_path(env)
            if self.target:  # its compiler is fetched here, since the sandbox has no network
                path += map(Path, compiler_path(self.target, pythons[0], self.say))
            if path:
                env["PYTHONPATH"] = os.pathsep.join(map(str, path))
            walls: Walls | Free = Free.A_TOOL  # jaxshrink confines all but the first run by itself
            if self.sandboxed:
                walls = sandbox.walls(scratch, pythons, path, self.disk)
            elif not is_jaxshrink:
                walls = Host(pythons[0], unconfined=self.unconfined).walls(scratch, ours=False)
            watch = sandbox.Watch(scratch, self.disk)
            ending = run(
                command,
                walls,
                cwd=work,
                env=env,
                seconds=seconds,
                memory=self.memory,
                watch=lambda: self.sandboxed and watch(),
            )
            if self.sandboxed:
                watch.look()
            written = _plain_files(out) if not out.is_symlink() and out.is_dir() else {}
            return RunEnd(ending.status, ending.output, ending.seconds, watch.passed or ending.limit, written)


def own_module(name: str) -> list[str]:
    """As `python -m name`, but a `random.py` or `click.py` in the current folder cannot replace ours."""
    return [sys.executable, "-c", _RUN_MODULE, str(sandbox.PACKAGE.parent), name]


def python_path(env: Mapping[str, str]) -> list[Path]:
    return [Path(folder).absolute() for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]


def write_files(folder: Path, files: Files) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def _plain_files(folder: Path) -> Files:
    """The minimizer's outputs. A link is not followed: outside the sandbox it would reach our files."""
    files: Files = {}
    room = MOST_BROUGHT_BACK
    for path in sorted(folder.iterdir()):
        if path.name in _OUTPUTS or path.suffix in (".npy", ".npz"):
            try:
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    about = os.fstat(file.fileno())
                    if stat.S_ISREG(about.st_mode) and about.st_size <= room:
                        files[path.name] = file.read(about.st_size)
                        room -= about.st_size
            except OSError:
                continue
    return files
