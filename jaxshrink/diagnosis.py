"""Observe the program as often and as closely as it takes to know what its failure is."""

from dataclasses import replace
from pathlib import Path

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.failure import BACKEND_ERRORS, Failure, headline
from jaxshrink.observe import Observation
from jaxshrink.oracle import DEVICE_HELD, CommandSucceeds, Oracle, SameFailure, Step, device_is_held
from jaxshrink.run import Run
from jaxshrink.run.start import describe_jax

# Without --attempts, a program that passes is tried this often, but only twice if that takes long.
ATTEMPTS, ATTEMPT_SECONDS = 5, 30
LONG_STEP_SECONDS = 15
# What people raise when they find a number wrong. A library's are mostly about something else.
COMPLAINTS = ("ValueError", "RuntimeError", "ArithmeticError", "Exception")
ABOUT_NUMBERS = r"(?i)\b(nans?|inf|invalid value)\b|finite|toleran|diverg|converg|valid initial"
STEADY_KINDS = ("trace-error", "lowering-error", "hang", "nan")
WRONG_RESULT = Failure("wrong-result", "trace", "AssertionError", "Not equal to tolerance")
NAN = Failure("nan", "trace", "AssertionError")
CHECK = Failure("check", None, "interesting")


class DidNotFail(Exception):
    """Says how the program ended instead."""


def diagnose(run: Run) -> Observation:
    """Set the run's failure and its oracle. Return the observation that shows the failure."""
    run.observer.on_step = lambda step: _show(run, step)
    seen, attempts = _until_it_fails(run)
    failure = CHECK if run.options.check else seen.failure
    if failure and not seen.step and (failure.kind == "crash" or failure.error in BACKEND_ERRORS):
        closer = _again(run, attempts, every_call=True)
        seen, failure = (closer, closer.failure) if closer.step else (seen, failure)
    if run.options.compare or (failure and _is_about_numbers(failure, seen)):
        seen, failure = _audited(run, seen, failure)
    if failure is None:
        raise DidNotFail(_ran_to_the_end(run, seen) + "\nNo compiled result disagrees with its reference.")
    aim_at(run, failure, seen)
    return seen


def aim_at(run: Run, failure: Failure, seen: Observation) -> None:
    """Make `failure` the one that candidates must show."""
    options = run.options
    match = options.match if options.match and failure.matches(options.match) else None
    match = WRONG_RESULT.message if failure.kind == "wrong-result" else match
    criterion = SameFailure(failure, match, options.hang_after, seen.replacement)
    run.oracle = Oracle(
        run.runner,
        CommandSucceeds(options.check, Path.cwd()) if options.check else criterion,
        2 * seen.ending.seconds + 30,
        run.reference if failure.kind != "nan" else None,
        may_be_flaky=failure.kind not in STEADY_KINDS,
        on_check=run.count_check,
    )
    run.record(failure=failure, kind=failure.kind)


def _until_it_fails(run: Run) -> tuple[Observation, int]:
    """The first run that fails, and how many more it is worth making to see that again."""
    options, most = run.options, run.options.attempts or ATTEMPTS
    for attempt in range(1, most + 1):
        seen = _observe(run, audit=options.compare)
        if options.check or options.compare or _as_asked(run, seen):
            return seen, most if attempt == 1 else max(most, 5 * attempt)
        if attempt > 1 and not options.attempts and run.clock.elapsed > ATTEMPT_SECONDS:
            break
    if seen.failure:
        raise DidNotFail(f"{options.script} fails, but not as --match says: {seen.failure.summary[:200]}")
    tried = f" in {attempt} attempts" if attempt > 1 else ""
    raise DidNotFail(
        f"{_ran_to_the_end(run, seen, tried)}\n"
        "If it fails in another environment, pass that interpreter with --python."
    )


def _as_asked(run: Run, seen: Observation) -> bool:
    match, failure = run.options.match, seen.failure
    return bool(
        failure
        and (
            not match or failure.matches(match) or replace(failure, message=seen.ending.output).matches(match)
        )
    )


