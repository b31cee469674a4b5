"""Which names and keywords one release of JAX has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxshrink.jaxpr.emit.expr import Expr, call
from jaxshrink.jaxpr.program.decode import decode_param

REQUIRED = object()


class NoPublicForm(Exception):
    """The release has no public function that does just this."""


class Parameter(NamedTuple):
    name: str
    keyword_only: bool
    default: Any = REQUIRED


@dataclass(frozen=True)
class JaxApi:
    version: tuple[int, ...]
    signatures: Mapping[str, list[Parameter]]

    @classmethod
    def described(cls, version: tuple[int, ...], names: Mapping[str, list[list[Any]]]) -> "JaxApi":
        signatures = {
            name.replace("jax.lax.", "lax."): [Parameter(*map(decode_param, p)) for p in parameters]
            for name, parameters in names.items()
        }
        return cls(version, signatures)

    def has(self, function: str, parameter: str | None = None) -> bool:
        parameters = self.signatures.get(function)
        return parameters is not None and (parameter is None or any(p.name == parameter for p in parameters))

    def call(self, function: str, /, *arguments: Any, **params: Any) -> Expr:
        """Call a public function as a person would: no defaults, and required arguments by position."""
        if function not in self.signatures:
            raise NoPublicForm
        positional, keywords = list(arguments), {}
        for index, parameter in enumerate(self.signatures[function]):
            if index < len(arguments) and not parameter.keyword_only:
                continue
            value = params.pop(parameter.name, parameter.default)
            if value is REQUIRED:
                raise NoPublicForm
            if parameter.default is REQUIRED and not parameter.keyword_only and index == len(positional):
                positional.append(value)
            elif parameter.default is REQUIRED or (value is not None and value != parameter.default):
                keywords[parameter.name] = value
        if any(value is not None for value in params.values()):
            raise NoPublicForm
        return call(function, *positional, **keywords)

    def export(self, compiled: Expr, platforms: Sequence[str]) -> Expr:
        keyword = "platforms" if self.has("jax.export.export", "platforms") else "lowering_platforms"
        exporter = call("jax.export.export", compiled, **({keyword: list(platforms)} if platforms else {}))
        return exporter.needing("import jax.export")  # up to jax 0.7, `import jax` leaves it out
