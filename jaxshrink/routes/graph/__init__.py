"""Reduce the guilty computation, and print it."""

from dataclasses import replace

from jaxshrink import graph
from jaxshrink.graph.simplicity import simplicity
from jaxshrink.graph.sizes import at_element
from jaxshrink.observe import Observation
from jaxshrink.program import Program, Style
from jaxshrink.routes.graph.bench import Bench
from jaxshrink.routes.graph.describe import as_repro, largest_arrays, place_of, size_of
from jaxshrink.routes.graph.matters import what_matters
from jaxshrink.routes.graph.start import first_failing
from jaxshrink.run import Repro, Run
from jaxshrink.search import Pass

LARGE_TO_RUN = 1 << 20  # elements; with such arrays, running is what a check costs


def reduce(run: Run, seen: Observation) -> None:
    bench = Bench(run)
    run.runner.warm_up(run.runner.jobs)
    guilty, start = first_failing(bench, seen)
    _note_what_was_found(run, seen, guilty)

    def repro(program: Program) -> Repro:
        return as_repro(program, bench.source(program), run.runner.machine.python)

    def left(program: Program) -> str:
        return f"{program.equation_count:,} equations"

    search = run.search(start, key=simplicity, fails=bench.fails, settle=bench.settle, repro=repro, left=left)
    if seen.nan and bench.kind == "nan":
        search.consider(at_element(start, seen.nan.element))
    for stage in _stages(bench, start):
        search.run_until_stable(stage)
    # A crash that was lucky so far has made the search give up on edits that would have worked.
    if bench.kind == "crash" and run.oracle.turns_out_flaky(bench.source(search.best)):
        search.run_until_stable(stage)
    search = run.search(
        search.best, key=bench.reading_cost, fails=bench.fails, settle=bench.readable, repro=repro, left=left
    )
    search.run_until_stable(graph.POLISH)

    run.doing("see_what_matters")
    run.record(what_matters=what_matters(bench, search.best))
    if bench.last_phase != "lower":
        run.stablehlo = bench.ask("stablehlo", replace(search.best, style=search.best.style & ~Style.JNP))


def _stages(bench: Bench, start: Program) -> list[list[Pass[Program]]]:
    """Lists of passes, each run until it is stable."""
    if bench.kind == "nan":  # other operands could make a NaN for another reason
        plainer = graph.VALUES if bench.run.options.private else []
        return [[*graph.SIZES, *graph.TYPES, graph.context.drop_settings, *graph.DIGITS[:1], *plainer]]
    sizes = {"hang": graph.COARSE_SIZES, "out-of-memory": []}.get(bench.kind or "", graph.SIZES)
    needs_values = bench.kind == "wrong-result" or (bench.last_phase is None and start.has_real_values)
    structure = [bench.record_values] * (needs_values and bench.kind != "hang") + graph.STRUCTURE
    costly = bench.last_phase is None and start.largest_array > LARGE_TO_RUN
    types = graph.SAME_DTYPES if bench.kind == "wrong-result" else graph.TYPES
    details = [*graph.VALUES, *sizes, *types, *graph.DETAILS, *graph.DIGITS]
    return [sizes[:1] * costly, structure, [*graph.WIRING, *structure], [*details, *graph.WIRING, *structure]]


def _note_what_was_found(run: Run, seen: Observation, guilty: Program) -> None:
    if run.earlier_origins is not None:  # what an earlier run found in the user's own program stands
        return
    run.record(before=replace(size_of(guilty), tokens=run.result.before.tokens))
    if run.result.kind == "out-of-memory":
        run.note(largest_arrays(guilty, with_lines=not run.options.private))
    if seen.nan and run.result.kind == "nan" and not run.options.private:
        run.record(nan_chain=[[place_of(*step) for step in history] for history in seen.nan.histories])
