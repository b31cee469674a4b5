"""Join the source passes to a live JAX."""

import json
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from jaxshrink import source
from jaxshrink.errors import Declined
from jaxshrink.execute.environments import pins_of
from jaxshrink.execute.machines import Source
from jaxshrink.execute.session import Session
from jaxshrink.judge import Candidate, Control, Judge, harm
from jaxshrink.recording.workplace import Workplace
from jaxshrink.reduce import Checkpoints, Repro
from jaxshrink.reduce.routes.python.disarming import DISARMING, drop_outward_statements
from jaxshrink.reduce.routes.python.origins import Origins
from jaxshrink.reduce.routes.python.project import Project
from jaxshrink.search import Pass, Search
from jaxshrink.source import Code, CodeContext
from jaxshrink.symptoms import Diagnosis, SourceRules
from jaxshrink.symptoms.in_source import possible_controls, stays_of_the_place, terms_for

# The instrumented run is slower than a plain one.
FOLLOW_PATIENCE = 3
QUICK_SECONDS = 2.5  # for a slower program, finding controls would use up a short search
FAR_FROM_SMALL = 200  # tokens
ENDING_SECONDS, CONTROL_SECONDS = 4, 5
# Edits make loops endless. Before an error in tracing, no computation runs much longer than a whole check.
EXECUTION_SECONDS, EXECUTION_PATIENCE = 1.0, 3


