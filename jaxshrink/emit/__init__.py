"""Program in, Python source out, in the spellings of a given release."""

from jaxshrink.emit import (  # noqa: F401  (each adds its rules to the table)
    arithmetic,
    control,
    effects,
    indexing,
    keys,
    linalg,
    pallas,
    refs,
    sharding,
    transformations,
    windows,
)
from jaxshrink.emit.expr import Unprintable
from jaxshrink.emit.layout import formatted
from jaxshrink.emit.module import LastLine, PrintedFile, emit, unprintable
from jaxshrink.emit.release import JaxApi
from jaxshrink.emit.rules import has_public_form

__all__ = [
    "JaxApi",
    "LastLine",
    "PrintedFile",
    "Unprintable",
    "emit",
    "formatted",
    "has_public_form",
    "unprintable",
]
