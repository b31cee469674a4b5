"""A setting is written as a user types it: a flag of XLA's, or NAME=value for an environment variable."""

import ast
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jaxshrink.execute.machines.host import Host
from jaxshrink.execute.machines.machine import Machine
from jaxshrink.execute.machines.source import Source


class SettingMachine(Machine):
    """Runs everything with one more setting, even a source that makes settings of its own."""

    def __init__(self, setting: str, host: Host, scratch: Path, jobs: int, tick: Callable[[], None]) -> None:
        self._setting = setting.removeprefix("XLA_FLAGS=")
        made = variables(self._setting, host.flags.get("XLA_FLAGS", ""))
        super().__init__(replace(host, environment={**host.environment, **made}), scratch, jobs, tick)

    def as_it_runs(self, source: Source) -> Source:
        return under(self._setting, super().as_it_runs(source))


def variables(setting: str, xla_flags: str) -> dict[str, str]:
    """The environment variables that make the setting, where XLA_FLAGS is `xla_flags` so far."""
    if setting.startswith("--"):
        return {"XLA_FLAGS": f"{xla_flags} {setting}".strip()}
    name, _, value = setting.partition("=")
    return {name: value}


def under(setting: str, source: Source) -> Source:
    """The source with the setting made after its own variables, and before it imports JAX."""
    ((name, value),) = variables(setting, "").items()
    before = "os.environ.get('XLA_FLAGS', '') + ' ' + " if name == "XLA_FLAGS" else ""
    lines = source.text.split("\n")
    lines.insert(_first_foreign_import(source.text), f"import os; os.environ[{name!r}] = {before}{value!r}")
    return replace(source, text="\n".join(lines))


def _first_foreign_import(text: str) -> int:
    """The number of lines before it."""
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = getattr(statement, "module", None) or statement.names[0].name
            if module.partition(".")[0] not in sys.stdlib_module_names:
                return statement.lineno - 1
    return 0
