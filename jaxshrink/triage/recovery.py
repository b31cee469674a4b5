"""From a report's text to a program that fails as reported, or to the reason why there is none."""

import dataclasses
import math
import re
from collections.abc import Iterator

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import read_header, without_header, write_header
from jaxshrink.execute.failure import exceptions_in
from jaxshrink.triage.attempt import SCRIPT, Attempt
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.misses import TOO_FEW_DEVICES, explain_miss, incomplete, is_for_a_device, lacks_hardware
from jaxshrink.triage.packages import OPTIONAL, package_of
from jaxshrink.triage.reported_environment import (
    BuiltEnvironment,
    JaxChoice,
    environment,
    jax_choices,
    neighbours,
    pinned_versions,
)
from jaxshrink.triage.reports import Claims, ReportedCode
from jaxshrink.triage.reports.programs import only_imports
from jaxshrink.triage.reports.snippets import REINDENTED

# Each may take the whole time limit.
MOST_ATTEMPTS = 12
MOST_DEVICES = 64
# A reported hang is believed after this long, or after half the time limit if that is less.
HANG_SECONDS = 60


@dataclasses.dataclass
class Recovery:
    """The attempts at one report."""

    claims: Claims
    launcher: Launcher
    settings: Settings
    misses: list[tuple[Attempt, ItemResult]] = dataclasses.field(default_factory=list)
    refusals: list[ItemResult] = dataclasses.field(default_factory=list)

    def reproduce(self, programs: list[ReportedCode]) -> Attempt | None:
        """The first attempt that fails as reported."""
        for program in programs:
            for attempt in self._attempts(program):
                if self._is_the_bug(attempt):
                    return attempt
                self.misses.append((attempt, explain_miss(attempt, self.claims)))
                if len(self.misses) >= MOST_ATTEMPTS:
                    return None
                if attempt.ending.limit:
                    break
        return None

    def best_miss(self) -> tuple[Attempt, ItemResult] | None:
        """The first program that ran decides, by the attempt that got furthest."""
        own = [miss for miss in self.misses if miss[0].program.code.endswith(self.misses[0][0].program.code)]
        return min(own, key=lambda miss: miss[1].status == "cannot-run", default=None)

    def why_not(self, main: ReportedCode) -> ItemResult:
        best = self.best_miss()
        main_was_refused = bool(main.packages - self.settings.allowed)
        if not best or (main_was_refused and best[1].status == "not-reproduced"):
            finding = self.refusals[0]  # what passed may be a workaround from a comment
        else:
            finding = best[1]
            finding.notes += dict.fromkeys(f"Not everything was run. {r.reason}" for r in self.refusals)
        finding.final = all(refusal.final for refusal in self.refusals)
        return finding

    def _attempts(self, program: ReportedCode) -> Iterator[Attempt]:
        if unknown := sorted(program.packages - self.settings.allowed):
            reason = (
                f"Its code imports {', '.join(unknown)}, which only --allow-package lets a report install."
            )
            lacks_more = program.flaw and not only_imports(program.code)
            refusal = incomplete(program.flaw) if lacks_more else ItemResult("cannot-run", reason)
            self.refusals.append(dataclasses.replace(refusal, files={SCRIPT: program.code.encode()}))
            return
        versions = self.claims.versions | _pins(program, self.settings)
        choices = jax_choices(versions, self.claims.opened)
        for choice in choices:
            try:
                yield (attempt := self._on_more_devices(self._run(program, choice, versions, [])))
            except UsageError as error:
                self.refusals.append(ItemResult("cannot-run", " ".join(str(error).split()), final=False))
                continue
            fails_otherwise = attempt.failure and self.misses[-1][1].status == "cannot-run"
            if choice is choices[0] and (attempt.needs_another_release or (choice.why and fails_otherwise)):
                listed = {choice.version for choice in choices}
                choices += [other for other in neighbours(choice.version) if other.version not in listed]
            elif program.flaw and not attempt.needs_another_release:  # no release supplies what it lacks
                return

    def _on_more_devices(self, attempt: Attempt) -> Attempt:
        """Most faults of sharding show on a CPU that acts as many devices."""
        wanted = attempt.failure and TOO_FEW_DEVICES.search(attempt.failure.message)
        count = math.prod(map(int, re.findall(r"\d+", wanted[1]))) if wanted else 0
        if not 1 < count <= MOST_DEVICES or self._is_the_bug(attempt):
            return attempt
        setting = f'import os\nos.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count={count}"\n'
        program = dataclasses.replace(attempt.program, code=setting + attempt.program.code)
        notes = [*attempt.notes, f"The CPU acted as {count} devices."]
        again = self._launch(program, attempt.built, notes, self.settings.max_time)
        is_telling = self._is_the_bug(again) or self.claims.platform == "cpu"
        return again if is_telling and not again.ending.limit else attempt

    def _run(
        self, program: ReportedCode, choice: JaxChoice, versions: dict[str, str], added: list[str]
    ) -> Attempt:
        """If a library imports a package that it does not require, run again with that `added`."""
        seconds = self.settings.max_time
        if self.claims.only_hangs:
            seconds = min(HANG_SECONDS, seconds / 2)
        built = environment(choice, versions, {*program.packages, *added}, self.claims.opened)
        notes = [f"The code {repair}." for repair in program.repairs]
        notes += [f"A library needed {package}, which was added." for package in added]
        attempt = self._launch(program, built, notes + built.notes, seconds)
        if attempt.failure and not self.claims.quotes(attempt.failure):
            for package in map(package_of, re.findall(r"No module named '(\w+)'", attempt.ending.output)):
                if package in (self.settings.allowed | OPTIONAL) - {*program.packages, *added}:
                    return self._run(program, choice, versions, [*added, package])
        return attempt

    def _launch(self, code: ReportedCode, built: BuiltEnvironment, notes: list[str], limit: float) -> Attempt:
        script = {SCRIPT: (write_header(built.header) + without_header(code.code)).encode()}
        ending = self.launcher.python(built.python, [SCRIPT], script, limit)
        return Attempt(code, built, script, ending, notes)

    def _is_the_bug(self, attempt: Attempt) -> bool:
        failure, claims = attempt.failure, self.claims
        if attempt.ending.limit == "time":
            # What an accelerator is made for may take a CPU that long with nothing wrong.
            return claims.only_hangs and not claims.blames_accelerator
        if not failure or lacks_hardware(failure, claims):
            return False
        if any(map(claims.quotes, exceptions_in(attempt.ending.output))):  # perhaps the final error's cause
            return True
        program = attempt.program
        from_a_placeholder = bool(program.flaw) and failure.error in ("TypeError", "AttributeError")
        # The error may come from what the code or this machine lacks.
        is_doubtful = bool(program.flaw) or REINDENTED in program.repairs or is_for_a_device(attempt, claims)
        return claims.is_reported(failure, attempt.needs_another_release or from_a_placeholder, is_doubtful)


def _pins(program: ReportedCode, settings: Settings) -> dict[str, str]:
    """The versions in the code's own header, which a jaxshrink repro has."""
    try:
        header = read_header(program.code)
    except UsageError:
        return {}
    return pinned_versions(header, settings) if header else {}
