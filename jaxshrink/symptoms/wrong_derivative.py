"""A derivative disagrees with finite differences or with the other mode, or `vmap` with a loop."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Failure
from jaxshrink.execute.session import Finding, Run
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.graph.control import Part, unwrapped
from jaxshrink.jaxpr.graph.dtypes import widened
from jaxshrink.jaxpr.graph.starts import only
from jaxshrink.jaxpr.graph.surgery import rebuilt
from jaxshrink.jaxpr.program import Equation, Program, Style, Var
from jaxshrink.jaxpr.program.model import CUSTOM_RULES, DERIVATIVES
from jaxshrink.jaxpr.program.transformations import is_checked
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.recording import Evidence
from jaxshrink.report import Place
from jaxshrink.symptoms import suspects
from jaxshrink.symptoms.bench import Start
from jaxshrink.symptoms.bench.checked import CheckedBench
from jaxshrink.symptoms.bench.places import place_of
from jaxshrink.symptoms.symptom import (
    Sighting,
    Symptom,
    doubts_its_numbers,
    same_words,
    with_transformed_values,
)

WRONG = Failure("wrong-derivative", "trace", "AssertionError", "Not equal to tolerance")
MOST_RULES, MOST_USES = 12, 4  # that are judged one by one; and of each rule
RIGHT = {"check": "none"}  # the verdict on a derivative that surely is
CHECKED = "against finite differences"
BY_DESIGN = replace(suspects.WRONG_MAP, may_be_on_purpose=True)
REPEATING = ("scan", "while", "vmap")


def failed_check(evidence: Evidence) -> Sighting | None:
    checks = [event for event in evidence.recording.events(TransformationSaved) if event.why == "check_grads"]
    if checks and evidence.failure and evidence.failure.error == "AssertionError":
        return WRONG, evidence.recording
    return None


def suspect(failure: Failure, evidence: Evidence) -> Sighting | None:
    transforms = any(event.why == "used" for event in evidence.recording.events(TransformationSaved))
    if transforms and doubts_its_numbers(evidence) and not failed_check(evidence):
        return failure, with_transformed_values(evidence)
    return None


class DerivativeBench(CheckedBench):
    job = "wrong_derivative"

    def start(self) -> Start:
        for guilty, program in self.saved(self.recording, "check_grads", *DERIVATIVES):
            # If only a `stop_gradient` makes the check fail, then that is what its author needs to see.
            wholes = dict.fromkeys([_let_through(program), program])
            if start := self._first_start(form for whole in wholes for form in self._in_both_widths(whole)):
                return Start(guilty, self._wrong_rule(start) or start)
        stops = False
        for guilty, program in self.saved(self.recording, "first call", *DERIVATIVES):
            stops = stops or any(map(_is_called_by_name, program.walk("stop_gradient")))
            start = self._first_start(self._in_both_widths(_let_through(program)))
            if start and (start := self._if_it_is_the_cause(start)):
                return Start(guilty, start)
        if stops and self.evidence.failure and not self.session.options.compare:
            suspects.is_the_cause(self.evidence, suspects.STOP_GRADIENT)  # it gets a finding, and no repro
        raise Declined("none of its derivatives was shown to be wrong and to cause the failure")

    def readable(self, program: Program) -> Program | None:
        """`check_grads` takes its tolerances from the dtypes."""
        return None if Style.NO_DTYPES in program.style else super().readable(program)

    def _first_start(self, forms: Iterable[Program]) -> Program | None:
        for form in forms:
            self.hold_to(*self.stays_of(form))
            if start := self.accepted(form):
                return start
        return None

    def _if_it_is_the_cause(self, start: Program) -> Program | None:
        """A custom rule may differ on purpose, as one that clips does. JAX may be wrong besides."""
        rules = [rule for rule in start.walk(*CUSTOM_RULES) if not _is_jaxs_own(rule)]
        if rules and (bare := self._first_start([unwrapped(start, [(rule, 0) for rule in rules])])):
            start = bare
        elif rules:
            self.hold_to(*self.stays_of(start))
            of_the_user = [rule for rule in rules if not rule.origin.library]
            needs_more = len(of_the_user) < len(rules) and not (
                of_the_user and self.verdict(unwrapped(start, [(rule, 0) for rule in of_the_user])) == RIGHT
            )
            if not suspects.is_the_cause(
                self.evidence, suspects.LIBRARYS_RULE if needs_more else suspects.USERS_RULE
            ):
                return None
        return self._wrong_rule(start) or start

    def _in_both_widths(self, program: Program) -> Iterator[Program]:
        """Finite differences say little in 32 bits. A later pass goes back to them if they do."""
        if not program.context.x64 and (wide := self.settle(widened(program))):
            yield wide
        yield program

    def _wrong_rule(self, program: Program) -> Program | None:
        """Judge each custom rule on its own, on the arguments that it gets in the program."""
        uses: dict[str, list[Equation]] = {}
        for equation in program.walk(*CUSTOM_RULES):
            uses.setdefault(_description(equation), []).append(equation)
        program = self.with_recorded_values(program) if uses else program
        judged, wrong, right = list(uses.items())[:MOST_RULES], None, {}
        for description, equations in judged:
            # In a first layer, the argument whose derivative is wrong may be a constant.
            alone = [_alone(program, equation) for equation in reversed(equations[-MOST_USES:])]
            if failing := self.first_failing(alone):
                self.found(f"{description} is wrong.", Run("that rule alone", "fails", CHECKED))
                self.evidence.suspects += tuple(self._results_of(equations[0]))
                wrong = wrong or failing
            elif len(equations) <= MOST_USES and all(self.verdict(one) == RIGHT for one in alone):
                right[description] = _acquittal(program, description, equations)
        # A rule may be wrong only on the values of a later round, or of another member of a batch.
        for description, equations in [] if wrong else judged:
            if self.verdict(unwrapped(program, [(equation, 0) for equation in equations])) == RIGHT:
                without = Run("the function without that rule", "passes", CHECKED)
                self.found(f"{description} matters: without that rule, the derivative is right.", without)
                right.pop(description, None)
        for sentence in filter(None, right.values()):
            self.found(sentence, Run("that rule alone", "passes", CHECKED))
        return wrong

    def _results_of(self, rule: Equation) -> Iterator[Place]:
        """The lines on which the rule computes what it returns."""
        block = rule.blocks[-1]
        for equation in block.equations:
            if not set(equation.results).isdisjoint(block.outputs):
                yield place_of(self.evidence.subject, equation.primitive, equation.origin)


def _let_through(program: Program) -> Program:
    """Without `stop_gradient`, with which finite differences disagree on every release."""
    gone = {equation.results[0].id: equation.operands[0] for equation in program.walk("stop_gradient")}
    if not gone:
        return program
    return rebuilt(program, lambda e: [] if e.primitive == "stop_gradient" else [e], gone)


def _is_called_by_name(stop: Equation) -> bool:
    """And is no part of another of JAX's functions, as in `softmax`."""
    return stop.origin.function in (None, "jax.lax.stop_gradient")


