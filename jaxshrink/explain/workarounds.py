"""Whether what cures the repro also serves the user: it must pass, be right, and not be much slower."""

import contextlib
import math
import re
import shlex
from dataclasses import replace
from typing import Any

from jaxshrink.errors import Declined
from jaxshrink.execute.machines import Outcome, under, variables
from jaxshrink.execute.session import Finding, Run, Session
from jaxshrink.explain.settings import check, has_passed, without_pass
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.loops import with_stopped_loops
from jaxshrink.jaxpr.graph.surgery import removed
from jaxshrink.jaxpr.program import ONES, Program
from jaxshrink.jaxpr.program.values import is_real
from jaxshrink.recording import Recording
from jaxshrink.reduce import Repro
from jaxshrink.report import Fields, scrubbed
from jaxshrink.report.result import Workaround
from jaxshrink.symptoms.bench import Bench

# Without one of these, XLA may compile a program and get it wrong for only some inputs.
_NEEDED_TO_BE_RIGHT = re.compile(r"copy.insertion|layout.assignment|spmd|shard|partition", re.IGNORECASE)
# Once it passes, a program may go on for hours. So only a short one is run, and only for a while.
SHORT_PROGRAM_SECONDS, PATIENCE = 30, 3
COMPARING_SECONDS = 40
NOISE = 1.25  # a smaller slowdown cannot be told from none
WHAT_PASSES = {
    "program": "your whole program passes",
    "recording": "the computation that failed passes",
    "repro": "the repro passes, though your program was not seen to",
}
TOO_QUICK_TO_TIME = 0.0005  # seconds; calling a function takes a good part of that


def cures(repro: Repro) -> list[str]:
    """The settings with which the repro passes, and which are safe to advise."""
    name, flag = repro.fields.get("guilty_pass"), repro.fields.get("guilty_flag")
    settings = [without_pass(name) if name and not _NEEDED_TO_BE_RIGHT.search(name) else None, flag]
    return list(filter(None, settings))


def as_typed(workaround: Workaround) -> str:
    return " ".join(f"{name}={shlex.quote(scrubbed(value))}" for name, value in workaround.env.items())


def workarounds(session: Session, repro: Repro) -> Fields:
    found: list[Workaround] = []
    with session.clock.budget(math.inf):  # so that the end of the time costs only the one being tried
        for setting in cures(repro):
            if workaround := _tried(session, repro, setting):
                found.append(workaround)
                if (workaround.slowdown or 1) <= NOISE:
                    break
    found.sort(key=lambda workaround: workaround.slowdown or 1)
    for workaround in found:
        session.log.found(_finding(session, repro, workaround))
    return {"workarounds": found}


def _finding(session: Session, repro: Repro, workaround: Workaround) -> Finding:
    setting = as_typed(workaround)
    sentences = [f"With `{setting}`, {WHAT_PASSES[workaround.checked_on]}."]
    if workaround.results_checked:
        sentences.append("The results agree with running one operation at a time.")
    elif session.machine.target:
        sentences.append("Without the device, the results and the speed could not be checked.")
    else:
        sentences.append("The results could not be checked.")
    if workaround.slowdown and workaround.slowdown > NOISE:
        sentences.append(f"It takes {workaround.slowdown:.1f} times as long.")
    elif workaround.slowdown:
        sentences.append("It is no slower.")
    runs = repro.diagnosis.recording.run, Run(f"the {workaround.checked_on}", "passes", f"with {setting}")
    return Finding("advice", " ".join(sentences), runs).published()


