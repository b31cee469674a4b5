"""Whose bug it is, as far as a confirmed repro and its controls show."""

import re

from jaxshrink.execute.session import Blame, Finding, Run
from jaxshrink.report.result import Result

UNKNOWN = "Not known: no run showed whether the fault is in your code, in a library or in JAX."
# Under these a plain misuse fails as well. It may pass without `jit`, or without a transformation.
TELLING = re.compile("at the reference|on the CPU|on cpu")
WRONG_RULE = re.compile(r"The custom_\w+ rule.* \((\S+):\d+\) (?:is wrong|matters)")


def verdict(result: Result, libraries: list[str], may_be_by_design: bool) -> Finding:
    """`libraries` are those that the repro imports besides JAX."""
    blame, whose, why = _judged(result, libraries, may_be_by_design)
    runs = (Run("the repro" if result.repro else "the program", "fails"),)
    if blame == "unknown":
        return Finding("blame", UNKNOWN, runs, blames=blame)
    public = "" if blame == "user" else f"{'A library' if blame == 'library' else whose}: {why}."
    return Finding("blame", f"{whose}: {why}.", runs, public, blame)


def _judged(result: Result, libraries: list[str], may_be_by_design: bool) -> tuple[Blame, str, str]:
    if result.route == "installation":
        return "installation", "The installation", "even 1 + 1 fails the same way"
    if rule := next(filter(None, map(WRONG_RULE.match, result.why)), None):
        why = "a custom derivative rule disagrees with finite differences"
        if any(place.library and place.library.startswith(f"{rule[1]}:") for place in result.origins):
            return "library", f"The library {rule[1].split('/')[0]}", why
        return "user", "Your code", why
    why = _passes_elsewhere(result) or ("" if may_be_by_design else _speaks_for_itself(result))
    if not (result.repro and why):
        return "unknown", "", ""
    if libraries and result.route == "graph":
        return "library", f"The library {' or '.join(libraries)}", f"{why}, and needs a part of it"
    return ("unknown", "", "") if libraries else ("jax", "JAX or XLA", why)


def _passes_elsewhere(result: Result) -> str:
    # Any program compiles faster with a part of the compiler turned off.
    if (result.guilty_pass or result.guilty_flag) and result.kind != "slowdown":
        return "the repro passes with a part of the compiler turned off"
    if control := TELLING.search(" ".join([*result.controls, *result.what_matters])):
        return f"the repro passes {control[0]}"
    if result.newest and result.newest.verdict == "passes":
        return "the repro passes on the newest release"
    return ""


def _speaks_for_itself(result: Result) -> str:
    # A kernel can crash or go wrong by its author's mistake, and a custom rule can be wrong.
    if result.route != "graph" or any(re.match("pallas_call|custom_|ffi", p) for p in result.primitives):
        return ""
    return {
        "wrong-result": "two ways to run the repro disagree by more than rounding",
        "wrong-derivative": "the repro's derivative is wrong, and it has no custom rule",
        "crash": "the repro ends the process with a signal, and has no kernel",
        "compile-error": "JAX accepts and lowers the repro, and then the compiler fails",
    }.get(result.kind or "", "")
