"""Run the user's program under the probe."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxshrink import processes
from jaxshrink.observe.observation import Observation
from jaxshrink.oracle import Runner, Step, read_step


@dataclass(frozen=True)
class Target:
    """What `python SCRIPT ARGS` or `python -m SCRIPT ARGS` would run, in the folder `cwd`."""

    script: str
    args: tuple[str, ...]
    module: bool
    home: Path  # the first entry of sys.path
    cwd: Path


@dataclass
class Observer:
    runner: Runner
    target: Target
    hang_after: float | None = None
    on_step: Callable[[Step | None], None] = lambda step: None
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def observe(
        self, *, every_call: bool = False, audit: bool = False, wanted: Sequence[tuple[int | None, int]] = ()
    ) -> Observation:
        """Run the program once. By default only compilations and first calls are heard, which is cheap.

        `audit` checks each call's results. `wanted` names calls whose real arguments are saved, as
        (computation or None for all, call).
        """
        machine, target = self.runner.machine, self.target
        folder = self.runner.scratch / f"observation-{next(self._numbers)}"
        folder.mkdir()
        marker = folder / "step"
        command = machine.probe(
            "record.observer",
            folder=str(folder),
            script=target.script,
            module=target.module,
            home=str(target.home),
            args=target.args,
            flags=list(machine.flags),
            every_call=every_call or audit or self.hang_after is not None,
            audit=audit,
            wanted=wanted,
        )

        def hangs() -> bool:
            self.runner.tick()
            self.on_step(step := read_step(marker))
            return bool(step and self.hang_after and step.seconds > self.hang_after)

        self.runner.release_device()
        env = {**machine.environment, "JAX_TRACEBACK_FILTERING": "off"}
        ending = processes.run(command, cwd=target.cwd, env=env, memory=machine.memory, watch=hangs)
        self.on_step(None)
        return Observation(folder, ending, read_step(marker))
