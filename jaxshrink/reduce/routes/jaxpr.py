"""Reduce the guilty computation, and print it."""

import itertools
from functools import partial

from jaxshrink.errors import Declined
from jaxshrink.execute.environments import pins_of
from jaxshrink.execute.session import Session
from jaxshrink.jaxpr.graph.names import private_names, with_made_up_names
from jaxshrink.jaxpr.graph.simplicity import simplicity
from jaxshrink.jaxpr.program import Equation, Program
from jaxshrink.reduce import Checkpoints, Repro
from jaxshrink.report import Fields, Size
from jaxshrink.symptoms import Diagnosis
from jaxshrink.symptoms.bench import Bench
from jaxshrink.symptoms.bench.places import place_of
from jaxshrink.text import counted, third_party_imports


def reduce(session: Session, diagnosis: Diagnosis, checkpoints: Checkpoints) -> Repro | Declined:
    if diagnosis.symptom.bench is None:
        return Declined("it fails outside any computation that JAX has traced")
    bench = diagnosis.symptom.bench(diagnosis.evidence, diagnosis.recording, diagnosis.judge)
    session.machine.warm_up(session.machine.jobs)
    try:
        return _reduced(session, diagnosis, bench, checkpoints)
    except Declined as reason:
        return reason


def _reduced(session: Session, diagnosis: Diagnosis, bench: Bench, checkpoints: Checkpoints) -> Repro:
    session.log.doing("find_a_start")
    guilty, start = bench.start()
    if bench.may_skip_optimizing and bench.last_phase != "lower":
        diagnosis.trials.skip_optimizing(bench.candidate(start))
    if session.options.private:
        start = _anonymous(bench, start)
    before = Size(guilty.equation_count, guilty.largest_array, diagnosis.evidence.tokens)
    repro = partial(_as_repro, diagnosis, bench, guilty, {"before": before, **bench.tell(guilty)})
    search = partial(checkpoints.search, diagnosis, fails=bench.accepted, repro=repro, size=_in_words)

    reducing = search(start, key=simplicity, settle=bench.settle)
    stages = bench.stages(start)
    for step in itertools.chain(*stages[:-1]):
        reducing.run(step)
    reducing.run_until_stable(stages[-1])
    # If the failure is flaky after all, the search has given up on edits that would have worked.
    if diagnosis.trials.was_flaky_all_along(bench.source(reducing.best), diagnosis.symptom.may_be_lucky):
        reducing.run_until_stable(stages[-1])

    polishing = search(reducing.best, key=bench.reading_cost, settle=bench.readable)
    polishing.run_until_stable(bench.polish_passes)
    return repro(polishing.best)


def _anonymous(bench: Bench, program: Program) -> Program:
    renamed, real_names = with_made_up_names(program)
    bench.trials.criterion.real_names.update(real_names)
    return (real_names and bench.accepted(renamed)) or program


def _operation(equation: Equation) -> str:
    return (
        equation.params["path"].replace(":", ".")
        if equation.primitive == "public_call"
        else equation.primitive
    )


def _in_words(program: Program) -> str:
    return counted(program.equation_count, "equation")


def _as_repro(diagnosis: Diagnosis, bench: Bench, guilty: Program, known: Fields, program: Program) -> Repro:
    source, subject = bench.source(program), diagnosis.evidence.subject
    equations = [equation for equation in program.equations if equation.primitive != "jit"]
    # A pass may put a simpler operation in the place of the user's. Their line has no such operation.
    recorded = {(equation.primitive, equation.origin) for equation in guilty.equations}
    placed = [e for e in equations if e.blocks or (e.primitive, e.origin) in recorded]
    fields = {
        **known,
        "after": Size(program.equation_count, program.largest_array),
        "primitives": sorted(_operation(equation) for equation in equations),
        "origins": [place_of(subject, _operation(equation), equation.origin) for equation in placed],
        "other_failures": [other.summary[:300] for other in list(diagnosis.trials.criterion.others.values())],
        "private_names": private_names(program),
    }
    libraries = third_party_imports(source.text)
    pins = pins_of(bench.session.machine.host.python, libraries)
    if libraries:
        names = " and ".join(sorted(libraries))
        fields["notes"] = [f"The repro needs a part of {names}, so the bug may be there, and not in JAX."]
    return Repro(
        bench.candidate(program),
        bench.judge,
        diagnosis,
        "graph",
        fields,
        pins,
        (bench, program),
        guilty=guilty,
    )
