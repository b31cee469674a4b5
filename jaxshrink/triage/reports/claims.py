"""What a report says: which error, with which versions, on which platform."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from jaxshrink.failure import Failure, fingerprint, headline, raised
from jaxshrink.triage.reports.formats import Report

LONGEST_LINE = 2000
_VERSION = r"(\d{1,4}\.\d{1,4}(?:\.\d{1,4}){0,2})(?!\w)"
# "jax: 0.4.1", "jax==0.4.1", "JAX version v0.4.1", "jax-0.4.1", "| jax | 0.4.1 |"
_BETWEEN = r"(?:\[[\w,-]+\]|\.__version__)?[`*'\"]*(?: version(?: is)?)?(?:[ \t:=@|(`*'\"]+|-)v?"
_WORKED = re.compile(r"(?i)(?<!not )(?<!n't )(?<!longer )\b(?:work|fine\b|fixed|resolved|downgrad|passe)")
_CLAUSES = re.compile(r"[,;.] | but | while | whereas | and (?=fail|br|crash)")

_EXCEPTION = re.compile(r"(?<![\w])([A-Z]\w*(?:Error|Exception))(?:: +(\S.*)|:?[ \t]*$)", re.MULTILINE)
_SIGNALS = {
    "SIGSEGV": r"SIGSEGV|seg(?:mentation)? ?fault",
    "SIGABRT": r"SIGABRT|\babort(?:ed|s)?\b|Check failed|LLVM ERROR|terminate called",
    "SIGBUS": r"SIGBUS|bus error",
    "SIGFPE": r"SIGFPE|floating point exception",
    "SIGILL": r"SIGILL|illegal (?:hardware )?instruction",
}
_CRASH = re.compile(r"(?i)\bcrash|core dumped|kernel (?:died|dies|restart)")
_HANG = re.compile(r"(?i)\bhang(?:s|ing)?\b|deadlock|never (?:finish|return|end|terminate)|freezes|forever")
# What incomplete code ends with, and so no evidence of the bug unless the report names it.
_INCOMPLETE = ("NameError", "ImportError", "ModuleNotFoundError", "FileNotFoundError", "SyntaxError")

_PLATFORMS = {
    "metal": r"(?i:jax.metal|\bmetal\b|mps_client|\bMPS\b)",
    "tpu": r"(?i:\btpus?\b|libtpu|TpuDevice)",
    "gpu": r"(?i:\bgpus?\b|\bcuda|cudnn|cublas|\brocm|nvidia|GpuDevice)|\b(?:[AHV][12]00|RTX ?\d+|MI\d{3})",
    "cpu": r"(?i:\bcpus?\b|CpuDevice)",
}
_STATED_PLATFORM = re.compile(
    r"(?:Which accelerator\(s\) are you using\?\s*(?!\s|- \[)"
    r"|jax\.devices ?\([^)\n]*\):?\s*\[|device info:)(.*)"
)
_SAYS_NOTHING = re.compile(
    r"No GPU/TPU found.*|An NVIDIA GPU may be present.*|NVIDIA GPU info|- \[ \].*"
    r"|Unable to initialize backend.*|Composable transformations of.*"
)


@dataclass(frozen=True)
class Claims:
    errors: tuple[Failure, ...]
    signals: tuple[str, ...]
    crashes: bool
    hangs: bool
    versions: dict[str, str]  # by package, and "python"
    platform: str | None  # "cpu", "gpu", "tpu" or "metal"
    words: str  # the whole report, as fingerprints

    @property
    def summary(self) -> str | None:
        """The reported failure in one line."""
        named = [*(error.summary[:300] for error in self.errors), *self.signals]
        return next(iter(named), "a hang" if self.hangs else "a crash" if self.crashes else None)

    def is_reported(self, failure: Failure) -> bool:
        """Whether a run's failure is the one in the report."""
        if failure.kind == "crash":
            return failure.error in self.signals or (self.crashes and not self.signals)
        if any(_alike(error, failure) for error in self.errors):
            return True
        if failure.fingerprint.count(" ") >= 2 and failure.fingerprint in self.words:
            return True  # quoted without its class
        outdated = failure.error == "AttributeError" and "module" in failure.message
        return not (self.errors or self.signals or self.hangs or outdated or failure.error in _INCOMPLETE)


