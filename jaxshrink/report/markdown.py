"""`report.md`, laid out like JAX's bug template. It holds no line or name from the user's code."""

import re

from jaxshrink.report.attachments import ZIP_FILE
from jaxshrink.report.privacy import scrubbed
from jaxshrink.report.result import Result
from jaxshrink.report.topics import TOPICS
from jaxshrink.text import counted, printable

# GitHub takes 65,536 characters for a whole issue. With these limits, a report has room to spare.
MESSAGE_LINES, MOST_ITEMS, LINE_LENGTH = 25, 12, 300
LONGEST_REPRO, LONGEST_REPORT = 25_000, 60_000
_LIVE = re.compile(
    r"(?P<code>(?<![\w`])`[^`]+`(?!`))"
    r"|(?P<link>(?<!`)(?=[^\s`]*(?:://|www\.|@\w|#\d|(?i:gh-)\d|:\w+:|\b[\da-f]{7,40}\b))[^\s`]+(?!\S))"
    r"|[\\`*_\[\]<>&#@|~$]"
)


def report_markdown(result: Result, error: str, launcher: str = "") -> str:
    """`error` is what the repro printed when it was confirmed, and `launcher` runs it without the target."""
    assert result.repro is not None
    lines = [line[:LINE_LENGTH] for line in scrubbed(error).splitlines()[:MESSAGE_LINES]]
    parts = ["### Description", *_sentences(result, "failure"), fenced("\n".join(lines)) if lines else ""]
    parts += ["#### Repro"]
    parts += [fenced(result.repro, "python") if len(result.repro) <= LONGEST_REPRO else ""]
    parts += [_about_the_repro(result), *(_without_hardware(result, launcher) if result.target else [])]
    parts += ["#### What it costs", _table(result.costs)] if result.costs else []
    for topic, headings in TOPICS.items():
        if topic != "failure" and (items := _sentences(result, topic)):
            parts += [f"#### {headings.in_the_report}", "\n".join(f"- {item}" for item in items)]
    system = ["### System info (python version, jaxlib version, accelerator, etc.)", fenced(_system(result))]
    stablehlo = _folded("StableHLO", scrubbed(result.stablehlo), "mlir") if result.stablehlo else ""
    if sum(len(part) + 2 for part in [*parts, stablehlo, *system]) > LONGEST_REPORT:
        stablehlo = ""
    return printable("\n\n".join(filter(None, [*parts, stablehlo, *system]))) + "\n"


def needs_a_zip(result: Result) -> bool:
    return bool(result.files) or len(result.repro or "") > LONGEST_REPRO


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
            f"jaxshrink reduced it from a computation of {counted(result.before.equations, 'equation')}. "
            f"It holds {names} of that program's names, and {values} of its real values."
        )
    if needs_a_zip(result):
        what = "with the data that it loads" if result.files else "which is too long for an issue"
        text += f" The attached `{ZIP_FILE}` holds the repro, {what}."
    return text


def _without_hardware(result: Result, launcher: str) -> list[str]:
    return [
        f"No hardware was used. The repro was compiled for the {result.target} on a machine without one, "
        "which shows nothing of autotuning, errors at run time or wrong results. "
        f"To see the failure that way, save `{result.launcher}` beside `repro.py`, "
        f"and run `uv run {result.launcher}`.",
        _folded(str(result.launcher), launcher, "python"),
    ]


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


def _sentences(result: Result, topic: str) -> list[str]:
    lines = [
        line for finding in result.findings if finding.topic == topic for line in finding.public.splitlines()
    ]
    return [_plain(line[:LINE_LENGTH]) for line in dict.fromkeys(lines)][:MOST_ITEMS]


def _table(rows: list[list[str]]) -> str:
    headings, *body = [f"| {' | '.join(map(_plain, row))} |" for row in rows]
    return "\n".join([headings, "|---" * len(rows[0]) + "|", *body])


def _folded(title: str, text: str, language: str) -> str:
    return f"<details>\n<summary>{title}</summary>\n\n{fenced(text, language)}\n\n</details>"


def fenced(text: str, language: str = "text") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _plain(text: str) -> str:
    """Text that stays text. Code keeps its backquotes, and what GitHub would turn into a link gets some."""

    def inert(found: re.Match[str]) -> str:
        return found["code"] or (f"`{found['link']}`" if found["link"] else f"\\{found[0]}")

    return _LIVE.sub(inert, text)