def _tried(session: Session, repro: Repro, setting: str) -> Workaround | None:
    """None if the user's program or its computation still fails with the setting, or is wrong with it."""
    own_flags = session.machine.host.flags.get("XLA_FLAGS", "")
    found = Workaround(variables(setting, "" if session.options.private else own_flags), "repro")
    rerun = _run_the_program(session, repro, variables(setting, own_flags))
    if rerun and rerun.failure:
        return None
    if rerun:
        found = replace(found, checked_on="program")
    if repro.jaxpr is None or repro.guilty is None or (rerun and session.machine.target):
        return found
    bench, guilty = repro.jaxpr[0], _with_real_arguments(repro, repro.guilty, rerun)
    computation = replace(bench.printable(guilty), filler=ONES)
    # Made-up arguments may keep a loop going for ever. Stopped, it shows nothing of results or speed.
    is_as_called = not guilty.arguments or any(is_real(given.value) for given in guilty.arguments.values())
    is_stopped = not is_as_called and bool(computation.walk("while"))
    if is_stopped:
        computation = with_stopped_loops(computation, keep_conditions=True)
    if not (rerun or bench.last_phase or is_as_called or bench.accepted(computation)):
        return found  # it would pass without the setting too
    # With --resume, what was recorded is only the earlier repro.
    on_the_recording = found if rerun or session.options.resume else replace(found, checked_on="recording")
    if is_stopped or session.machine.target or computation.context.lower_for:
        outcome = check(session, under(setting, bench.source(computation)), _seconds(repro))
        return on_the_recording if has_passed(outcome) else None if outcome.failure else found
    trial = _trial(repro, bench, computation, setting, compare=COMPARING_SECONDS)
    if trial.value is None:
        return None if trial.failure and not rerun else found
    if trial.value["agrees"] is False:
        return None
    if trial.value["agrees"] is None and repro.jaxpr[1].assertion:  # a wrong result shows in no other way
        return found
    slowdown = _slowdown(repro, computation, setting, trial.value["seconds"])
    return replace(on_the_recording, results_checked=bool(trial.value["agrees"]), slowdown=slowdown)


def _run_the_program(session: Session, repro: Repro, env: dict[str, str]) -> Recording | None:
    """None if it is not run to its end."""
    evidence, step = repro.diagnosis.evidence, repro.diagnosis.recording.step
    first = evidence.recording
    if not (evidence.can_run_again and first.seen_to_end) or session.options.resume:
        return None
    if first.ending.seconds > SHORT_PROGRAM_SECONDS or not evidence.failure:
        return None
    watch: dict[str, Any] = {"variables": env}
    if step and not session.machine.target:
        watch |= {"every_call": step.call > 1, "wanted": [(step.computation, max(step.call, 1))]}
    with session.clock.budget(PATIENCE * first.ending.seconds + 5):
        rerun = evidence.again("to try a workaround", **watch)
        return None if evidence.patches or evidence.was_stopped_by_the_walls(rerun) or rerun.killed else rerun
    return None


def _with_real_arguments(repro: Repro, guilty: Program, rerun: Recording | None) -> Program:
    """A computation that never compiled was never called, so only the run that passed has its arguments."""
    step = repro.diagnosis.recording.step
    if repro.jaxpr and rerun and step and rerun.has_arguments(step.computation):
        with contextlib.suppress(Declined):
            called = repro.jaxpr[0].read(rerun, step.computation)
            if called.equation_count == guilty.equation_count:
                return replace(called, context=guilty.context)  # without the setting
    return guilty


def _slowdown(repro: Repro, computation: Program, setting: str, seconds: float) -> float | None:
    """A computation that does not run without the setting is timed without the repro's equations."""
    assert repro.jaxpr is not None
    bench, reduced = repro.jaxpr
    if seconds < TOO_QUICK_TO_TIME or repro.diagnosis.symptom.is_timed:
        return None
    if not bench.last_phase and (plain := _trial(repro, bench, computation, None).value):
        return round(seconds / plain["seconds"], 2)
    kept = {(equation.primitive, equation.origin) for equation in reduced.equations if not equation.blocks}
    rest = removed(computation, [e for e in computation.equations if (e.primitive, e.origin) in kept])
    if not bench.loops_end(rest):
        return None
    plain = _trial(repro, bench, rest, None).value
    changed = plain and _trial(repro, bench, rest, setting).value
    if not changed or changed["seconds"] < TOO_QUICK_TO_TIME:
        return None
    return round(changed["seconds"] / plain["seconds"], 2)


def _trial(repro: Repro, bench: Bench, program: Program, setting: str | None, compare: float = 0) -> Outcome:
    bench.session.log.count_check()
    source = bench.printed(program, LastLine.HAND_OVER)
    source = under(setting, source) if setting else source
    return bench.session.machine.ask("timed_call", source, _seconds(repro) + compare, compare=compare)


def _seconds(repro: Repro) -> float:
    return PATIENCE * repro.diagnosis.recording.ending.seconds + 5
