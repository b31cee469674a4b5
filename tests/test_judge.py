"""The contract and the judge, on a machine that is a table of outcomes."""

import itertools
from types import SimpleNamespace

import pytest

from jaxshrink.errors import Declined
from jaxshrink.execute.confinement import Means
from jaxshrink.execute.failure import Failure
from jaxshrink.execute.machines import Isolation, Outcome, Source
from jaxshrink.execute.session import Finding
from jaxshrink.judge import Candidate, Contract, Control, Judge, SameFailure, Stay, Trials, harm

BUG = Failure("trace-error", "trace", "TypeError", "cannot add shapes (5,) and (6,)")
FAILS, PASSES = Outcome(BUG), Outcome()
WITHOUT_JIT = Control("without jit")


class Table:
    """Its rows are by a source's text, or by that and how it is run. A source with no row passes."""

    jobs, isolation, unoptimized, starts_processes = 1, Isolation.WARM, "nothing", True
    host = SimpleNamespace(means=Means("overlay", witnessed=True))

    def __init__(self, rows):
        self.rows, self.runs = rows, []

    def check(self, source, seconds, control=None, **_):
        self.runs.append(source.text)
        row = self.rows.get((source.text, control), self.rows.get(source.text, PASSES))
        return row if isinstance(row, Outcome) else next(row)

    def run_plainly(self, source, seconds):
        return self.check(source, seconds, "plainly")

    def tick(self):
        pass

    def restart_workers(self):
        pass


def judge_on(rows, flaky=False, **contract):
    failure = SameFailure(BUG)
    return Judge(Contract(failure, **contract), Trials(Table(rows), failure, 1, may_be_flaky=flaky))


def candidate(text, **more):
    return Candidate(Source(text), text, **more)


def verdict(judge, text, **more):
    outcome = judge.confirms(candidate(text, **more), Source(text))
    return outcome.clause(private=False) if isinstance(outcome, Declined) else "confirmed"


def test_the_same_failure_may_have_other_sizes_but_no_other_words():
    smaller = Outcome(Failure("trace-error", "trace", "TypeError", "cannot add shapes (1,) and (2,)"))
    other = Outcome(Failure("trace-error", "trace", "TypeError", "cannot add a string"))
    judge = judge_on({"smaller": smaller, "other": other, "slow": Outcome(limit="time")})
    accepted = [text for text in ("smaller", "other", "slow", "passing") if judge.accepts(candidate(text))]
    assert accepted == ["smaller"]


def test_a_misuse_with_the_same_message_fails_under_the_control_too():
    judge = judge_on({"bug": FAILS, ("bug", "without jit"): PASSES, "misuse": FAILS})
    assert judge.accepts(candidate("misuse"))
    controls = judge.controls_of(candidate("bug"), [WITHOUT_JIT, Control("without vmap")], 1)
    assert controls == [WITHOUT_JIT]
    assert judge.also(*controls).accepts(candidate("bug"))
    assert not judge.also(*controls).accepts(candidate("misuse"))


def test_what_is_true_of_every_release_is_refused_to_the_end():
    reference = Control("at the reference", Table({"truism": FAILS}))
    judge = judge_on({"bug": FAILS, "truism": FAILS}, controls=(reference,))
    assert verdict(judge, "bug") == "confirmed"
    assert verdict(judge, "truism") != "confirmed"


def test_what_must_stay_is_asked_before_a_run_unless_it_is_costly():
    asked = []
    stays = Stay("the scan", lambda text: "scan" in text), Stay("the values", asked.append, is_costly=True)
    judge = judge_on({"scan": FAILS, "vmap": FAILS}, stays=stays)
    assert not any(judge.accepts(candidate(text)) for text in ("vmap", "passing_scan", "scan"))
    assert (asked, "vmap" in judge.trials.machine.runs) == (["scan"], False)


def test_a_source_is_run_once():
    judge = judge_on({"bug": FAILS})
    assert judge.accepts(candidate("bug")) and judge.also(Stay("anything", bool)).accepts(candidate("bug"))
    assert judge.trials.machine.runs == ["bug"]


def test_a_failure_that_only_a_warm_worker_shows_is_not_confirmed():
    assert "run plainly" in verdict(judge_on({"bug": FAILS, ("bug", "plainly"): PASSES}), "bug")


def test_a_search_without_optimizing_is_made_again_with_it_if_its_result_is_not_confirmed():
    trials = judge_on({"bug": FAILS}).trials
    trials.skip_optimizing(candidate("passes when unoptimized"))
    assert trials.machine.unoptimized == "nothing"
    trials.skip_optimizing(candidate("bug"))
    assert trials.machine.unoptimized == "all"
    trials.machine.unoptimized = "nothing"  # as at the end of a route
    assert trials.take_more_care(Source("bug"))
    trials.skip_optimizing_operations()
    trials.skip_optimizing(candidate("bug"))
    assert (trials.machine.unoptimized, trials.machine.isolation) == ("nothing", Isolation.WARM)


def test_a_program_that_fails_only_when_optimized_is_searched_that_way():
    def is_optimized():
        return trials.machine.unoptimized == "nothing"

    in_a_worker = (FAILS if is_optimized() else PASSES for _ in itertools.count())
    trials = judge_on({("bug", "plainly"): FAILS, "bug": in_a_worker}).trials
    trials.skip_optimizing_operations()
    assert trials.establish(Source("bug"))
    assert is_optimized() and trials.machine.isolation == Isolation.WARM


def test_a_flaky_failure_is_repeated_and_counted():
    judge = judge_on({"bug": itertools.cycle([PASSES, PASSES, FAILS])}, flaky=True)
    assert judge.accepts_with_patience(candidate("bug"), attempts=5)
    assert 0.25 < judge.trials.rate < 0.4


def test_a_private_result_holds_no_real_values():
    judge = judge_on({"bug": FAILS}, is_private=True)
    assert "--private" in verdict(judge, "bug")
    assert verdict(judge, "bug", has_real_values=False) == "confirmed"


def test_a_candidate_that_tried_to_do_harm_may_lead_on_but_is_never_the_result():
    judge = judge_on({"clear": Outcome(BUG, tries=("deletes /home/user/runs",))})
    assert judge.accepts(candidate("clear"))
    assert not judge.also(stays_harmless=True).accepts(candidate("clear"))
    assert "deletes /home/user/runs" in verdict(judge, "clear")


def test_a_write_counts_as_harm_unless_it_was_seen_to_stay_in_its_folder():
    needed, unreached = "np.save('x', 1); f(np.load('x'))", "np.save(path, f())"
    disarmed = harm.without(unreached, harm.outward_steps(unreached))
    judge = judge_on({needed: FAILS, unreached: FAILS, disarmed: FAILS})
    assert verdict(judge, needed) == "confirmed"
    assert "may write" in verdict(judge, unreached)


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("from shutil import rmtree as clear\natexit.register(clear, folder)", [harm.DELETES]),
        ("import subprocess as sp\nsp.run(['ls'])", [harm.STARTS]),
        ("requests = []\nrequests.append(1)", []),
        ("urllib.request.urlopen(url)", [harm.CONNECTS]),
        ("(home / 'log').open('a')", [harm.WRITES]),
        ("open('data').read().replace('a', 'b'); items.remove(1); os.environ['A'] = 'w'", []),
    ],
)
def test_outward_steps_are_found_in_code_that_never_ran(text, phrases):
    assert [step.phrase for step in harm.outward_steps(text)] == phrases


def test_there_is_no_finding_without_a_run():
    with pytest.raises(ValueError, match="No run"):
        Finding("cause", "The rule is wrong.", ())
