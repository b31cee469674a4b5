"""An oddity in the numbers is the cause only if the program's own failure goes away when it is mended."""

import functools
from dataclasses import dataclass

from jaxshrink.execute.session import Finding, Run
from jaxshrink.probe.protocol import ProgramFailed
from jaxshrink.recording import Evidence, Recording


@dataclass(frozen=True)
class Suspect:
    name: str  # begins the sentence "... is not the cause"
    mended: str  # begins the sentence "..., the program passes"
    mend: str = ""  # its name in probe/record/mends.py
    # Then it is blamed only with proof. Otherwise it is a fault of JAX's in itself, unless it is ruled out.
    may_be_on_purpose: bool = True


RULES = "With each function's own derivative in the place of its custom rule"
USERS_RULE = Suspect("A custom rule that differs from its function's derivative", RULES, "the user's rules")
LIBRARYS_RULE = Suspect(USERS_RULE.name, RULES, "all rules")
STOP_GRADIENT = Suspect("`stop_gradient`", "With the gradient let through", "stop_gradient")
A_NAN = Suspect("A NaN that the program computes", "With 0 in the place of each NaN", "NaNs")
WRONG_MAP = Suspect("A `vmap` that differs from a loop", "With a loop for each `vmap`", "vmap", False)
RUNNING_AHEAD = Suspect("That the program runs ahead of its computations", "With a wait after each call")
WRONG_RESULT = Suspect(
    "A compiled result that differs from its operations one at a time",
    "With the results of its operations one at a time",
    may_be_on_purpose=False,
)


@functools.lru_cache(maxsize=8)
def is_the_cause(evidence: Evidence, suspect: Suspect, mended: Recording | None = None) -> bool:
    """Runs the program with the suspect mended, unless that run is given, and tells what it shows."""
    if evidence.session.options.compare or evidence.failure is None:
        return True  # the user has asked for any oddity
    if mended is None and evidence.can_run_again:
        mended = evidence.again("with a suspect mended", mend=suspect.mend, every_call=suspect is A_NAN)
    is_gone = _is_gone(evidence.recording, mended) if mended else None
    how, found = suspect.mended[0].lower() + suspect.mended[1:], evidence.session.log.found
    if is_gone:
        runs = evidence.recording.run, Run("the program", "passes", how)
        found(Finding("cause", f"{suspect.mended}, the program's failure is gone.", runs).published())
    elif is_gone is False:
        runs = evidence.recording.run, Run("the program", "fails", how)
        sentence = f"{suspect.name} is not the cause: {how}, the program fails at the same line."
        found(Finding("ruled out", sentence, runs).published())
    return not suspect.may_be_on_purpose if is_gone is None else is_gone


def _is_gone(original: Recording, mended: Recording) -> bool | None:
    """None if the run does not tell, as when it was cut short, or the mend made it fail earlier."""
    before, after = original.last(ProgramFailed), mended.last(ProgramFailed)
    if after is None:
        return True if mended.ending.status == 0 else None
    if not (before and before.place and after.place and (after.error == before.error or mended.ending.tries)):
        return None
    (file, line, _), (new_file, new_line, _) = before.place[0], after.place[0]
    if new_file != file or new_line < line:
        return None
    return bool(new_line > line)
