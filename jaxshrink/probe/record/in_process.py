"""Watch one block of the program that has imported jaxshrink: a `with`, a test or a notebook's cell."""

from __future__ import annotations

import functools
import os

import jax

from ..capture.computation import StartupSettings
from ..compat import hooks
from ..protocol import Observe
from . import transformations
from .journal import Journal
from .listeners import listen, watch_jax
from .watcher import Watcher

FILTERING = "jax_traceback_filtering"
_blocks: list[tuple[Watcher, object]] = []  # they may nest; each with that option as it was before


class BlockJournal(Journal):
    def end_program(self, status: int) -> None:
        raise FloatingPointError("jaxshrink has recorded a NaN that a computation returned")


class Between(hooks.Listener):
    """Outside any block, so that what is compiled there is known in the next one."""

    hears_calls = False


def begin(how: Observe) -> None:
    _forget_what_was_compiled()
    journal = BlockJournal(how.folder)
    journal.open()
    _blocks.append((watch_jax(journal, StartupSettings(None), how), jax.config.values[FILTERING]))
    hooks.choose_paths_again()
    jax.config.update(FILTERING, "off")  # or the frame that raised is hidden


def end(error: BaseException | None) -> None:
    watcher, filtering = _blocks.pop()
    if error is not None:
        watcher.journal.program_failed(error)
    watcher.close()
    jax.config.update(FILTERING, filtering)
    resume()


def resume() -> None:
    """Listen as before the last block began."""
    if _blocks:
        listen(_blocks[-1][0])
    else:
        hooks.install(Between())
        transformations.stop_watching()
    hooks.choose_paths_again()


@functools.cache
def _forget_what_was_compiled() -> None:
    """Its jaxpr is not known, so it is traced again when it is next called."""
    jax.clear_caches()
    os.register_at_fork(after_in_child=hooks.stop_listening)
