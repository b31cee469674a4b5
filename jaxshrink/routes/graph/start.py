"""Find the first Program that shows the observed failure."""

from collections.abc import Iterator
from dataclasses import replace

from jaxshrink.diagnosis import WRONG_RESULT, aim_at
from jaxshrink.emit import LastLine, Unprintable, has_public_form, unprintable
from jaxshrink.graph.loops import surely_ends, with_stopped_loops
from jaxshrink.graph.starts import flattened, parts
from jaxshrink.graph.surgery import edited, removed
from jaxshrink.observe import Observation
from jaxshrink.observe.observation import Unreadable
from jaxshrink.program import ONES, Noise, Program, Value
from jaxshrink.program.edits import with_values
from jaxshrink.routes import Declined
from jaxshrink.routes.graph.bench import Bench

MOST_COMPUTATIONS = 200  # that are tried when nothing says which one is guilty
# A computation that ought to fail is repeated for about this long, in case its failure is flaky.
REPEAT_SECONDS, FEWEST_REPEATS, MOST_REPEATS = 60, 3, 60


def first_failing(bench: Bench, seen: Observation) -> tuple[Program, Program]:
    """The guilty computation, and a start for the search: that computation or a part of it."""
    if (nan := seen.nan) and bench.kind == "nan":
        alone = _read(seen, nan.computation)
        return _as_recorded(bench, edited(alone, lambda e: [replace(e, origin=nan.origin)]))
    if bench.kind == "wrong-result":
        return _as_audited(bench, seen)
    if bench.kind == "check":
        return _any_computation(bench, seen)
    if bench.run.reference and bench.kind in ("assertion", "exit"):
        return _differs_from_reference(bench, seen)
    if seen.step is None:
        raise Declined("it fails outside any computation that JAX has traced")
    if seen.failure and seen.failure.from_own_callback:
        raise Declined("the Python code of a callback raises it")
    guilty = _read(seen, seen.step.computation)
    bench.largest_input = guilty.largest_input
    if start := _first(bench, _made_up(bench, _printable(bench, guilty))):
        return guilty, start
    wanted = [(seen.step.computation, max(seen.step.call, 1))]
    again = bench.run.observer.observe(every_call=seen.step.call > 1, wanted=wanted)
    real = _read(again, seen.step.computation) if seen.step.computation in again.computations else guilty
    # An error that came again at the very same call is hardly a matter of luck. A crash may still be.
    steady = again.step == seen.step and bench.kind != "crash"
    return _as_recorded(bench, real, REPEAT_SECONDS if steady else seen.ending.seconds)


def _read(seen: Observation, computation: int) -> Program:
    try:
        return seen.program(computation)
    except Unreadable as error:
        raise Declined(f"its computation could not be captured ({error})") from None


def _printable(bench: Bench, program: Program) -> Program:
    """The program without what has no form in Python source."""
    try:
        bench.source(program, LastLine.HAND_OVER)
    except Unprintable as error:
        reasons = unprintable(program, bench.run.release)
        for reason in list(dict.fromkeys(reasons.values())) or [str(error)]:
            bench.run.note(f"Cannot print {reason}, so it is left out.")
        return removed(program, [equation for equation in program.equations if equation.id in reasons])
    return program


def _first(bench: Bench, candidates: Iterator[Program]) -> Program | None:
    bench.run.doing("find_a_start")
    return next(filter(None, map(bench.fails, candidates)), None)


def _made_up(bench: Bench, guilty: Program) -> Iterator[Program]:
    """Real arguments cost time and privacy, and most failures do not need them."""
    flat = flattened(guilty)
    failure = bench.run.result.failure
    if bench.last_phase:
        stopped = with_stopped_loops(flat, keep_conditions=False)
        yield from parts(stopped, failure.summary if failure else "")
        yield stopped
        yield from _spellings(bench, with_stopped_loops(guilty, keep_conditions=True))
        return
    # While it runs, a computation may take short cuts for zeros.
    ones = _filled(flat, ONES)
    if bench.kind != "hang" or surely_ends(ones):
        yield from parts(ones, failure.summary if failure else "")
    yield ones
    if bench.kind != "hang":
        yield from (with_stopped_loops(ones, keep_conditions=False), _filled(flat, Noise(0)))
        yield from _spellings(bench, guilty)


def _filled(program: Program, value: Value) -> Program:
    floats = [var for var in program.main.inputs if var.type.is_float]
    return replace(with_values(program, [(var, value) for var in floats]), filler=value)


def _spellings(bench: Bench, program: Program) -> Iterator[Program]:
    """A public function may do a little more or less than its primitive."""
    yield program
    names = {name for name, home in program.homes.items() if home.path}
    yield replace(program, exact=frozenset(n for n in names if has_public_form(n, bench.run.release)))


def _as_recorded(bench: Bench, guilty: Program, seconds: float = REPEAT_SECONDS) -> tuple[Program, Program]:
    """The computation with its real arguments, repeated and isolated if that is what it takes."""
    whole = replace(_printable(bench, guilty), filler=ONES)
    if bench.last_phase:
        whole = with_stopped_loops(whole, keep_conditions=True)
    if start := _first(bench, iter([flattened(whole), *_spellings(bench, whole)])):
        return guilty, start
    asserted = bench.with_assertion(whole) if bench.kind == "wrong-result" else whole
    repeats = min(max(int(REPEAT_SECONDS / seconds), FEWEST_REPEATS), MOST_REPEATS)
    try:
        established = asserted and bench.run.oracle.establish(
            bench.source(asserted), max(repeats, bench.run.options.attempts or 0)
        )
    except Unprintable as error:
        raise Declined(f"its computation cannot be printed ({error})") from None
    if established and (start := _first(bench, iter([whole]))):
        return guilty, start
    raise Declined("its computation does not fail that way on its own")


def _as_audited(bench: Bench, seen: Observation) -> tuple[Program, Program]:
    """The audit has judged this computation against rounding, which is too slow to do twice."""
    guilty = _read(seen, seen.last("wrong")["computation"])
    flat = replace(flattened(_printable(bench, guilty)), filler=ONES)
    bench.run.doing("find_a_start")
    if bench.run.reference is None and len(flat.main.outputs) == len(guilty.main.outputs):
        start = bench.asserting(flat, seen.last("wrong"))
        if start and bench.run.oracle.fails(bench.source(start)):
            return guilty, start
    return _as_recorded(bench, guilty)


def _any_computation(bench: Bench, seen: Observation) -> tuple[Program, Program]:
    numbers = [*([seen.step.computation] if seen.step else []), *seen.computations]
    for number in list(dict.fromkeys(numbers))[:MOST_COMPUTATIONS]:
        guilty = _read(seen, number)
        whole = _filled(flattened(_printable(bench, guilty)), ONES)
        if start := _first(bench, iter([whole, with_stopped_loops(whole, keep_conditions=False)])):
            return guilty, start
    raise Declined("none of its computations passes the test on its own")


def _differs_from_reference(bench: Bench, seen: Observation) -> tuple[Program, Program]:
    """One operation can be wrong both compiled and on its own. Then only the reference can tell."""
    run, complaint = bench.run, bench.run.result.failure
    assert complaint is not None
    again = run.observer.observe(wanted=[(None, 1)])
    aim_at(run, WRONG_RESULT, seen)
    for number in sorted(filter(again.has_arguments, again.computations))[:MOST_COMPUTATIONS]:
        guilty = _read(again, number)
        if start := _first(bench, iter([flattened(_printable(bench, guilty))])):
            return guilty, start
    aim_at(run, complaint, seen)
    raise Declined("none of its computations disagrees with the reference")
