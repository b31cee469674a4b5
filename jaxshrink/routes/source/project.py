"""The observed program as one file: its modules, arguments, variables and data."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.inputs import read_text
from jaxshrink.observe import Observation
from jaxshrink.routes import Declined
from jaxshrink.routes.source.files import Mirror
from jaxshrink.run import Run
from jaxshrink.source import Module, merged

_STRING = re.compile(r"""["']([^"'\n\0]{1,200})["']""")
_FIXTURE = re.compile(
    r"^ *@(?:pytest\.)?fixture\b(?:\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?.*\n", re.MULTILINE
)


class Project:
    def __init__(self, run: Run, seen: Observation) -> None:
        self._run, self._seen, self._target = run, seen, run.observer.target
        self._cwd = self._target.cwd.resolve()
        self._paths = {event["name"]: Path(event["path"]) for event in seen.events("module")}
        self._modules = {}
        for event in seen.events("module"):
            with contextlib.suppress(UsageError):  # it was written and removed again, or is no text
                self._modules[event["name"]] = self._module(
                    event["name"], event["package"], Path(event["path"])
                )
        self._main = self._read_main()
        self._modules.pop("__main__", None)

    def forms(self) -> Iterator[tuple[str, Mirror]]:
        """With its modules merged. If that changes what it does, with copies of them beside it."""
        with contextlib.suppress(SyntaxError):
            yield self._prelude() + merged(self._main, self._modules), self._mirror([])
        if self._modules:
            depth = {name: name.count(".") + (path.stem == "__init__") for name, path in self._paths.items()}
            roots = dict.fromkeys(
                os.path.relpath(p.parents[depth[n]], self._cwd) for n, p in self._paths.items()
            )
            search_path = f"import os, sys\nsys.path[:0] = map(os.path.abspath, {list(roots)})\n"
            package = f"__package__ = {self._main.package!r}\n" * bool(self._main.package)
            files = [self._paths[name] for name in self._modules]
            yield self._prelude() + search_path + package + merged(self._main, {}), self._mirror(files)

    def _read_main(self) -> Module:
        script, test = self._run.script, self._seen.last("test")
        if script:
            path = self._target.home / script.path.name
            return Module("__main__", "", script.text, self._file(path))
        if test:
            imported = [name for name, path in self._paths.items() if str(path) == test.get("path")]
            if not (text := test["script"] or (imported and f"import {imported[0]}\n")):
                raise Declined(
                    f"the failing test cannot be called without pytest ({test.get('why', 'no test ran')})"
                )
            conftests = "".join(f"import {name}\n" for name in self._modules if name.endswith("conftest"))
            return Module("__main__", "", conftests + text, "__file__")
        if "__main__" not in self._modules:
            raise Declined(f"{self._target.script} is an installed package, and not the program's own source")
        main = self._modules["__main__"]
        packages = f"import {main.package} as _\n" * bool(main.package)  # `python -m` imports them first
        return Module("__main__", main.package, packages + main.text, main.file)

    def _module(self, name: str, package: str | None, path: Path) -> Module:
        text = read_text(path)
        text = _FIXTURE.sub("", text) if self._seen.last("test") else text  # or pytest refuses the call
        return Module(name, package or "", text, self._file(path))

    def _file(self, path: Path) -> str:
        """An expression for a file's place in a candidate's folder."""
        if path.resolve().parent == self._cwd:
            return "__file__"
        return f"__import__('os').path.abspath({os.path.relpath(path.resolve(), self._cwd)!r})"

    def _prelude(self) -> str:
        """What the program was given from outside."""
        flags = self._run.runner.machine.flags
        lines = ["import os", *(f"os.environ[{name!r}] = {value!r}" for name, value in flags.items())] * bool(
            flags
        )
        if self._target.args and not self._seen.last("test"):
            lines += ["import sys", f"sys.argv[1:] = {list(self._target.args)!r}"]
        return "".join(f"{line}\n" for line in lines)

    def _mirror(self, modules: list[Path]) -> Mirror:
        """Python tells which files it opens. For those that C code opens, there are only the strings."""
        events, texts = self._seen.events("file"), [m.text for m in (self._main, *self._modules.values())]
        words = {*(word for text in texts for word in _STRING.findall(text))}
        words.update(argument.rpartition("=")[2] for argument in self._target.args)
        named = [
            Path(os.path.abspath(f / word)) for word in sorted(words) for f in (self._cwd, self._target.home)
        ]
        opened = [Path(event["path"]) for event in events if event["reads"]]
        script = self._run.script and self._run.script.path.resolve()
        reads = [p for p in [*opened, *named] if self._is_near(p) and p.suffix != ".py" and p != script]
        writes = [Path(event["path"]) for event in events if not event["reads"]]
        store = self._run.runner.scratch / f"copies-{len(modules)}"
        reads = [path for path in reads if os.path.isfile(path)]
        return Mirror(self._cwd, [*reads, *modules], filter(self._is_near, writes), store)

    def _is_near(self, path: Path) -> bool:
        """Whether a relative path is likely to lead there. An absolute one works from any folder."""
        if path.is_relative_to(self._run.runner.scratch) and not path.is_relative_to(self._cwd):
            return False
        folders = [self._cwd, self._target.home]
        above = [folder.parent for folder in folders if len(folder.parents) > 2]
        return any(map(path.is_relative_to, folders + above)) and ".pytest_cache" not in path.parts
