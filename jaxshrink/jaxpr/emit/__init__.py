"""Program in, Python source out, in the spellings of a given release."""

from jaxshrink.jaxpr.emit import (
    arithmetic,
    control,
    effects,
    indexing,
    keys,
    linalg,
    pallas,
    placement,
    refs,
    sharding,
    sparse,
    transformations,
    windows,
)
from jaxshrink.jaxpr.emit.expr import Unprintable
from jaxshrink.jaxpr.emit.module import LastLine, PrintedFile, emit, unprintable
from jaxshrink.jaxpr.emit.release import JaxApi
from jaxshrink.jaxpr.emit.rules import has_public_form
