"""The hooks of `pytest --jaxshrink`. With xdist, workers record, and the controller tells."""

import contextlib
import hashlib
import os
import re
import shlex
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jaxshrink.errors import JaxshrinkError
from jaxshrink.execute.processes import scratch_folder
from jaxshrink.recording.opening import open_all
from jaxshrink.text import printable

if TYPE_CHECKING:
    from jaxshrink.recording.block import RecordedBlock

LONGEST_NAME = 80


class PytestHooks:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._start: Path = config.invocation_params.dir
        self._out = self._start / config.getoption("jaxshrink_out")
        self._is_worker, self._started = hasattr(config, "workerinput"), time.time()
        self._block: RecordedBlock | None = None
        self._failed: dict[str, None] = {}

    def pytest_report_header(self) -> str:
        return f"jaxshrink: recording in {self._shown(self._out)}; after a crash, give jaxshrink that folder"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        # It imports JAX, which a conftest.py may set up first.
        from jaxshrink.recording.block import RecordedBlock

        try:
            self._block = RecordedBlock(self._folder(item.nodeid))
        except JaxshrinkError as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
        yield
        self._end(None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        if (yield).get_result().failed and call.excinfo:
            self._end(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._failed[report.nodeid] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._failed:
            terminalreporter.section("jaxshrink")
        for test in self._failed:
            terminalreporter.line(printable(f"{test}\n  {self._command(test)}"))

    def pytest_unconfigure(self) -> None:
        if not self._is_worker:
            with contextlib.suppress(OSError):
                self._out.rmdir()  # only if it is empty

    def _end(self, error: BaseException | None) -> None:
        block, self._block = self._block, None
        if block:
            block.end(error)

    def _folder(self, test: str) -> Path:
        name = re.sub(r"[^\w.]+", "-", test.partition("::")[2], flags=re.ASCII).strip("-")[:LONGEST_NAME]
        return self._out / f"{name}-{hashlib.sha256(test.encode(errors='replace')).hexdigest()[:6]}"

    def _command(self, test: str) -> str:
        """A failure outside any computation is reduced from the test's source."""
        folder = self._folder(test)
        with scratch_folder() as scratch, contextlib.suppress(JaxshrinkError):
            last = max(open_all(folder, scratch), key=lambda stored: stored.manifest.started)
            if last.manifest.started > self._started and last.recording.numbers:
                return f"jaxshrink {shlex.quote(self._shown(folder / last.place))}"
        return f"jaxshrink -m pytest -- {shlex.quote(self._config.cwd_relative_nodeid(test))}"

    def _shown(self, path: Path) -> str:
        return os.path.relpath(path, self._start)
