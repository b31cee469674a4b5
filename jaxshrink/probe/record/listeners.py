"""Choose the listener for an observed run, and install it."""

from __future__ import annotations

import os

from ..compat import hooks
from ..protocol import JoinedOtherHosts, Observe
from . import transformations
from .auditor import Auditor
from .journal import Journal
from .nan_watcher import NanWatcher
from .watcher import Watcher


def watch_jax(journal: Journal, machine: dict[str, str], how: Observe) -> None:
    """`machine` holds the environment variables that the program did not set."""

    def refuse() -> None:
        journal.write(JoinedOtherHosts())
        os._exit(1)

    kind: type[Watcher] = Watcher
    if how.audit:
        kind = Auditor
    elif how.nan:
        kind = NanWatcher
    watcher = kind(journal, machine, how.wanted)
    hooks.install(watcher)
    transformations.watch(watcher, how.transformed_values)
    hooks.before_joining_other_hosts(refuse)
    os.register_at_fork(after_in_child=hooks.stop_listening)
    if how.every_call:
        hooks.hear_every_call()
