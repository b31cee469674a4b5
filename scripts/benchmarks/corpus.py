"""One plain run and one run of jaxshrink, for a case of the corpus."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib
from packaging.version import Version

import jaxshrink
from benchmarks.watch import shrink, watch
from jaxshrink.execute.environments import Header, build
from jaxshrink.execute.machines import find_target
from jaxshrink.execute.session.compiler import compiler_path

CASES = Path(__file__).parents[2] / "corpus" / "cases"
HANG_SECONDS = 10  # a plain run of a hang is stopped here
NEEDS_SLOW_IMPORT = Version("0.12.2")


@dataclass
class Case:
    folder: Path
    spec: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def python(self) -> Path:
        return interpreter(self.spec)

    @property
    def env(self) -> dict[str, str]:
        own = dict(self.spec.get("env", {}))
        if "PYTHONPATH" in own:
            own["PYTHONPATH"] = str((self.folder / own["PYTHONPATH"]).resolve())
        return {**os.environ, "JAX_PLATFORMS": "cpu", "PYTHONDONTWRITEBYTECODE": "1", **own}

    def plain_run(self) -> tuple[list[str], dict[str, str]]:
        """The command that shows the failure in the case's folder, and its variables."""
        if "target" not in self.spec:
            return [str(self.python), "failing.py"], self.env
        target = find_target(self.spec["target"])
        path = os.pathsep.join(compiler_path(target, self.python, print))
        return target.command(self.python, "failing.py"), {**self.env, "PYTHONPATH": path}


def interpreter(pins: dict[str, Any]) -> Path:
    """ml_dtypes 0.7 takes two seconds to import, which would flatter every ratio to a plain run."""
    requirements = pins["requirements"]
    (jax,) = (Version(line.removeprefix("jax==")) for line in requirements if line.startswith("jax=="))
    quick = ["ml_dtypes<0.7"] if jax < NEEDS_SLOW_IMPORT else []
    return build(Header(f"=={pins['python']}.*", (*requirements, *quick)))


def cases() -> list[Case]:
    return [Case(path.parent, tomllib.loads(path.read_text())) for path in sorted(CASES.glob("*/case.toml"))]


def measure(case: Case, jobs: int, out: Path, *options: str) -> dict[str, Any]:
    limit = HANG_SECONDS if case.spec["kind"] == "hang" else 600
    command, env = case.plain_run()
    watch([case.python, "-c", "import jax"], case.folder, case.env)  # so that neither run reads a cold disk
    for python in (sys.executable, case.python):  # as an installed jaxshrink is after its first run
        watch([python, "-m", "compileall", "-q", Path(jaxshrink.__file__).parent], case.folder, case.env)
    plain = watch(command, case.folder, env, seconds=limit)
    seen, result = shrink(
        case.folder, case.python, case.env, jobs, out, [*options, *case.spec.get("options", [])]
    )
    return {
        "kind": case.spec["kind"],
        "plain": round(plain.seconds, 1),
        "seconds": round(seen.seconds, 1),
        **{key: result[key] for key in ("status", "route", "checks", "before", "after", "stats")},
        "smallest": case.spec["smallest"],
    }
