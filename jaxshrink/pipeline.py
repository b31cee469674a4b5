"""A whole run: observe the failure, take the first route that shows it, confirm, and report."""

import contextlib
import importlib
from collections.abc import Iterator

from jaxshrink.diagnosis import DidNotFail, diagnose
from jaxshrink.errors import JaxshrinkError, Stop
from jaxshrink.observe import Observation
from jaxshrink.report import Result
from jaxshrink.resume import resumed
from jaxshrink.routes import Declined
from jaxshrink.run import Clock, Options, Progress, Run
from jaxshrink.run.start import started

ROUTES = ["installation", "graph", "source"]
# How long the best candidate so far may take to be confirmed, after an interrupt and after the time limit.
AFTER_INTERRUPT_SECONDS, AFTER_LIMIT_SECONDS = 4, 30


def shrink(options: Options, progress: Progress) -> Result:
    clock = Clock(options.max_time)
    with _explaining_system_errors(), clock.catching_signals(), started(options, clock, progress) as run:
        try:
            seen = resumed(run) if options.resume else diagnose(run)
            reasons = _take_a_route(run, seen)
        except DidNotFail as error:
            return run.save("not-reproduced", str(error))
        except Stop:
            reasons = ["--max-time ran out first"]
            clock.allow(AFTER_INTERRUPT_SECONDS if clock.interrupted else AFTER_LIMIT_SECONDS)
            with contextlib.suppress(Stop):
                if not run.confirm_offer():
                    run.fall_back()
        return _finish(run, reasons)


def _take_a_route(run: Run, seen: Observation) -> list[str]:
    """Return why the routes that were tried gave no repro."""
    reasons: list[str] = []
    for name in ROUTES:
        if name == "source" and run.options.private:
            reasons.append("--private forbids a repro made of its source")
            break
        route = importlib.import_module(f"jaxshrink.routes.{name}")  # libcst is slow to import
        try:
            while True:
                run.record(route_reason=" and ".join(reasons))
                route.reduce(run, seen)
                run.doing("confirm")
                if run.confirm_offer():
                    return reasons
                if not run.doubt_the_oracle():
                    if run.fall_back():
                        return reasons
                    raise Declined(f"what the {name} route made does not fail when it is run plainly")
        except Declined as reason:
            reasons += filter(None, [str(reason)])
            if run.confirmed:  # an earlier checkpoint stands
                break
    return reasons


def _finish(run: Run, reasons: list[str]) -> Result:
    repro = run.options.out / "repro.py"
    if run.clock.interrupted:
        kept = f"The best repro so far is {repro}; --resume goes on from there."
        return run.save(
            "interrupted", f"Interrupted. {kept if run.confirmed else 'No repro was confirmed yet.'}"
        )
    if run.confirmed:
        cut_short = " --max-time ended the search, and --resume goes on from there." * run.clock.ran_out
        return run.save("reduced", f"Wrote {repro}, and report.md to paste into an issue.{cut_short}")
    failure = run.result.failure
    how = f" fails ({failure.error}), but" if failure else ":"
    return run.save(
        "unconfirmed", f"{run.options.script}{how} no repro could be confirmed:\n{'; '.join(reasons)}."
    )


@contextlib.contextmanager
def _explaining_system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise JaxshrinkError(
            f"Cannot go on: {error.strerror}{where}. Any repro.py written so far stays."
        ) from None
