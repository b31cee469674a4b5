"""Go on from the repro that an earlier run left, without running the user's program again."""

from dataclasses import fields, replace

from jaxshrink.diagnosis import diagnose
from jaxshrink.errors import UsageError
from jaxshrink.inputs import load
from jaxshrink.observe import Observation, Target
from jaxshrink.report import FORMAT, Place, Size
from jaxshrink.run import Run
from jaxshrink.run.start import describe_jax


def resumed(run: Run) -> Observation:
    """The saved repro takes the program's place. `result.json` has the rest of what was known."""
    folder, stored = run.folder.path, run.folder.earlier_result()
    afresh = "Run it again without --resume."
    if stored is None or not (folder / "repro.py").exists():
        raise UsageError(f"{folder} holds no repro to go on from. {afresh}")
    if stored["format"] > FORMAT:
        raise UsageError(
            f"{folder} was written by a newer jaxshrink (format {stored['format']}). Upgrade it."
        )
    if stored["input_digest"] != run.result.input_digest:
        raise UsageError(
            f"{run.options.script} or its arguments have changed since {folder} was written. {afresh}"
        )
    describe_jax(run)
    for package in ("jax", "jaxlib"):
        then, now = (
            known.get(package)
            for known in (stored["environment"]["packages"], run.result.environment.packages)
        )
        if then != now:
            raise UsageError(f"{folder} was written with {package} {then}, and this is {now}. {afresh}")

    copy = run.runner.scratch / "resumed"
    copy.mkdir()
    for name in ["repro.py", *stored["files"]]:
        (copy / name).write_bytes((folder / name).read_bytes())
    run.script = load(copy / "repro.py")
    cwd = copy if stored["files"] else run.observer.target.cwd
    run.observer.target = Target(str(copy / "repro.py"), (), False, copy, cwd)
    run.earlier_origins = [_place(place) for place in stored["origins"]]
    run.record(before=Size(**stored["before"]), nan_chain=[list(map(_place, c)) for c in stored["nan_chain"]])
    run.options = replace(run.options, args=())
    return diagnose(run)


def _place(stored: dict[str, object]) -> Place:
    return Place(*(stored[field.name] for field in fields(Place)))  # type: ignore[arg-type]
