"""What a report says: which error, with which versions, on which platform."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher

from jaxshrink.execute.failure import BACKEND_ERRORS, Failure, fingerprint, headline, raised
from jaxshrink.triage.reports.formats import Report
from jaxshrink.triage.reports.stated_versions import stated_versions

LONGEST_LINE = 2000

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
INCOMPLETE = ("NameError", "FileNotFoundError", "SyntaxError", "IndentationError")
_FAILS = re.compile(
    r"(?i)\berror|\bfail|\braise|\bthrow|exception|traceback|\bbr(?:oke|eak)|\bcrash|\breject|incompatib"
    r"|(?:\bnot|n't|no longer) (?:work|support|compatible)|cannot|can't|unable"
)
_WRONG_VALUE = re.compile(
    r"(?i)\bwrong|incorrect|inaccura|inconsisten|\bdiffer|mismatch|discrepan|disagree|accuracy|precision loss"
    r"|unexpected (?:result|output|value)|\bexpected|should (?:be|return|give|print)|instead of"
    r"|(?:not|n't) match|\bnans?\b"
)

_PLATFORMS = {
    "metal": r"(?i:jax.metal|Apple GPU|\bmetal\b|mps_client|\bMPS\b)",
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
    named_errors: frozenset[str]  # the classes that it mentions, with or without a message
    fails: bool  # whether it speaks of any failure
    wrong_value: bool  # whether a value, which may be a NaN, is the complaint
    platform_in_prose: bool  # whether it names an accelerator outside its system information
    opened: datetime | None

    @property
    def only_hangs(self) -> bool:
        return self.hangs and not self.errors

    @property
    def blames_accelerator(self) -> bool:
        return self.platform_in_prose and self.platform not in (None, "cpu")

    @property
    def summary(self) -> str | None:
        """The reported failure in one line."""
        named = [*(error.summary[:300] for error in self.errors), *self.signals]
        return next(iter(named), "a hang" if self.hangs else "a crash" if self.crashes else None)

    def quotes(self, failure: Failure) -> bool:
        """Whether the report has this error's words, with or without its class."""
        if any(error.fingerprint and alike(error, failure) for error in self.errors):
            return True
        return failure.fingerprint.count(" ") >= 2 and failure.fingerprint in self.words

    def is_reported(
        self, failure: Failure, must_be_quoted: bool = False, must_be_named: bool = False
    ) -> bool:
        """Whether a run's failure is the one in the report."""
        if failure.kind == "crash":
            return failure.error in self.signals or (self.crashes and not self.signals)
        if self.quotes(failure):
            return True
        # With no message to compare, only an error that our own way of running cannot explain.
        if failure.error in INCOMPLETE or must_be_quoted:
            return False
        if self.errors or self.signals or self.hangs:
            messages = [error.fingerprint for error in self.errors if error.same_place(failure)]
            return bool(messages) and not any(messages)
        if failure.error in ("AssertionError", *BACKEND_ERRORS, *self.named_errors):
            return True
        return self.fails and not self.named_errors and not must_be_named


def read_claims(report: Report, packages: frozenset[str]) -> Claims:
    lines = [line[:LONGEST_LINE] for post in (report.title, *report.posts) for line in post.split("\n")]
    text = "\n".join(lines)
    errors = _main_first(list(_errors(text)))
    signals = tuple(name for name, words in _SIGNALS.items() if re.search(words, text, re.IGNORECASE))
    # A thread wanders, so the kind of complaint is taken from where it starts.
    description = "\n".join([report.title, *report.posts[:1]])[: 100 * LONGEST_LINE]
    of_values = report.title if errors or signals else description
    return Claims(
        errors=errors,
        signals=signals,
        crashes=bool(_CRASH.search(text)),
        hangs=bool(_HANG.search(text)),
        versions=stated_versions(lines, packages),
        platform=_platform(report.title, text),
        words=" ".join(map(fingerprint, filter(_may_quote_an_error, dict.fromkeys(lines)))),
        named_errors=frozenset(re.findall(r"(?<![A-Za-z])[A-Z]\w{1,60}Error\b", text)),
        fails=bool(_FAILS.search(description)),
        wrong_value=bool(_WRONG_VALUE.search(re.sub(r"(?im)^#+ .*expected.*", "", of_values))),
        platform_in_prose=bool(_named(_prose(description)).keys() - {"cpu"}),
        opened=report.opened,
    )


def _may_quote_an_error(line: str) -> bool:
    """A message in the code's own `raise` is no sign that anyone saw it."""
    return line.count(" ") >= 2 and not line.lstrip().startswith("raise ")


def _prose(description: str) -> str:
    """Without the system information, which lists what the reporter has and not what matters."""
    text = re.sub(r"(?ims)^#+ (?:System info \(|What jax/jaxlib version).*", "", description)
    text = re.sub(r"(?im)^(?:- (?:GPU/TPU model|CUDA version)|device info:).*", "", text)
    return _SAYS_NOTHING.sub("", text)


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


def alike(reported: Failure, seen: Failure) -> bool:
    """Looser than "the same failure": reporters shorten messages, and releases reword them."""
    renamed = reported.error == "RuntimeError" and seen.error.endswith("RuntimeError")
    if not (renamed or reported.same_place(seen)):
        return False
    names = [re.findall(r"(?<!\w)'([\w.]+)", headline(failure.message))[:1] for failure in (reported, seen)]
    if all(names) and names[0] != names[1]:
        return False  # the same complaint about another operation
    said = headline(reported.message)
    # A bracket that was cut in two keeps words that a whole one loses, so ours is cut at the same place.
    kept = len(said) if said.count("(") > said.count(")") else None
    ours = fingerprint(headline(seen.message)[:kept]).lower().split()
    theirs = reported.fingerprint.lower().split()
    shared = sum(block.size for block in SequenceMatcher(None, ours, theirs).get_matching_blocks())
    return shared >= 0.7 * min(len(ours), len(theirs))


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
