"""One item, from its text to its status. This is what runs in a thread or on a Dask worker."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from packaging.version import Version

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.execute.environments import Header, borrowing, build, choose_interpreter, read_header
from jaxshrink.execute.machines import OLDEST_TARGET_JAX
from jaxshrink.triage import sandbox
from jaxshrink.triage.apart import call_apart
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.minimizer import shrink
from jaxshrink.triage.newest import recheck
from jaxshrink.triage.packages import KNOWN, imported_packages, name_of
from jaxshrink.triage.recovery import Recovery
from jaxshrink.triage.reduction import compare, reduce
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reported_environment import BuiltEnvironment, environment, jax_choices, pinned_versions
from jaxshrink.triage.reports import Claims, Report, ReportedCode, understand
from jaxshrink.triage.versions import Bisected, bisect
from jaxshrink.triage.without_device import reported_target

# uv's words. A release that has no fitting wheels is no reason to try again.
_DOWNLOAD_FAILED = re.compile(r"Failed to (?:fetch|download)")
# `gh issue list` asks for one page of comments, and its export does not say whether there are more.
GH_PAGE = 100


def examine(item: Item, settings: Settings) -> ItemResult:
    """Never raises: whatever goes wrong is this item's status."""
    if item.problem:
        return ItemResult("cannot-run", item.problem)
    stranger = item.report is not None or not settings.trusted
    launcher = Launcher(
        sandboxed=stranger and settings.sandbox,
        scrubbed=stranger,
        unconfined=not settings.sandbox,
        env=settings.passed | item.env,
        libraries=item.libraries,
        memory=settings.memory * 1e9,
        disk=settings.disk * 1e9,
    )
    try:
        with borrowing():
            if item.earlier:
                launcher = launcher.for_target(item.earlier.facts.get("target"))
                return _refusal(launcher) or recheck(item.earlier, launcher, settings)
            if item.report:
                return _report(item.report, launcher, settings)
            return _refusal(launcher) or _script(item, launcher, settings)
    except UsageError as error:
        return ItemResult("cannot-run", " ".join(str(error).split()), final=False)
    except JaxshrinkError as error:
        return ItemResult("error", str(error))
    except Exception as error:
        log = traceback.format_exc().encode(errors="replace")
        return ItemResult("error", f"jaxshrink itself failed: {error!r}", files={"log.txt": log})


def _refusal(launcher: Launcher) -> ItemResult | None:
    if launcher.sandboxed and (cause := sandbox.why_unavailable()):
        reason = f"A stranger's code runs only in a sandbox, and {cause}. Pass --no-sandbox if you trust it."
        return ItemResult("cannot-run", reason, final=False)
    return None


def _report(report: Report, launcher: Launcher, settings: Settings) -> ItemResult:
    # A huge pasted log must not hold up the batch, or bring it down.
    claims, programs = call_apart(
        partial(understand, report, settings.allowed),
        "The report could not be read",
        seconds=settings.max_time,
        memory=settings.memory * 1e9,
    )
    if programs:
        finding = _refusal(launcher) or _reported_code(programs, claims, launcher, settings)
        is_recent = Version(finding.facts.get("jax") or "0") >= Version(OLDEST_TARGET_JAX)
        if finding.status == "needs-hardware" and is_recent and (target := reported_target(report, claims)):
            compiled = _reported_code(programs, claims, launcher.for_target(target), settings)
            finding = _without_the_device(finding, compiled, target)
    else:
        finding = ItemResult("needs-repro", "The report has no code to run.", "repro")
    reported = {"error": claims.summary, "versions": claims.versions, "platform": claims.platform}
    finding.facts["reported"] = reported
    if reply := write_reply(finding, claims, settings.install_from):
        finding.files["reply.md"] = reply.encode()
    if len(report.posts) - 1 == GH_PAGE:
        finding.notes.append(f"`gh issue list` exports only {GH_PAGE} comments. `gh issue view` exports all.")
    return finding