def read_claims(report: Report, packages: frozenset[str]) -> Claims:
    lines = [line[:LONGEST_LINE] for post in (report.title, *report.posts) for line in post.split("\n")]
    text = "\n".join(lines)
    return Claims(
        errors=_main_first(list(_errors(text))),
        signals=tuple(name for name, words in _SIGNALS.items() if re.search(words, text, re.IGNORECASE)),
        crashes=bool(_CRASH.search(text)),
        hangs=bool(_HANG.search(text)),
        versions=_versions(lines, packages),
        platform=_platform(report.title, text),
        words=" ".join(fingerprint(line) for line in dict.fromkeys(lines) if line.count(" ") >= 2),
    )


def _errors(text: str) -> Iterator[Failure]:
    for found in _EXCEPTION.finditer(text):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if not re.search(r"\b(?:except|raise|class|import)\b", before):
            # The line that says what is wrong may be the next one.
            following = text[found.end() : found.end() + LONGEST_LINE].split("\n")[1:3]
            continued = found[0].rstrip().endswith(":")
            message = re.sub(r" #\d+$", "", found[2] or "")  # a page puts the number after its title
            yield raised(None, found[1], "\n".join([message, *(following if continued else [])]))


def _main_first(errors: list[Failure]) -> tuple[Failure, ...]:
    """A long thread wanders, and the error that it quotes most often is its subject."""
    counts = Counter((error.error, error.fingerprint) for error in errors)
    return tuple(sorted(dict.fromkeys(errors), key=lambda error: -counts[error.error, error.fingerprint]))


def _alike(reported: Failure, seen: Failure) -> bool:
    """Looser than "the same failure": reporters shorten messages, and releases reword them."""
    renamed = reported.error == "RuntimeError" and seen.error.endswith("RuntimeError")
    if not (renamed or reported.same_place(seen)):
        return False
    names = [re.findall(r"'([\w.]+)'", headline(failure.message))[:1] for failure in (reported, seen)]
    if all(names) and names[0] != names[1]:
        return False  # the same complaint about another operation
    ours, theirs = seen.fingerprint.lower().split(), reported.fingerprint.lower().split()
    shared = sum(block.size for block in SequenceMatcher(None, ours, theirs).get_matching_blocks())
    return shared >= 0.7 * min(len(ours), len(theirs))


def _versions(lines: list[str], packages: frozenset[str]) -> dict[str, str]:
    """The versions around the best mention of JAX's. Later commenters have other ones."""
    names = "|".join(re.escape(name).replace(r"\-", "[-_]") for name in sorted({*packages, "python"}))
    mention = re.compile(rf"(?<![\w.-])({names})(/jaxlib)?{_BETWEEN}{_VERSION}", re.IGNORECASE)
    found: list[tuple[int, str, str]] = []
    for number, line in enumerate(lines):
        if "jaxlib version are you using?" in line:  # the answer is often a bare number
            answer = " ".join([line.partition("?")[2], *lines[number + 1 : number + 3]])
            if bare := re.match(rf"\s*v?{_VERSION}", answer):
                found.append((number, "jax", bare[1]))
        for clause in _CLAUSES.split(line):
            if not _WORKED.search(clause):
                found += [(number, m[1].lower().replace("_", "-"), m[3]) for m in mention.finditer(clause)]
    of_jax = [entry for entry in found if entry[1] == "jax"] or [e for e in found if e[1] == "jaxlib"]
    if not of_jax:
        return {name: version for _, name, version in reversed(found)}
    # What jax.print_environment_info() printed beats what anyone remembers.
    place, _, jax = next((e for e in of_jax if re.match(r"\s*jax: ", lines[e[0]])), of_jax[0])
    others = [number for number, _, version in of_jax if version != jax and number != place]
    start = max((number for number in others if number < place), default=-1)
    end = min((number for number in others if number > place), default=len(lines))
    near = sorted((e for e in found if start < e[0] < end), key=lambda entry: abs(entry[0] - place))
    return {name: version for _, name, version in reversed(near)} | {"jax": jax}


def _platform(title: str, text: str) -> str | None:
    text = _SAYS_NOTHING.sub("", text)
    # A report that lists the CPU among its devices needs no other hardware.
    stated = [name for line in _STATED_PLATFORM.findall(text)[:1] for name in _named(line)]
    if stated:
        return "cpu" if "cpu" in stated else stated[0]
    ticked = _named(" ".join(re.findall(r"- \[[xX]\] (\w+)", text)))
    if "cpu" in ticked:
        return "cpu"
    counts = ticked or _named(title) or _named(text)
    # In prose the CPU is mostly where it works, and Metal calls itself a GPU.
    accelerators = [name for name, _ in counts.most_common() if name != "cpu"]
    return "metal" if "metal" in counts else next(iter([*accelerators, *counts]), None)


def _named(text: str) -> Counter[str]:
    return +Counter({name: len(re.findall(words, text)) for name, words in _PLATFORMS.items()})
