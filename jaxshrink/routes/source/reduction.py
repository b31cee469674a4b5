"""Join the source passes to a live JAX."""

import functools
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxshrink import source
from jaxshrink.diagnosis import aim_at
from jaxshrink.environments import pins_of
from jaxshrink.observe import Observation
from jaxshrink.oracle import Source
from jaxshrink.report import Size
from jaxshrink.routes import Declined
from jaxshrink.routes.source.files import Mirror
from jaxshrink.routes.source.project import Project
from jaxshrink.run import Repro, Run
from jaxshrink.search import Pass
from jaxshrink.source import Code, CodeContext

# The instrumented run is slower than a plain one.
FOLLOW_PATIENCE = 3
ENDING_SECONDS = 4
# Edits make loops endless. Before an error in tracing, no computation runs much longer than a whole check.
EXECUTION_SECONDS, EXECUTION_PATIENCE = 1.0, 3


def reduce(run: Run, seen: Observation) -> None:
    if run.result.kind in ("wrong-result", "nan"):  # the source shows these only through its own complaint
        if seen.complaint is None or seen.complaint.failure is None:
            raise Declined("its source asserts nothing that could be kept")
        aim_at(run, seen.complaint.failure, seen)
        seen = seen.complaint
    run.runner.warm_up(run.runner.jobs)
    # A new worker must import the program's libraries and compile its eager operations again.
    run.oracle.floor_seconds = max(run.oracle.floor_seconds, 2 * seen.ending.seconds)
    run.doing("merge")
    project = Project(run, seen)
    start, mirror = _start(run, project)
    start, keeps, barred = _guarded(run, _tidied(run, start))

    def fails(code: Code) -> Code | None:
        outcome = run.oracle.fails(Source(code.text))
        if outcome and run.result.kind == "trace-error":
            limit = max(EXECUTION_SECONDS, EXECUTION_PATIENCE * outcome.seconds)
            run.runner.execution_seconds = min(limit, run.runner.execution_seconds)
        return code if outcome and keeps(code) else None

    def repro(code: Code) -> Repro:
        pins = pins_of(run.runner.machine.python, code.packages)
        return Repro(Source(code.text), "source", Size(tokens=code.tokens), pins)

    search = run.search(
        start, key=lambda c: c.key, fails=fails, repro=repro, left=lambda c: f"{c.tokens:,} tokens"
    )
    if run.result.kind == "out-of-memory":  # smaller sizes would fill the machine's memory in earnest
        barred = [*barred, source.sizes.shrink_integers]
    opening, passes, closing = (
        [step for step in steps if step not in barred]
        for steps in (source.OPENING, source.PASSES, source.CLOSING)
    )
    for step in opening:
        search.run(step)
    search.run_until_stable(passes)
    if any([search.run(step) for step in closing]):  # noqa: C419  (each must run)
        search.run_until_stable(passes)
    best = _ended(run, search.best)
    _do_without_files(run, best, mirror)
    run.offer(lambda: repro(best))


def _start(run: Run, project: Project) -> tuple[Code, Mirror]:
    """The first form of the program that fails in a scratch folder."""
    tracing = run.result.kind in ("trace-error", "assertion", "exit")
    for text, mirror in project.forms():
        run.runner.furnish = mirror.furnish
        start = source.read(
            text, CodeContext(functools.partial(_follow, run), mirror.names, while_tracing=tracing)
        )
        if start is None:
            raise Declined("its syntax is newer than the Python that runs jaxshrink")
        if run.oracle.establish(Source(start.text), run.options.attempts or 5):
            if run.options.module and run.earlier_origins is None:
                run.record(before=replace(run.result.before, tokens=start.tokens))
            return start, mirror
    if run.reference:
        raise Declined("its source does not both fail here and pass at the reference")
    raise Declined("its source does not fail the same way when it runs in a scratch folder")


def _tidied(run: Run, start: Code) -> Code:
    """Every edit drops what is unused. If the program needs some of that, leave it to the passes."""
    tidy = start.edited([])
    return tidy if tidy and run.oracle.fails(Source(tidy.text)) else start.keeping_unused_names()


def _guarded(run: Run, start: Code) -> tuple[Code, Callable[[Code], bool], list[Pass[Code]]]:
    """The start, what candidates must keep besides the failure, and the passes that could not keep it."""
    if run.reference or run.options.check or run.result.kind in ("crash", "hang"):
        return start, lambda code: True, []
    if run.result.failure and run.result.failure.from_own_callback:
        reasons = source.reasons_to_raise(start)
        context = replace(start.context, allows=lambda code: source.reasons_to_raise(code) <= reasons)
        start = Code(start.text, context)
    # After a step's error, a `raise` or an exit only passes it on.
    in_a_step = run.result.kind in ("lowering-error", "compile-error", "runtime-error", "out-of-memory")
    claim = None if in_a_step else source.claim(start)
    if claim is None and run.result.kind != "exit":
        kinds = source.ArgumentKinds()
        kinds.are_kept(start)
        return start, lambda code: (in_a_step or source.claim(code) is None) and kinds.are_kept(code), []
    advice = "With --reference, it can be reduced further."
    if claim is None or not claim.values or claim != source.claim(Code(start.text, start.context)):
        run.note(
            "The failure is the program's own check, and what it compares could not be held fixed, "
            f"so only code that is unused or never ran was removed. {advice}"
        )
        return (
            start,
            lambda code: True,
            [s for s in source.PASSES + source.INVENTING if s not in source.HARMLESS],
        )
    run.note(f"The failure is the program's own check. The repro compares the very same values. {advice}")
    start = Code(start.text, replace(start.context, allows=claim.is_written_in))
    return start, lambda code: source.claim(code) == claim, source.INVENTING


def _follow(run: Run, text: str, instrumented: str) -> list[dict[str, Any]]:
    run.count_check()
    with tempfile.NamedTemporaryFile("r", dir=run.runner.scratch) as log:
        run.runner.run(
            Source(text),
            FOLLOW_PATIENCE * run.oracle.seconds + (run.options.hang_after or 0),
            hang_after=run.options.hang_after,
            job="follow",
            instrumented=instrumented,
            log=log.name,
            at_once=run.result.kind in ("crash", "hang", "exit", "check"),
        )
        return [json.loads(line) for line in log if line.endswith("\n")]


def _ended(run: Run, best: Code) -> Code:
    if run.reference or run.result.kind != "trace-error" or source.claim(best):
        return best

    def passes(code: Code) -> bool:
        run.count_check()
        return run.runner.run(Source(code.text), min(ENDING_SECONDS, run.oracle.seconds)).passed

    run.doing("mend_the_ending")
    mended = source.with_an_ending(best, passes, lambda code: bool(run.oracle.fails(Source(code.text))))
    if mended is None:
        run.note(
            "Code that came after the failure is gone, so the repro may fail otherwise once that is fixed."
        )
    return mended or best


def _do_without_files(run: Run, best: Code, mirror: Mirror) -> None:
    """Confirm the repro in an empty folder if it can run there, and else say what it needs."""
    run.runner.furnish = lambda folder: folder
    if mirror.is_needed and not run.oracle.confirm(Source(best.text)):
        run.runner.furnish = mirror.furnish
        paths = [
            path for path in mirror.reads if path.name in best.text or path.suffix == ".py"
        ] or mirror.reads
        names = ", ".join(Path(path).name for path in paths[:5])
        which = f" ({names})" if names else ""
        run.note(f"The repro still needs the program's files{which}. Run it where the program ran.")
