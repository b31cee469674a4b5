"""A compiler with no device: programs run on the CPU, and are also compiled for the target."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jaxshrink.errors import JaxshrinkError
from jaxshrink.failure import Failure, headline
from jaxshrink.machines.host import Host
from jaxshrink.machines.machine import Machine
from jaxshrink.machines.source import Outcome, Source
from jaxshrink.machines.target import NEEDS_THE_DEVICE, Target

TARGET_VARIABLE = "JAXSHRINK_TARGET"  # `probe/boot.py` reads it
LAUNCHER = "without_device.py"  # goes beside repro.py, and runs it


class TargetMachine(Machine):
    def __init__(
        self, target: Target, host: Host, scratch: Path, jobs: int, tick: Callable[[], None]
    ) -> None:
        self._skipped = scratch / "skipped"
        description = {"platform": target.platform, "config": target.config, "skipped": str(self._skipped)}
        environment = {**host.environment, TARGET_VARIABLE: json.dumps(description)}
        super().__init__(replace(host, environment=environment), scratch, jobs, tick)
        self.target: Target = target

    def use_one_process(self) -> None:
        """There is no device to take turns on."""

    def expect(self, failure: Failure, platform: str | None) -> None:
        if failure.error == NEEDS_THE_DEVICE:
            raise JaxshrinkError(
                f"The program cannot go on without the device: {headline(failure.message)[:400]}\n"
                "Nothing fails before that. Run jaxshrink on the device, without --target."
            )

    def unchecked(self) -> list[str]:
        lines = self._skipped.read_text(encoding="utf-8").splitlines() if self._skipped.exists() else []
        return list(dict.fromkeys(lines))

    def run_plainly(self, source: Source, seconds: float) -> Outcome:
        """Run the launcher, which runs repro.py. So one run confirms both files."""
        files = {LAUNCHER: self.target.launcher_of("repro.py").encode(), **source.files}
        return self._run_file(LAUNCHER, replace(source, files=files), seconds)
