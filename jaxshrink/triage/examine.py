"""One item, from its text to its status. This is what runs in a thread or on a Dask worker."""

import traceback
from itertools import pairwise
from pathlib import Path

from jaxshrink.environments import Header, build, choose_interpreter, read_header
from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.triage import sandbox
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import Outcome, Settings
from jaxshrink.triage.minimizer import shrink
from jaxshrink.triage.packages import KNOWN, imported_packages, name_of
from jaxshrink.triage.reading import read
from jaxshrink.triage.recovery import SCRIPT, recover
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reported_environment import environment, pinned_versions
from jaxshrink.triage.reports import Claims, Program
from jaxshrink.triage.runner import Runner
from jaxshrink.triage.versions import Repro, Search, bisect


def examine(item: Item, settings: Settings, jobs: int) -> Outcome:
    """Never raises: whatever goes wrong is this item's status."""
    if item.problem:
        return Outcome("cannot-run", item.problem)
    stranger = item.report is not None or not settings.trusted
    runner = Runner(
        sandboxed=stranger and settings.sandbox,
        scrubbed=stranger,
        env=settings.passed | item.env,
        libraries=item.libraries,
        memory=settings.memory * 1e9,
    )
    try:
        if not item.report:
            return _refusal(runner) or _script(item, runner, settings, jobs)
        claims, programs = read(item.report, settings)
        outcome = _report(programs, claims, runner, settings, jobs)
        reported = {"error": claims.summary, "versions": claims.versions, "platform": claims.platform}
        outcome.facts["reported"] = reported
        if outcome.ask:
            outcome.files["reply.md"] = write_reply(outcome, claims).encode()
        return outcome
    except UsageError as error:
        return Outcome("cannot-run", " ".join(str(error).split()), final=False)
    except JaxshrinkError as error:
        return Outcome("error", str(error))
    except Exception as error:
        log = traceback.format_exc().encode(errors="replace")
        return Outcome("error", f"jaxshrink itself failed: {error!r}", files={"log.txt": log})


def _refusal(runner: Runner) -> Outcome | None:
    if runner.sandboxed and (cause := sandbox.why_unavailable()):
        reason = f"A stranger's code runs only in a sandbox, and {cause}. Pass --no-sandbox if you trust it."
        return Outcome("cannot-run", reason, final=False)
    return None


def _report(
    programs: list[Program], claims: Claims, runner: Runner, settings: Settings, jobs: int
) -> Outcome:
    if not programs:
        return Outcome("needs-repro", "The report has no code to run.", "repro")
    found = _refusal(runner) or recover(programs, claims, runner, settings)
    if isinstance(found, Outcome):
        return found
    files = {SCRIPT: found.code.encode()}
    outcome = shrink(runner, found.python, files, found.options, settings, jobs)
    outcome.notes[:0] = found.notes
    _add_history(outcome, runner, found.python, read_header(found.code), found.options, settings)
    outcome.files |= files
    return outcome


def _script(item: Item, runner: Runner, settings: Settings, jobs: int) -> Outcome:
    header = read_header(next(iter(item.files.values())).decode())
    modules = [text.decode(errors="replace") for name, text in item.files.items() if name.endswith(".py")]
    imported = set().union(*map(imported_packages, modules))
    unpinned = Header(None, tuple(sorted({"jax", *item.requirements, *(imported & KNOWN)})))
    needs, notes = header or unpinned, list[str]()
    if not settings.trusted:
        packages = (imported | set(map(name_of, needs.requirements))) & settings.allowed
        python, needs, notes = environment(pinned_versions(needs, settings), packages)
    elif header or (item.requirements and not settings.python):
        python = build(needs)
    else:
        python = choose_interpreter(settings.python, None).path
    outcome = shrink(runner, python, item.files, item.options, settings, jobs)
    outcome.notes[:0] = notes
    _add_history(outcome, runner, python, needs, item.options, settings)
    return outcome


def _add_history(
    outcome: Outcome,
    runner: Runner,
    python: Path,
    needs: Header | None,
    options: tuple[str, ...],
    settings: Settings,
) -> None:
    """Bisect the repro. Its own header is not used, since the item's code could have written it."""
    if not (settings.versions and outcome.status == "reduced" and needs):
        return
    files = {name: data for name, data in outcome.files.items() if name.endswith((".py", ".npy", ".npz"))}
    if runner.scrubbed or not runner.libraries:  # a library on PYTHONPATH may import more than the repro does
        used = imported_packages(files["repro.py"].decode(errors="replace"))
        kept = [r for r in needs.requirements if name_of(r) in used or name_of(r) not in settings.allowed]
        needs = Header(needs.python, tuple(kept))
    given = dict(pairwise(options))
    hang_after = float(given["--hang-after"]) if "--hang-after" in given else None
    search = Search(
        match=given.get("--match"),
        hang_after=hang_after,
        attempts=int(given.get("--attempts", 1)),
        seconds=settings.max_time,
    )
    try:
        outcome.facts["versions"] = bisect(Repro("repro.py", files, needs, runner), python, search)
    except JaxshrinkError as error:
        outcome.notes.append(f"It could not be bisected: {str(error).splitlines()[0]}")
