"""The pass of XLA's without which the repro passes, and the switch with which it does."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from jaxshrink.execute.machines import under
from jaxshrink.execute.session import Session, of_the_repro
from jaxshrink.explain.dump import Dump, XlaPass, dump_flags, read_dump
from jaxshrink.explain.settings import check, has_passed, jax_switches, without_pass, xla_switches
from jaxshrink.reduce import Repro
from jaxshrink.report import Fields, scrubbed
from jaxshrink.report.result import HLO_FILE

SEARCH_SECONDS = 30  # among the passes, so that the switches get their turn
MOST_WHEN_TIMED = 2  # each setting that does not help is a wait for --hang-after
# Without one of these, any program computes something else, and may well be quicker at that.
NEEDED_FOR_RESULTS = ("copy-insertion", "layout-assignment")
Ending = Literal["passes", "fails", "other"]  # it "fails" only in the same way
_BLAMED_BY_THE_VERIFIER = re.compile(r"^Failed after (\S+)", re.MULTILINE)


def guilty_pass(session: Session, repro: Repro) -> Fields:
    symptom, failure = repro.diagnosis.symptom, repro.diagnosis.failure
    if (
        not symptom.passing_is_telling
        or repro.route == "installation"
        or not session.machine.starts_processes
    ):
        return {}
    fields: Fields = {}
    switches = jax_switches(repro.source)
    if symptom.may_be_the_compilers and failure.phase != "lower" and (dump := _dump(session, repro)):
        failing = _failing_pass(dump, failure.message) if failure.phase == "compile" else None
        suspects = _suspects(dump, failing)
        names = [name for name in suspects if failure.kind != "slowdown" or name not in NEEDED_FOR_RESULTS]
        guilty = suspects.get(_guilty_name(session, repro, names) or "")
        shown = guilty or failing
        _tell_of_the_passes(session, guilty, failing)
        fields = {
            "guilty_pass": guilty and guilty.name,
            "failing_pass": failing and failing.name,
            "hlo": shown and scrubbed(shown.hlo),
        }
        target, platform = session.machine.target, repro.diagnosis.recording.platform or ""
        platform = target.platform if target else platform.replace("gpu", "cuda")
        switches += xla_switches(platform, has_the_device=not target)
    if flag := _first_cure(session, repro, switches):
        session.log.found(of_the_repro("cause", f"The repro passes with `{flag}`.", passes=f"with {flag}"))
    return {**fields, "guilty_flag": flag}


def _tell_of_the_passes(session: Session, guilty: XlaPass | None, failing: XlaPass | None) -> None:
    if failing:
        session.log.found(of_the_repro("cause", f"XLA fails in its pass `{failing.name}`."))
    if guilty:
        sentence = f"The repro passes without XLA's pass `{guilty.name}`."
        session.log.found(of_the_repro("cause", sentence, passes=f"with {without_pass(guilty.name)}"))
    if shown := guilty or failing:
        sentence = f"`{HLO_FILE}` holds the repro's HLO from just before `{shown.name}`, for `hlo-opt`."
        session.log.found(of_the_repro("cause", sentence))


def _dump(session: Session, repro: Repro) -> Dump | None:
    """None also if the failure does not show while XLA dumps: then any flag might seem to cure it."""
    folder, trials = session.machine.scratch / "dump", repro.diagnosis.trials
    for flags in dump_flags(folder):
        for _ in range(trials.runs_to_be_sure):
            shutil.rmtree(folder, ignore_errors=True)
            outcome = check(session, under(flags, repro.source), trials.seconds)
            if outcome.failure and trials.criterion.is_target(outcome.failure):
                return read_dump(folder)
            if outcome.failure:
                break
    return None


def _failing_pass(dump: Dump, message: str) -> XlaPass | None:
    """The verifier looks at a module after it is dumped, so then the next pass has not begun."""
    if blamed := _BLAMED_BY_THE_VERIFIER.search(message):
        return next((run for run in reversed(dump.changing) if run.name == blamed[1]), None)
    return dump.unfinished


def _suspects(dump: Dump, failing: XlaPass | None) -> dict[str, XlaPass]:
    """The latest first, since an early pass often only prepares what a later one gets wrong."""
    first_runs = {run.name: run for run in reversed(dump.changing)}
    if failing is None:
        return first_runs
    first_runs.pop(failing.name, None)
    return {failing.name: failing, **first_runs}


def _guilty_name(session: Session, repro: Repro, names: list[str]) -> str | None:
    def endings(groups: list[list[str]]) -> Iterator[Ending]:
        return _endings(session, repro, [without_pass(",".join(group)) for group in groups])

    names = names[:MOST_WHEN_TIMED] if repro.diagnosis.symptom.is_timed else names
    # The first is the likeliest by far. One that results need would keep its whole group failing.
    groups = [names[:1], [name for name in names[1:] if name not in NEEDED_FOR_RESULTS]]
    groups += [[name] for name in names[1:] if name in NEEDED_FOR_RESULTS]
    with session.clock.budget(SEARCH_SECONDS):
        return bisect(list(filter(None, groups)), endings, session.machine.jobs)
    return None


def bisect(
    waiting: list[list[str]], endings: Callable[[list[list[str]]], Iterable[Ending]], jobs: int
) -> str | None:
    """A pass of these groups without which the repro passes. `endings` runs it without each.

    A group is cleared if the failure stays. Without some, XLA fails in a new way, so those are halved too.
    """
    while groups := waiting[:jobs]:
        halves = []
        for group, ending in zip(groups, endings(groups)):
            if len(group) == 1 and ending == "passes":
                return group[0]
            if len(group) > 1 and ending != "fails":
                halves += [group[: len(group) // 2], group[len(group) // 2 :]]
        waiting = halves + waiting[jobs:]
    return None


def _first_cure(session: Session, repro: Repro, settings: list[str]) -> str | None:
    settings = settings[:MOST_WHEN_TIMED] if repro.diagnosis.symptom.is_timed else settings
    with session.clock.budget(SEARCH_SECONDS):
        for setting, ending in zip(settings, _endings(session, repro, settings)):
            if ending == "passes":
                return setting
    return None


def _endings(session: Session, repro: Repro, settings: list[str]) -> Iterator[Ending]:
    """How the repro ends with each setting. They are tried a few at a time, as they are asked for."""
    trials = repro.diagnosis.trials

    def ending(setting: str) -> Ending:
        for _ in range(trials.runs_to_be_sure):
            outcome = check(session, under(setting, repro.source), trials.seconds)
            if not has_passed(outcome):
                return "fails" if outcome.failure and trials.criterion.is_target(outcome.failure) else "other"
        return "passes"

    jobs = 1 if repro.diagnosis.symptom.is_timed else session.machine.jobs
    for start in range(0, len(settings), jobs):
        with ThreadPoolExecutor(jobs) as pool:
            batch = pool.map(ending, settings[start : start + jobs])
        yield from batch
