"""The backend cannot allocate what a computation needs."""

import contextlib
import math
from dataclasses import dataclass
from functools import cached_property

from rich.filesize import decimal

from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.program import Equation, Program
from jaxshrink.judge import Stay
from jaxshrink.recording import Evidence, Unreadable
from jaxshrink.report import Fields
from jaxshrink.symptoms.bench.bench import Stages
from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import Sighting, SourceRules, Symptom, of_kind

LARGEST_ARRAYS = 5
MOST_LINES = 3  # for one buffer
NEGLIGIBLE = 1000  # a buffer this many times smaller than the largest is not listed
ELEMENT_BYTES = 4


@dataclass(frozen=True)
class MemoryPlan:
    """The compiler's own analysis of one computation, in bytes."""

    needs: dict[str, int]  # for its temporaries, its results and its arguments
    capacity: int  # of the device
    buffers: list[tuple[int, str, list[int], str]]  # the largest: bytes, dtype, shape and primitive

    def is_kept_by(self, smaller: "MemoryPlan") -> bool:
        """Whether `smaller` lacks memory for the same purpose.

        Otherwise any array that the compiler had fused away would do as a repro, by becoming a result.
        """
        purpose = max(self.needs, key=self.needs.__getitem__)
        need = self.needs[purpose]
        # More than the device has, so that no check fills it. Twice as much, if there is plenty to spare.
        least = max(min(need, self.capacity), min(need // 2, 2 * self.capacity))
        most_besides = max(sum(self.needs.values()) - need, self.capacity // 2)
        besides = sum(smaller.needs.values()) - smaller.needs[purpose]
        return smaller.needs[purpose] >= least and besides <= most_besides


class MemoryBench(StepBench):
    size_passes = []  # without a plan, smaller sizes would fill the machine's memory in earnest
    may_skip_optimizing = False

    @cached_property
    def plan(self) -> MemoryPlan | None:
        """The guilty computation's. None if the compiler has none, or a kernel's own memory was lacking."""
        return self._plan_of(self.printable(self.guilty)) if self.failure.kind == "out-of-memory" else None

    def _plan_of(self, program: Program) -> MemoryPlan | None:
        answer = self.ask("memory", program)
        return MemoryPlan(**answer) if answer and any(answer["needs"].values()) else None

    def stages(self, start: Program) -> Stages:
        if self.plan:
            self.size_passes = graph.COARSE_SIZES
        return super().stages(start)

    def stays(self) -> list[Stay]:
        # With a larger argument, the repro would run out of memory before it came to the computation.
        small = Stay("arguments that fit", lambda program: program.largest_input <= self.guilty.largest_input)
        return [small, Stay("what the memory is needed for", self._keeps_the_plan), *super().stays()]

    def _keeps_the_plan(self, program: Program) -> bool:
        return not self.plan or bool((smaller := self._plan_of(program)) and self.plan.is_kept_by(smaller))

    def readable(self, program: Program) -> Program | None:
        if self.runs_without_jit(program) and program.equation_count > 1:
            return None  # nothing would be fused, so the plan would not be that of the repro
        return super().readable(program)

    def tell(self, guilty: Program) -> Fields:
        lines = self._largest_buffers(guilty, self.plan) if self.plan else self._largest_arrays(guilty)
        self.found("\n  ".join(lines))
        return {}

    def _largest_buffers(self, guilty: Program, plan: MemoryPlan) -> list[str]:
        needs = ", ".join(f"{decimal(size)} for {purpose}" for purpose, size in plan.needs.items())
        room = f"The device has {decimal(plan.capacity)}."
        if self.recording.platform == "cpu":
            room = f"The run may use {decimal(int(min(plan.capacity, self.session.machine.host.memory)))}."
        lines = [f"{room} The compiler plans {needs}. Its largest buffers:"]
        for size, dtype, shape, primitive in plan.buffers:
            if size * NEGLIGIBLE >= plan.buffers[0][0]:
                named = [e for e in guilty.equations if _short_name(e) == primitive]
                # A buffer has another size if it is one device's part of an array.
                makers = [e for e in named if any(var.type.size == math.prod(shape) for var in e.results)]
                maker = "an argument" if primitive == "parameter" else primitive
                type = f"{dtype}[{','.join(map(str, shape))}]"
                lines.append(f"{decimal(size)}, {type} from {maker}{self._where(makers or named)}")
        return lines

    def _largest_arrays(self, guilty: Program) -> list[str]:
        operations = [equation for equation in guilty.equations if not equation.editable_blocks]
        arrays = [(var.type, _short_name(e) + self._where([e])) for e in operations for var in e.results]
        arrays += [(var.type, "an argument") for var in guilty.main.inputs]
        largest = sorted(dict.fromkeys(arrays), key=lambda array: -array[0].size)[:LARGEST_ARRAYS]
        heading = "The backend ran out of memory. The computation's largest arrays are:"
        return [heading, *(f"{type} from {maker}" for type, maker in largest)]

    def _where(self, equations: list[Equation]) -> str:
        frames = [equation.origin.user for equation in equations]
        lines = list(dict.fromkeys(f"{frame.file}:{frame.line}" for frame in frames if frame))
        if not lines or len(lines) > MOST_LINES or self.session.options.private:
            return ""
        return f" at {' or '.join(lines)}"


def recognise(evidence: Evidence) -> Sighting | None:
    """Some kernels do not say why they fail. An array that cannot fit is reason enough."""
    failure, recording = evidence.failure, evidence.recording
    if failure and failure.kind == "runtime-error" and recording.step:
        with contextlib.suppress(Unreadable):
            elements = recording.program(recording.step.computation).largest_array
            if elements * ELEMENT_BYTES > evidence.session.machine.host.memory:
                return failure, recording
    return of_kind("out-of-memory")(evidence)


def _short_name(equation: Equation) -> str:
    return equation.primitive.rpartition(".")[2]


OUT_OF_MEMORY = Symptom(
    recognise,
    bench=MemoryBench,
    source=SourceRules(from_a_step=True, only_deletes=True),
    may_be_the_installation=True,
    passing_is_telling=False,
)
