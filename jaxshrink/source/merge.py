"""Merge a project's own modules into one file, with one namespace."""

import builtins
import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import libcst as cst

from jaxshrink.source import normal
from jaxshrink.source.tree import Tree, dotted, only


@dataclass(frozen=True)
class Module:
    name: str
    package: str  # for its relative imports
    text: str
    file: str  # an expression for its `__file__`


@dataclass
class _Unit:
    module: Module
    tree: Tree
    # What each imported name stands for: a module of the project's, or a name in one.
    aliases: dict[tuple[cst.CSTNode, str], tuple[str, str | None]] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)
    needs: dict[cst.CSTNode, list[str]] = field(default_factory=dict)  # by import statement
    names: dict[str, str] = field(
        default_factory=dict
    )  # its own globals, and what the merged file calls them


def merged(main: Module, modules: Mapping[str, Module]) -> str:
    """Each module stands where it is first imported. Raises SyntaxError if one cannot be read."""
    return _Merger({**modules, "__main__": main}).text("__main__")


class _Merger:
    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._modules = modules
        # A folder without `__init__.py` is a package too.
        self._local = {name.rsplit(".", cut)[0] for name in modules for cut in range(name.count(".") + 1)}
        self._units: dict[str, _Unit] = {}
        self._placed: set[str] = set()
        self._load("__main__")
        taken: dict[str, str] = {}
        for unit in self._units.values():
            self._name_globals(unit, taken)

    def text(self, name: str) -> str:
        if name in self._placed or name not in self._units:
            return ""
        self._placed.add(name)
        unit = self._units[name]
        tree, changes = unit.tree, dict(self._changes(unit))
        pieces = []
        for statement in tree.module.body:
            imports = [
                node for node in tree.walk((cst.Import, cst.ImportFrom), statement) if node in unit.needs
            ]
            pieces += [self.text(needed) for node in imports for needed in unit.needs[node]]
            if name == "__main__" or not tree.text(statement).startswith("if __name__ == '__main__':"):
                pieces.append(tree.text(statement, changes))
        return "\n".join(filter(None, pieces)) + "\n"

    def _load(self, name: str) -> None:
        if name in self._units or name not in self._modules:
            return
        module = self._modules[name]
        if (parsed := normal.parse(module.text)) is None:
            raise SyntaxError(name)
        unit = self._units[name] = _Unit(module, Tree(normal.unparse(parsed)))
        for node in unit.tree.walk((cst.Import, cst.ImportFrom)):
            self._read_import(unit, node)  # type: ignore[arg-type]
        for needed in [needed for names in unit.needs.values() for needed in names]:
            self._load(needed)

    def _read_import(self, unit: _Unit, node: cst.Import | cst.ImportFrom) -> None:
        alias = None if isinstance(node.names, cst.ImportStar) else node.names[0]
        source, member = (dotted(alias.name) if alias else "*"), None
        if isinstance(node, cst.ImportFrom):
            source, member = "." * len(node.relative) + dotted(node.module), source
            if node.relative and unit.module.package:
                source = importlib.util.resolve_name(source, unit.module.package)
        if source not in self._local:
            return
        path = f"{source}.{member}" if f"{source}.{member}" in self._local else source
        unit.needs[node] = [path.rsplit(".", cut)[0] for cut in range(path.count("."), -1, -1)]
        if alias is None:
            unit.stars.append(source)
        elif alias.asname or member:
            unit.aliases[unit.tree.scope(node), alias.evaluated_alias or str(member)] = source, member
        else:
            top = source.partition(".")[0]
            unit.aliases[unit.tree.scope(node), top] = top, None

    def _name_globals(self, unit: _Unit, taken: dict[str, str]) -> None:
        """A name stays unless another module means something else by it. Equal imports share theirs."""
        tree = unit.tree
        for (scope, name), stores in list(tree.stores.items()):
            if scope is not tree.module or (scope, name) in unit.aliases:
                continue
            statement = only(tree.statement(stores[0]))
            meaning = unit.module.name
            if isinstance(statement, (cst.Import, cst.ImportFrom)):
                is_package = isinstance(statement, cst.Import) and not statement.names[0].asname
                meaning = f"import {name}" if is_package else tree.text(statement)
            new = name
            clashes = meaning == unit.module.name and self._is_other_name(unit, name)
            while clashes or taken.setdefault(new, meaning) != meaning:
                new, clashes = f"{unit.module.name.strip('_').rpartition('.')[2]}_{new}", False
            unit.names[name] = new

    def _is_other_name(self, owner: _Unit, name: str) -> bool:
        """Whether it is a built-in to another module, or a local where that one reaches ours by a detour."""
        for unit in self._units.values():
            tree = unit.tree
            if unit is owner or name not in tree.source:
                continue
            is_built_in = hasattr(builtins, name) and (tree.module, name) not in unit.aliases
            if is_built_in and tree.loads.get((tree.module, name)):
                return True
            is_local = any(key == name and scope is not tree.module for scope, key in tree.stores)
            if is_local and (f".{name}" in tree.source or f"{name} as " in tree.source):
                return True
        return False

    def _resolve(self, module: str, member: str | None, depth: int = 0) -> tuple[str, str | None] | None:
        """Follow imports to the module that defines a name, or to the module that it stands for."""
        unit = self._units.get(module)
        if member is None or (unit and member in unit.names):
            return module, member
        if unit and depth < len(self._units):
            alias = unit.aliases.get((unit.tree.module, member))
            for other in [alias] if alias else [(star, member) for star in reversed(unit.stars)]:
                if other != (module, member) and (found := self._resolve(*other, depth + 1)):
                    return found
        return (f"{module}.{member}", None) if f"{module}.{member}" in self._local else None

    def _changes(self, unit: _Unit) -> Iterator[tuple[cst.CSTNode, str]]:
        tree, own = unit.tree, unit.module
        yield from ((tree.statement(node), "") for node in unit.needs)
        for variable, names in [*tree.stores.items(), *tree.loads.items()]:
            scope, name = variable
            is_global = scope is tree.module
            target = unit.aliases.get(variable) or ((own.name, name) if is_global else None)
            for node in names if target else ():
                assert target is not None
                if is_global and name == "__file__":
                    yield node, own.file
                elif is_global and name == "__name__":
                    yield node, repr(own.name) if own.name != "__main__" else name
                elif found := self._resolve(*target):
                    yield from self._renamed(tree, node, found)

    def _renamed(
        self, tree: Tree, node: cst.CSTNode, found: tuple[str, str | None]
    ) -> Iterator[tuple[cst.CSTNode, str]]:
        while found[1] is None and isinstance(above := tree.parent[node], cst.Attribute):
            if not (inner := self._resolve(found[0], above.attr.value)):
                break
            node, found = above, inner
        module, member = found
        new = self._units[module].names[member] if member else "__import__('__main__')"
        alias = next((a for a in tree.ancestors(node) if isinstance(a, cst.ImportAlias)), None)
        if new != tree.text(node):
            yield (alias, f"{dotted(alias.name)} as {new}") if alias else (node, new)
