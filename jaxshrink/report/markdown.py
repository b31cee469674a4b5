"""`report.md`, laid out like JAX's bug template. It holds no line or name from the user's code."""

import re

from jaxshrink.report.privacy import scrubbed
from jaxshrink.report.result import Place, Result
from jaxshrink.text import printable

MESSAGE_LINES, LINE_LENGTH = 25, 400
LONGEST_STABLEHLO = 20_000  # GitHub takes 65,536 characters for a whole issue


def report_markdown(result: Result, sentence: str, error: str, launcher: str = "") -> str:
    """`sentence` says how the repro fails, and `error` is what it printed when it was confirmed.

    `launcher` is the text of the file that runs it without the target.
    """
    assert result.repro is not None
    stablehlo = result.stablehlo
    lines = [line[:LINE_LENGTH] for line in scrubbed(error).splitlines()[:MESSAGE_LINES]]
    parts = ["### Description", _plain(sentence), _fenced("\n".join(lines)) if lines else ""]
    if result.rate:
        parts.append(f"It does not fail every time: about {result.rate:.0%} of runs do.")
    parts += ["#### Repro", _fenced(result.repro, "python"), _about_the_repro(result)]
    if result.target:
        parts += _without_hardware(result, launcher)
    if stablehlo and len(stablehlo) <= LONGEST_STABLEHLO:
        parts.append(
            f"<details>\n<summary>StableHLO</summary>\n\n{_fenced(scrubbed(stablehlo), 'mlir')}\n\n</details>"
        )
    parts += _section("Controls", _controls(result))
    parts += _section("What matters", result.what_matters)
    parts += _section(
        "Where the operations came from", [_origin(p) for p in result.origins if p.library or p.backward]
    )
    chains = [" <- ".join(f"`{place.operation}`" for place in chain) for chain in result.nan_chain]
    parts += _section(
        "What made the operands", [f"operand {i}: {chain}" for i, chain in enumerate(chains) if chain]
    )
    parts += _section(
        "Other failures met while shrinking", [_plain(scrubbed(f)) for f in result.other_failures]
    )
    parts += ["### System info (python version, jaxlib version, accelerator, etc.)", _fenced(_system(result))]
    return printable("\n\n".join(filter(None, parts))) + "\n"


def _about_the_repro(result: Result) -> str:
    if result.route == "installation":
        return "Even this trivial computation fails, so the installation is at fault, and not one program."
    if result.minimal_already:
        text = "This is the program as it was given. jaxshrink found nothing smaller that fails the same way."
    elif result.route == "source":
        text = (
            "jaxshrink reduced it from the source of a larger program, whose names and numbers it may hold."
        )
    else:
        names = "a few" if result.private_names else "none"
        values = "some" if result.real_values else "none"
        text = (
            f"jaxshrink reduced it from a computation of {result.before.equations:,} equations. "
            f"It holds {names} of that program's names, and {values} of its real values."
        )
    if result.files:
        text += f" It needs {', '.join(f'`{name}`' for name in result.files)} beside it."
    return text


def _without_hardware(result: Result, launcher: str) -> list[str]:
    return [
        f"No hardware was used. The repro was compiled for the {result.target} on a machine without one, "
        "which shows nothing of autotuning, errors at run time or wrong results. "
        f"To see the failure that way, save `{result.launcher}` beside `repro.py`, "
        f"and run `uv run {result.launcher}`.",
        f"<details>\n<summary>{result.launcher}</summary>\n\n{_fenced(launcher, 'python')}\n\n</details>",
    ]


def _controls(result: Result) -> list[str]:
    """What shows that the repro is a correct program, and no plain misuse with the same message."""
    if result.controls:
        return [f"The original and the repro both pass {control}." for control in result.controls]
    return (
        ["None was found: nothing is known under which the original passes."]
        if result.route == "source"
        else []
    )


def _origin(place: Place) -> str:
    where = f" from `{place.library}`" if place.library else ""
    return f"`{place.operation}`{where}{', in the backward pass' if place.backward else ''}"


def _system(result: Result) -> str:
    environment = result.environment
    device = f" ({environment.device})" if environment.device not in (None, environment.platform) else ""
    rows = {**environment.packages, "python": environment.python, "system": environment.system}
    rows |= {"platform": environment.platform + device} if environment.platform else {}
    rows |= {"os": scrubbed(environment.os_release)} if environment.os_release else {}
    rows |= {"hardware": "none was used"} if result.target else {}
    lines = [f"{name}: {value}" for name, value in rows.items()]
    lines += [scrubbed(f"{name}={value}")[:LINE_LENGTH] for name, value in environment.variables.items()]
    if environment.nvidia_smi and not result.target:
        lines += ["", "$ nvidia-smi", environment.nvidia_smi]
    return "\n".join(lines)


def _section(title: str, items: list[str]) -> list[str]:
    return [f"#### {title}", "\n".join(f"- {item}" for item in dict.fromkeys(items))] if items else []


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _plain(text: str) -> str:
    """Text that stays text: no markup, no mention, no link to an issue."""
    return re.sub(r"[\\`*_\[\]<>&#@|~$]", lambda found: f"\\{found[0]}", text)
