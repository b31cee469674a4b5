"""A script's inline metadata (PEP 723): which Python and which packages it needs."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli
import tomli_w
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxshrink.errors import UsageError

LINE_LENGTH = 100
# Copying adds spaces and empty lines, and a header that is overlooked means another JAX.
_OPENING = re.compile(r"^#[^\S\n]*/// script[^\S\n]*$", re.MULTILINE)
_BLOCK = re.compile(_OPENING.pattern + r"((?:\n#.*|\n[^\S\n]*$)*?)\n#[^\S\n]*///[^\S\n]*$\n?", re.MULTILINE)
_MAY_BE_PATHS = ("path", "url", "find-links", "index-url", "extra-index-url")
_JAX_NIGHTLIES = "https://us-python.pkg.dev/ml-oss-artifacts-published/jax/simple/"  # with a mirror of PyPI
_LIBTPU_NIGHTLIES = "https://storage.googleapis.com/jax-releases/libtpu_releases.html"


@dataclass(frozen=True)
class Header:
    python: str | None  # a specifier, such as ">=3.11"
    requirements: tuple[str, ...]
    uv_table: str = ""  # `[tool.uv]` as TOML. It chooses indexes and sources, so never build a stranger's.

    def pin(self, package: str) -> str | None:
        """The one version of `package` that this header allows, if it names one."""
        for requirement in map(Requirement, self.requirements):
            if canonicalize_name(requirement.name) == package:
                for clause in requirement.specifier:
                    if clause.operator == "==" and "*" not in clause.version:
                        return clause.version
        return None


def read_header(text: str, folder: Path = Path()) -> Header | None:
    """Paths in it are relative to `folder`."""
    if not _OPENING.search(text):
        return None
    try:
        if not (block := _BLOCK.search(text)):
            raise ValueError("its comment lines do not end with `# ///`")
        table = tomli.loads(block[1].replace("\n#", "\n").replace("\xa0", " "))
        python, requirements = table.get("requires-python"), table.get("dependencies", [])
        if not isinstance(requirements, list) or not all(isinstance(r, str) for r in requirements):
            raise ValueError("dependencies must be a list of strings")
        if not isinstance(python, str | None):
            raise ValueError("requires-python must be a string")
        SpecifierSet(python or "")
        for requirement in requirements:
            Requirement(requirement)
        if not isinstance(tools := table.get("tool", {}), dict):
            raise ValueError("tool must be a table")
    except ValueError as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise UsageError(f"The script's `# /// script` header is not valid: {cause}") from None
    uv_table = tomli_w.dumps({"tool": {"uv": _anchored(tools["uv"], folder)}}) if tools.get("uv") else ""
    return Header(python, tuple(requirements), uv_table)


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """With absolute paths, since uv is given a copy of the header in another folder."""
    if isinstance(value, dict):
        return {name: _anchored(entry, folder, name) for name, entry in value.items()}
    if isinstance(value, list):
        return [_anchored(entry, folder, key) for entry in value]
    if key in _MAY_BE_PATHS and isinstance(value, str) and ":" not in value:
        return str(folder.absolute() / value)
    return value


def write_header(header: Header) -> str:
    """The header as comment lines, each with its newline."""
    quoted = [json.dumps(requirement, ensure_ascii=False) for requirement in header.requirements]
    dependencies = [f"dependencies = [{', '.join(quoted)}]"]
    if len("# " + dependencies[0]) > LINE_LENGTH:
        dependencies = ["dependencies = [", *(f"    {requirement}," for requirement in quoted), "]"]
    python = [f"requires-python = {json.dumps(header.python)}"] if header.python else []
    table = header.uv_table.splitlines() or _nightlies(header)
    lines = ["/// script", *python, *dependencies, *table, "///"]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _nightlies(header: Header) -> list[str]:
    """Where uv finds the pinned builds that are not on PyPI."""
    settings = {
        ("jax", "jaxlib"): f'tool.uv.index = [{{ url = "{_JAX_NIGHTLIES}" }}]',
        ("libtpu", "libtpu-nightly"): f'tool.uv.find-links = ["{_LIBTPU_NIGHTLIES}"]',
    }
    nightly = {name for names in settings for name in names if Version(header.pin(name) or "0").is_prerelease}
    return [line for names, line in settings.items() if nightly & {*names}]


def without_header(text: str) -> str:
    return _BLOCK.sub("", text, count=1)
