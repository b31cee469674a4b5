"""What the passes on a Program need from a live JAX: its types, its values, and whether it still fails."""

import contextlib
import io
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxshrink.emit import LastLine, Unprintable, emit
from jaxshrink.failure import Phase
from jaxshrink.graph.loops import surely_ends
from jaxshrink.oracle import Runner, Source
from jaxshrink.program import ZEROS, Assertion, Data, Fill, Program, Style, Type, Value
from jaxshrink.program.decode import decode_type, decode_value
from jaxshrink.program.edits import settled
from jaxshrink.report import count_tokens
from jaxshrink.run import Run
from jaxshrink.search import Pass, Search

JOB_SECONDS = 30
# A spelling that traces to one more equation must save this many tokens.
TOKENS_PER_EQUATION = 20
PRIVATE_IMPORT_TOKENS = 100


@dataclass
class Bench:
    run: Run
    flavour: str | None = None  # of a wrong result: a search never goes from wrong numbers to NaNs
    largest_input: float = math.inf  # of the guilty computation, in elements
    _answers: dict[tuple[str, bytes], Any] = field(default_factory=dict)

    @property
    def kind(self) -> str | None:
        return self.run.result.kind

    @property
    def last_phase(self) -> Phase | None:
        """The phase after which a check may stop. None if the failure needs the computation to run."""
        phase = self.run.result.failure.phase if self.run.result.failure else None
        return phase if phase in ("lower", "compile") else None

    def source(self, program: Program, ending: LastLine | None = None) -> Source:
        by_kind = {"wrong-result": LastLine.AGREE, "nan": LastLine.NO_NAN}
        ending = ending or by_kind.get(self.kind or "", LastLine.CALL if self.last_phase else LastLine.WAIT)
        module = emit(program, self.run.release, ending)
        return Source(module.text, module.files)

    def ask(self, job: str, program: Program, ending: LastLine = LastLine.HAND_OVER) -> Any:
        """The answer of one of the probe's jobs, or None if JAX refuses the program."""
        with contextlib.suppress(Unprintable):
            source = self.source(program, ending)
            if (job, source.digest) not in self._answers:
                self._answers[job, source.digest] = self._job(self.run.runner, job, source)
            return self._answers[job, source.digest]
        return None

    def settle(self, program: Program) -> Program | None:
        return settled(program, self._types)

    def fails(self, program: Program) -> Program | None:
        """The program, if it shows the failure and would end once that is fixed."""
        if self.kind == "wrong-result":
            asserted = self.with_assertion(program) if self.ends(program) else None
            return asserted if asserted and self.run.oracle.fails(self.source(asserted)) else None
        if self.kind == "out-of-memory" and program.largest_input > self.largest_input:
            return None  # the repro would run out of memory before it came to the computation
        try:
            source = self.source(program)
        except Unprintable:
            return None
        # An endless loop would use up the time limit, unless the check stops before it runs.
        if self.last_phase is None and not self.ends(program):
            return None
        return program if self.run.oracle.fails(source, self.last_phase) and self.ends(program) else None

    def with_assertion(self, program: Program) -> Program | None:
        """The program with the assertion that shows its wrong result, if it truly has one."""
        expected = None
        self.run.count_check()
        if self.run.reference is None:
            found = self.ask("compare", program)
        else:
            source = self.source(program, LastLine.HAND_OVER)
            results = self._job(self.run.reference, "results", source)
            if results is None:
                return None
            expected = list(map(decode_value, results))
            files = {
                f"expected-{i}.npy": _saved(v, a.type)
                for i, (v, a) in enumerate(zip(expected, program.main.outputs))
            }
            with_files = replace(source, files={**source.files, **files})
            found = self._job(self.run.runner, "compare", with_files, expected=list(files))
        return self.asserting(program, found, expected)

    def asserting(self, program: Program, found: Any, expected: list[Value] | None = None) -> Program | None:
        """`found` is the probe's account of a wrong result."""
        if not found or found["flavour"] != (self.flavour or found["flavour"]):
            return None
        self.flavour, output = found["flavour"], found["output"]
        element = None if found["element"] is None else tuple(found["element"])
        assertion = Assertion(
            output, element, found["rtol"], found["atol"], expected[output] if expected else None
        )
        return replace(program, assertion=assertion)

    @property
    def record_values(self) -> Pass[Program]:
        """A pass that lets the next ones cut the program without changing what is left of it."""

        def record(search: Search[Program]) -> None:
            if not search.best.recorded:
                source = self.source(search.best, LastLine.NOTE)
                values = {n: decode_value(v) for n, v in self._job(self.run.runner, "record", source) or ()}
                search.best = replace(search.best, recorded=values or {-1: ZEROS})

        return Pass("record_values", record)

    def reading_cost(self, program: Program) -> int:
        """The key of the last search, which changes only how the repro is written."""
        text, equations = self.source(program).text, self.ask("count", program)
        private = PRIVATE_IMPORT_TOKENS * text.count("jax._src")
        return int(count_tokens(text) + private + TOKENS_PER_EQUATION * equations)

    def readable(self, program: Program) -> Program | None:
        """The program, unless its style would leave an operation to numpy, which the check cannot see."""
        outside_jit = Style.EAGER in program.style or self.kind == "wrong-result"
        jax_arrays = Style.JNP in program.style and all(var.type.shape for var in program.main.inputs)
        if outside_jit and program.style & (Style.OPERATORS | Style.INDEXING) and not jax_arrays:
            return None
        return None if self.ask("count", program) is None else program

    def ends(self, program: Program) -> bool:
        return bool(program.context.lower_for or surely_ends(program) or self.ask("ends", program))

    def _types(self, program: Program) -> dict[int, Type] | None:
        answer = self.ask("types", program, LastLine.NOTE)
        return answer and {number: decode_type(answer["types"][i]) for number, i in answer["variables"]}

    def _job(self, runner: Runner, job: str, source: Source, **options: Any) -> Any:
        return runner.run(source, max(JOB_SECONDS, self.run.oracle.seconds), job=job, **options).value


def _saved(value: Value, type: Type) -> bytes:
    array = value.array if isinstance(value, Data) else np.arange(type.size).reshape(type.shape)
    np.save(buffer := io.BytesIO(), np.full(type.shape, value.scalar) if isinstance(value, Fill) else array)
    return buffer.getvalue()
