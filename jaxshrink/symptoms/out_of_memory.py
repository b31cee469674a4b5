"""The backend cannot allocate what a computation needs."""

from jaxshrink.program import Program
from jaxshrink.report import Findings
from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind

LARGEST_ARRAYS = 5


class MemoryBench(StepBench):
    size_passes = []  # smaller sizes would fill the machine's memory in earnest

    def fails(self, program: Program) -> Program | None:
        if program.largest_input > self.guilty.largest_input:
            return None  # the repro would run out of memory before it came to the computation
        return super().fails(program)

    def findings(self, guilty: Program) -> Findings:
        operations = [equation for equation in guilty.equations if not equation.editable_blocks]
        arrays = [(var.type, e.primitive, e.origin.user) for e in operations for var in e.results]
        arrays += [(var.type, "an argument", None) for var in guilty.main.inputs]
        lines = ["The backend ran out of memory. The computation's largest arrays are:"]
        for type, maker, frame in sorted(dict.fromkeys(arrays), key=lambda a: -a[0].size)[:LARGEST_ARRAYS]:
            where = f" at {frame.file}:{frame.line}" if frame and not self.session.options.private else ""
            lines.append(f"  {type} from {maker.rpartition('.')[2]}{where}")
        self.session.log.note("\n".join(lines), shareable=True)
        return {}


OUT_OF_MEMORY = Symptom(
    of_kind("out-of-memory"),
    bench=MemoryBench,
    source=SourceRules(from_a_step=True, keeps_sizes=True),
    may_be_the_installation=True,
    passing_is_telling=False,
)
