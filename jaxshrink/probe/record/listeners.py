"""Choose the listener for an observed process, and install it."""

from __future__ import annotations

from ..capture.computation import StartupSettings
from ..compat import hooks
from ..protocol import JoinedOtherHosts, Observe
from ..transform import calls
from . import public_calls, transformations
from .auditor import Auditor
from .journal import Journal
from .members import MemberWatcher
from .mends import MENDS, NanMender
from .meter import Meter
from .nan_watcher import NanWatcher
from .watcher import Watcher


def watch_jax(journal: Journal, settings: StartupSettings, how: Observe) -> Watcher:
    """It takes the place of any earlier one."""
    kinds: dict[type[Watcher], bool] = {Auditor: how.audit, NanWatcher: how.nan, MemberWatcher: how.members}
    kinds |= {NanMender: how.mend == "NaNs", Meter: how.costs}
    kind = next((kind for kind, is_wanted in kinds.items() if is_wanted), Watcher)
    watcher = kind(journal, settings, how)
    listen(watcher, how.transformed_values)
    if isinstance(watcher, MemberWatcher):
        calls.listen(watcher.make)
    if how.mend in MENDS:
        MENDS[how.mend]()
    if how.nan_call:
        public_calls.watch_for_a_nan(watcher, *how.nan_call)
    if how.by_numpy is not None:
        public_calls.mend_by_numpy(watcher, how.by_numpy)
    if how.every_call or how.nan:
        hooks.hear_every_call()
    if hooks.has_joined_other_hosts():
        journal.write(JoinedOtherHosts())
    return watcher


def listen(watcher: Watcher, transformed_values: bool = False) -> None:
    hooks.install(watcher)
    transformations.watch(watcher, transformed_values)