class Reduction:
    def __init__(self, session: Session, diagnosis: Diagnosis, rules: SourceRules) -> None:
        self._session, self._diagnosis, self._rules = session, diagnosis, rules
        self._judge, self._trials, self._log = diagnosis.judge, diagnosis.trials, session.log
        self._origins = Origins(diagnosis.evidence)
        self._workplace: Workplace | None = None  # the files that a candidate finds in its folder
        self._execution_seconds = self._trials.criterion.execution_seconds
        self._most_origins: int | None = None
        is_slow = diagnosis.evidence.first.ending.seconds > QUICK_SECONDS
        self._stays_whole = is_slow and diagnosis.needs_no_small_repro

    def run(self, checkpoints: Checkpoints) -> Repro:
        # A new worker must import the program's libraries and compile its eager operations again.
        self._trials.allow_at_least(2 * self._diagnosis.recording.ending.seconds)
        self._log.doing("merge")
        original = self._start()
        if self._stays_whole:
            self._most_origins = 1  # where it failed; all its other lines are still there
            return self._alone_if_it_can_be(self._disarmed(original), checkpoints)
        original = self._tidied(original)
        on_any_terms = self._judge.also(*self._origins.stays(original))
        terms = terms_for(self._diagnosis, self._rules, original, has_controls=True)
        self._judge = lenient = on_any_terms.also(*terms.stays)
        controls, start = self._controls(self._disarmed(original), terms.allowed(source.OPENING))
        if not controls:
            terms = terms_for(self._diagnosis, self._rules, original, has_controls=False)
        if terms.note:
            self._log.note(terms.note)
        opening, passes, closing = map(terms.allowed, (source.OPENING, terms.passes, source.CLOSING))
        is_harmless = not lenient.harm_in(self._candidate(start))
        self._judge = on_any_terms.also(*controls, *terms.stays, stays_harmless=is_harmless)
        search = checkpoints.search(
            self._diagnosis,
            start,
            key=lambda code: code.key,
            fails=self._accepted,
            repro=self._repro,
            size=lambda code: f"{code.tokens:,} tokens",
        )
        if controls and start.tokens > FAR_FROM_SMALL and not self._diagnosis.needs_no_small_repro:
            search.consider(self._shortcut(start, lenient, opening, passes))
        for step in opening:
            search.run(step)
        if terms.keeps_the_place:
            self._judge = self._judge.also(*stays_of_the_place(self._diagnosis.failure, search.best))
        search.run_until_stable(passes)
        if self._trials.was_flaky_all_along(self._source(search.best.text), twice=False):
            search.run_until_stable(passes)
        if any([search.run(step) for step in closing]):  # noqa: C419  (each must run)
            search.run_until_stable(passes)
        return self._alone_if_it_can_be(self._ended(search.best), checkpoints)

    def _shortcut(
        self, start: Code, lenient: Judge, opening: list[Pass[Code]], passes: list[Pass[Code]]
    ) -> Code:
        """A proposal for the judge. Made-up values often break a control on the way, and not at the end."""

        def fails(code: Code) -> Code | None:
            return code if lenient.accepts(self._candidate(code)) else None

        search = self._searched(opening, start, lambda code: code.key, fails)
        if search.best.tokens <= FAR_FROM_SMALL:
            search.run_until_stable(passes)
        return search.best

    def _alone_if_it_can_be(self, best: Code, checkpoints: Checkpoints) -> Repro:
        """In an empty folder."""
        workplace, self._workplace = self._workplace, None
        if workplace and not (self._accepted(best) and checkpoints.confirm(self._repro(best))):
            self._workplace = workplace
        return self._repro(best)

    def _source(self, text: str) -> Source:
        return Source(text, {}, self._workplace.furnish if self._workplace else None, self._execution_seconds)

    def _candidate(self, code: Code) -> Candidate:
        return Candidate(self._source(code.text), code)

    def _accepted(self, code: Code) -> Code | None:
        outcome = self._judge.accepts(self._candidate(code))
        if outcome and self._rules.from_tracing:
            limit = max(EXECUTION_SECONDS, EXECUTION_PATIENCE * outcome.seconds)
            self._execution_seconds = min(limit, self._execution_seconds)
        return code if outcome else None

    def _repro(self, code: Code) -> Repro:
        fields: dict[str, Any] = {"origins": self._origins.of(code.text)[: self._most_origins]}
        needed = self._workplace.needed if self._workplace else []
        if names := ", ".join(path.name for path in needed[:5]):
            fields["notes"] = [
                f"The repro still needs the program's files ({names}). Run it where the program ran."
            ]
        elif self._workplace:
            fields["notes"] = [
                "The repro was confirmed among the program's files. Run it where the program ran."
            ]
        pins = pins_of(self._session.machine.host.python, code.packages)
        return Repro(
            self._candidate(code), self._judge, self._diagnosis, "source", fields, pins, program=self._program
        )

    def _start(self) -> Code:
        """The first form of the program that fails within the walls."""
        for code in self._forms():
            if self._judge.accepts_with_patience(self._candidate(code), self._session.options.attempts or 5):
                self._program = self._source(code.text)
                return code
        if self._session.reference:
            raise Declined("its source does not both fail here and pass at the reference")
        raise Declined("its source does not fail the same way when it is confined, with no network")

    def _forms(self) -> Iterator[Code]:
        """One that does not reach outside is best. Last come those without what cannot run confined."""
        evidence = self._diagnosis.evidence
        for code in self._as_one_file():
            if (edits := drop_outward_statements(code)) and (quiet := code.edited(edits)):
                is_a_check = self._diagnosis.failure.is_a_verdict  # which may compare what a file holds
                yield from [code, quiet] if is_a_check else [quiet, code]
            else:
                yield code
        known = dict(evidence.patches)
        evidence.again("to see what it needs from outside")
        if evidence.patches != known:
            yield from self._as_one_file()

    def _as_one_file(self) -> Iterator[Code]:
        for text, workplace in Project(self._diagnosis.evidence).forms():
            files = frozenset(path.name for path in workplace.needed if path.suffix != ".py")
            if code := source.read(
                text, CodeContext(self._follow, files, while_tracing=self._rules.from_one_call)
            ):
                if not workplace.needed:  # an empty folder first saves a run at the end
                    self._workplace = None
                    yield code
                self._workplace = workplace
                yield code
            else:
                raise Declined("its syntax is newer than the Python that runs jaxshrink")

    def _tidied(self, start: Code) -> Code:
        """Every edit drops what is unused. If the program needs some of that, leave it to the passes."""
        tidy = start.edited([])
        return (tidy and self._accepted(tidy)) or start.keeping_unused_names()

    def _disarmed(self, original: Code) -> Code:
        def key(code: Code) -> tuple[int, Any]:
            return len(harm.outward_steps(code.text)), code.key

        return self._after(DISARMING, original, key)

    def _controls(self, original: Code, opening: list[Pass[Code]]) -> tuple[list[Control], Code]:
        """And the code that passes under them. A whole program may be too slow, or fail later on."""
        tried = possible_controls(self._diagnosis, self._rules)
        seconds = max(CONTROL_SECONDS, 2 * self._diagnosis.recording.ending.seconds)
        for passes in ([], opening) if tried else ():
            code = self._after(passes, original, lambda code: code.key)
            self._log.doing("find_controls")
            if controls := self._judge.controls_of(self._candidate(code), tried, seconds):
                return controls, code
        return [], original

    def _after(self, passes: list[Pass[Code]], start: Code, key: Callable[[Code], Any]) -> Code:
        return self._searched(passes, start, key, self._accepted).best

    def _searched(
        self,
        passes: list[Pass[Code]],
        start: Code,
        key: Callable[[Code], Any],
        fails: Callable[[Code], Code | None],
    ) -> Search[Code]:
        """A search that has run each pass once, and saves no checkpoint."""
        search = Search(start, key=key, fails=fails, jobs=self._session.machine.jobs, ledger=self._log.ledger)
        for step in passes:
            search.run(step)
        return search

    def _follow(self, text: str, instrumented: str) -> list[dict[str, Any]]:
        machine, hang_after = self._session.machine, self._session.options.hang_after
        self._log.count_check()
        with tempfile.NamedTemporaryFile("r", dir=machine.scratch) as log:
            seconds = FOLLOW_PATIENCE * self._trials.seconds + (hang_after or 0)
            how = {"instrumented": instrumented, "log": log.name, "at_once": self._rules.ends_the_process}
            machine.ask("follow", self._source(text), seconds, hang_after, **how)
            return [json.loads(line) for line in log if line.endswith("\n")]

    def _ended(self, best: Code) -> Code:
        """A control has shown already that the repro can end well."""
        if self._judge.contract.controls or not (self._rules.from_tracing or source.claim(best)):
            return best

        def passes(code: Code) -> bool:
            self._log.count_check()
            seconds = min(ENDING_SECONDS, self._trials.seconds)
            return self._session.machine.check(self._source(code.text), seconds).passed

        self._log.doing("mend_the_ending")
        mended = source.with_an_ending(best, passes, lambda code: bool(self._accepted(code)))
        if mended is None:
            self._log.note(
                "The code after the failure is gone, so the repro may fail otherwise once that is fixed."
            )
        return mended or best