def _again(run: Run, attempts: int, **how: bool) -> Observation:
    for _ in range(attempts):
        if (seen := _observe(run, **how)).failure:
            break
    return seen


def _observe(run: Run, **how: bool) -> Observation:
    run.doing("observe")
    seen = run.observer.observe(every_call=how.get("every_call", False), audit=how.get("audit", False))
    describe_jax(run)
    if seen.platform:
        known = replace(run.result.environment, platform=seen.platform, device=seen.last("backend")["device"])
        run.record(environment=known)
        if seen.platform != "cpu":
            run.runner.use_one_process()
    _refuse_what_is_no_bug(run, seen)
    return seen


def _refuse_what_is_no_bug(run: Run, seen: Observation) -> None:
    name, end, python = run.options.script, seen.last("end"), run.runner.machine.python
    if seen.events("multi-host"):
        raise UsageError(
            f"{name} joins other hosts (jax.distributed.initialize), and jaxshrink runs one process.\n"
            "Try it on one host, with XLA_FLAGS=--xla_force_host_platform_device_count=N for the devices."
        )
    if seen.killed:
        raise JaxshrinkError(
            f"{name} was killed for its memory, which is no failure that can be shrunk.\n"
            "Raise --memory, or make the program's arrays smaller."
        )
    if seen.failure and device_is_held(seen.failure.message):
        raise JaxshrinkError(DEVICE_HELD)
    if end.get("error") in ("SyntaxError", "IndentationError", "TabError"):
        raise UsageError(f"{name} has a syntax error: {end['message']}.")
    if end.get("error") in ("ModuleNotFoundError", "ImportError") and not run.options.match:
        raise UsageError(
            f"{name} cannot import what it needs: {headline(end['message'])}\n"
            f"Install that for {python}, or pass another interpreter with --python."
        )
    if seen.failure and not seen.step and seen.failed_in_child:
        raise JaxshrinkError(
            f"{name} fails in a child process, which jaxshrink does not watch.\n"
            "Call the child's work directly, or give jaxshrink the script that the child runs."
        )


def _is_about_numbers(failure: Failure, seen: Observation) -> bool:
    if failure.error.endswith("FloatingPointError"):  # jax_debug_nans raises it inside a step
        return True
    own = failure.origin.startswith("__main__")
    complains = failure.error in COMPLAINTS and (own or failure.matches(ABOUT_NUMBERS))
    return bool(seen.computations) and not seen.step and (failure.kind in ("exit", "assertion") or complains)


def _audited(run: Run, seen: Observation, failure: Failure | None) -> tuple[Observation, Failure | None]:
    """Look behind the program's own complaint for a wrong result or a NaN."""
    audit = seen if run.options.compare else _observe(run, audit=True)
    for event in audit.events("unchecked"):
        run.note(f"A computation's results were not checked, because {event['why']}.")
    audit = audit if run.options.compare else replace(audit, complaint=seen)
    if audit.events("wrong"):
        return audit, WRONG_RESULT
    if audit.nan and failure:
        return audit, NAN
    return seen, failure


def _ran_to_the_end(run: Run, seen: Observation, tried: str = "") -> str:
    environment = run.result.environment
    where = f"jax {environment.packages.get('jax', '')}" + (f" on {seen.platform}" if seen.platform else "")
    facts = f"exit status 0, {seen.ending.seconds:.1f} s, {where}"
    return f"{run.options.script} ran to the end without failing{tried} ({facts})."


def _show(run: Run, step: Step | None) -> None:
    activity = "observe"
    if step and step.seconds > LONG_STEP_SECONDS and not run.options.hang_after:
        took = int(step.seconds // LONG_STEP_SECONDS * LONG_STEP_SECONDS)
        activity += (
            f": one {step.phase} step has taken {took} s; if that is the bug, use --hang-after SECONDS"
        )
    run.progress.update(activity, "", run.checks)