def _reported_code(
    programs: list[ReportedCode], claims: Claims, launcher: Launcher, settings: Settings
) -> ItemResult:
    recovery = Recovery(claims, launcher, settings)
    if attempt := recovery.reproduce(programs):
        finding = reduce(attempt, launcher, settings)
    elif claims.wrong_value and (miss := recovery.best_miss()):
        attempt = miss[0]
        finding = compare(attempt, launcher, settings) or recovery.why_not(programs[0])
    else:
        return recovery.why_not(programs[0])
    options = ("--hang-after", f"{attempt.ending.seconds:.3g}") if attempt.ending.limit else ()
    _add_history(finding, launcher, attempt.built, options, settings)
    return finding


def _without_the_device(on_cpu: ItemResult, finding: ItemResult, target: str) -> ItemResult:
    """The compiler of the reported accelerator may show what the CPU did not."""
    if finding.status != "reduced" and not finding.final:  # the compiler could not be fetched
        return replace(on_cpu, notes=[*on_cpu.notes, finding.reason], final=False)
    if finding.status != "reduced":
        on_cpu.notes.append(f"Nor does it fail as reported with --target {target}, which has no device.")
        return on_cpu
    finding.facts["target"] = target
    finding.notes.append(f"No hardware was used: it was compiled with --target {target}.")
    return finding


def _script(item: Item, launcher: Launcher, settings: Settings) -> ItemResult:
    header = read_header(next(iter(item.files.values())).decode())
    modules = [text.decode(errors="replace") for name, text in item.files.items() if name.endswith(".py")]
    imported = set().union(*map(imported_packages, modules))
    needs = header or Header(None, tuple(sorted({"jax", *item.requirements, *(imported & KNOWN)})))
    if not settings.trusted:
        packages = (imported | set(map(name_of, needs.requirements))) & settings.allowed
        versions = pinned_versions(needs, settings)
        built = environment(jax_choices(versions)[0], versions, packages)
    elif header or (item.requirements and not settings.python):
        built = BuiltEnvironment(build(needs), needs, [])
    else:
        built = BuiltEnvironment(choose_interpreter(settings.python, None).path, needs, [])
    finding = shrink(launcher, built.python, item.files, item.options, settings)
    finding.notes[:0] = built.notes
    _add_history(finding, launcher, built, item.options, settings)
    return finding


def _add_history(
    finding: ItemResult, launcher: Launcher, env: BuiltEnvironment, options: Sequence[str], settings: Settings
) -> None:
    """Bisect the repro. Its own header is not used, since the item's code could have written it."""
    if not (settings.versions and finding.status == "reduced"):
        return
    needs = env.header
    files = {name: data for name, data in finding.files.items() if name.endswith((".py", ".npy", ".npz"))}
    # A library on PYTHONPATH may import more than the repro does.
    if launcher.scrubbed or not launcher.libraries:
        used = imported_packages(files["repro.py"].decode(errors="replace"))
        kept = [r for r in needs.requirements if name_of(r) in used or name_of(r) not in settings.allowed]
        needs = Header(needs.python, tuple(kept))
    given = dict(pairwise(options))
    launcher = launcher.for_target(given.get("--target"))
    hang_after = float(given["--hang-after"]) if "--hang-after" in given else None
    match, attempts = given.get("--match"), int(given.get("--attempts", 1))
    repro = Bisected("repro.py", files, needs, launcher, settings.max_time, hang_after, match, attempts)
    try:
        finding.facts["versions"] = bisect(repro, env.python)
        problems = " ".join(release["reason"] for release in finding.facts["versions"]["releases"])
    except JaxshrinkError as error:
        finding.notes.append(f"It could not be bisected: {str(error).splitlines()[0]}")
        problems = str(error)
    finding.final = not _DOWNLOAD_FAILED.search(problems)
