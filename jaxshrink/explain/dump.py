"""Read which passes XLA ran on a module, from the files that --xla_dump_hlo_pass_re leaves."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from jaxshrink.text import decoded

_FILE = re.compile(
    r"(?P<module>module_\d+\..+?)\.\d{4,}\..*\.after_(?P<after>.+)\.before_(?P<before>.+)\.txt"
)
_MAKES_AN_ARGUMENT = re.compile(r"\.jit_+(?:broadcast_in_dim|convert_element_type|iota|stage)$")
_START, _END = "pipeline-start", "pipeline-end"
# Newer releases list the Python stack of each instruction, with its paths, even without metadata.
_STACK_TABLES = re.compile(
    r"^(?:FileNames|FunctionNames|FileLocations|StackFrames)\n(?:\d.*\n)*\n*", re.MULTILINE
)


@dataclass(frozen=True)
class XlaPass:
    name: str
    hlo: str  # that it was given


@dataclass(frozen=True)
class Dump:
    changing: list[XlaPass]  # the runs of passes that changed the module, in order
    unfinished: XlaPass | None  # the pass that was next when the dump ended


def dump_flags(folder: Path) -> list[str]:
    """For newer releases, and then for those that lack the last flag."""
    # With ".*", XLA would leave out the passes that change nothing, and so not show where it stopped.
    flags = f"--xla_dump_to='{folder}' --xla_dump_hlo_pass_re=.+ --xla_dump_disable_metadata=true"
    return [f"{flags} --xla_dump_large_constants=true", flags]


def read_dump(folder: Path) -> Dump | None:
    """Of the repro's function `f`, or else of the last module. None if XLA was given none."""
    files = [found for path in sorted(folder.glob("*.txt")) if (found := _FILE.fullmatch(path.name))]
    modules = [file["module"] for file in files if not _MAKES_AN_ARGUMENT.search(file["module"])]
    if not modules:
        return None
    module = ([name for name in modules if name.endswith(".jit_f")] or modules)[-1]
    stages = [(file, _hlo(folder / file[0])) for file in files if file["module"] == module]
    changing = [
        XlaPass(file["after"], before)
        for (_, before), (file, after) in pairwise(stages)
        if after != before and file["after"] != _START
    ]
    last, hlo = stages[-1]
    return Dump(changing, None if last["before"] == _END else XlaPass(last["before"], hlo))


def _hlo(path: Path) -> str:
    return _STACK_TABLES.sub("", decoded(path.read_bytes()))