def _is_jaxs_own(rule: Equation) -> bool:
    """Then all its equations come from one line, the one that calls it."""
    lines = {inner.origin[:2] for block in rule.blocks for inner in block.walk()}
    return all(block.equations for block in rule.blocks) and lines == {rule.origin[:2]}


def _nests_around(program: Program, rule: Equation) -> list[Part]:
    blocks = [(e, i, block) for e in program.equations for i, block in enumerate(e.editable_blocks)]
    return [(e, i) for e, i, block in blocks if not is_checked(e) and rule in block.walk()]


def _alone(program: Program, rule: Equation) -> Program:
    """A check of all the rule's results. Through a nest, some might never reach what is checked."""
    bare = only(unwrapped(program, _nests_around(program, rule)), [rule])

    def checking(equation: Equation) -> list[Equation]:
        if not is_checked(equation):
            return [equation]
        return [replace(equation, blocks=(replace(equation.blocks[0], outputs=rule.results),))]

    return rebuilt(bare, checking, sweep=True)


def _acquittal(program: Program, description: str, uses: list[Equation]) -> str | None:
    """Only the first value of each variable is recorded, and that not always."""
    if any(isinstance(atom, Var) and atom.id not in program.recorded for e in uses for atom in e.operands):
        return None
    if any(nest.primitive in REPEATING for use in uses for nest, _ in _nests_around(program, use)):
        return f"{description} agrees with finite differences on the first values that it gets."
    return f"{description} is right: it agrees with finite differences where it is used."


def _description(equation: Equation) -> str:
    rule = equation.origin.library or equation.origin.user
    frames = [inner.origin.library or inner.origin.user for inner in equation.blocks[0].equations]
    name = f" `{rule.function}`" if rule and rule.function.isidentifier() else ""
    of = (
        f" of `{frames[-1].function}`" if frames and frames[-1] and frames[-1].function.isidentifier() else ""
    )
    where = f" ({rule.file}:{rule.line})" if rule else ""
    return f"The {equation.primitive} rule{name}{of}{where}"


class MapBench(CheckedBench):
    job = "wrong_map"
    polish_passes = graph.POLISH_OF_ANY_VALUES

    def start(self) -> Start:
        for guilty, program in self.saved(self.recording, "first call", "vmap"):
            draws_by_design = any("rbg" in type.dtype for type in program.types)  # other numbers under vmap
            if draws_by_design and self.session.options.compare:
                continue
            if start := self.first_failing([program]):
                if not suspects.is_the_cause(
                    self.evidence, BY_DESIGN if draws_by_design else suspects.WRONG_MAP
                ):
                    raise Declined("it fails with a loop for each vmap too")
                if draws_by_design:
                    sentence = "Your code: under `vmap`, keys of the kind `rbg` draw other numbers by design."
                    runs = self.recording.run, Run("the program", "passes", "with a loop for each `vmap`")
                    self.session.log.found(Finding("blame", sentence, runs, blames="user").published())
                return Start(guilty, start)
        raise Declined("none of its vmaps differs from a loop")


FAILED_CHECK = Symptom(
    failed_check,
    "Gives a wrong derivative{where}",
    DerivativeBench,
    criterion=same_words,
    steady_in=("trace",),
    is_in_tracing=True,
    passing_is_telling=False,
)
WRONG_DERIVATIVE = replace(FAILED_CHECK, recognise=lambda evidence: suspect(WRONG, evidence))
WRONG_MAP = replace(
    FAILED_CHECK,
    recognise=lambda evidence: suspect(replace(WRONG, kind="wrong-result"), evidence),
    sentence="Gives another result under vmap than in a loop{where}",
    bench=MapBench,
    is_in_tracing=False,  # the kernel for a batch may be what is wrong
)
