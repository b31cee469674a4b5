"""What a batch asks of each item, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from jaxshrink.triage.launcher import Files
from jaxshrink.triage.packages import KNOWN

Status = Literal["reduced", "not-reproduced", "needs-hardware", "needs-repro", "cannot-run", "error"]


@dataclass(frozen=True)
class Settings:
    max_time: float = 300  # for one item's search, and for one run of its code
    memory: float = 8  # in GB, for one item
    python: str | None = None  # for scripts that name no versions
    sandbox: bool = True
    trusted: bool = True  # whether scripts, notebooks and cases are the user's own
    passed: dict[str, str] = field(default_factory=dict)
    allowed: frozenset[str] = KNOWN
    versions: bool = False
    disk: float = 2  # in GB, for one run in the sandbox
    try_newest: bool = True  # whether a reproduced report is also run on the newest release
    newest: str | None = None  # the release to take for that
    install_from: str | None = None  # what replies tell reporters to give to pip
    jobs: int = 1  # for one item's search


@dataclass
class ItemResult:
    status: Status
    reason: str
    ask: str = ""  # what the reporter could supply, if anything
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of its entry in results.json
    files: Files = field(default_factory=dict)
    final: bool = True  # False where the machine was at fault, so that the next run tries again
    out_of_time: bool = False  # whether --max-time ended the search before it had a repro

    @property
    def settled(self) -> bool:
        """Whether a later batch may skip the item."""
        return self.final and self.status != "error"
