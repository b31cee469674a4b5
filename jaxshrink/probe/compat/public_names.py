"""The public name of a function of JAX's, from its code."""

from __future__ import annotations

import functools
import re
import sys
from types import CodeType

# Where JAX defines functions, and the module that offers them. The first that fits counts.
_HOMES = [
    (r"numpy/(linalg|fft)", r"jax.numpy.\1"),
    (r"(?:third_party/)?scipy/stats/([a-z]\w*)", r"jax.scipy.stats.\1"),
    (r"(?:third_party/)?scipy/sparse/linalg", "jax.scipy.sparse.linalg"),
    (r"scipy/spatial/transform", "jax.scipy.spatial.transform"),
    (r"(?:third_party/)?scipy/(\w+)", r"jax.scipy.\1"),
    (r"image/scale", "jax.image"),
    (r"numpy/.*", "jax.numpy"),
    (r"nn/functions|ops/special", "jax.nn"),
    (r"random(?:/.*)?", "jax.random"),
    (r"lax/linalg", "jax.lax.linalg"),
    (r"lax/.*", "jax.lax"),
]


@functools.cache
def public_name(code: CodeType) -> str | None:
    """Such as "jax.numpy.linalg.norm", or a method of a class of SciPy's. None if users do not call it."""
    path, name = code.co_filename.rpartition("jax/_src/")[2].removesuffix(".py"), code.co_name
    if "scipy/" in path and re.fullmatch(r"[A-Z]\w*\.\w+", getattr(code, "co_qualname", "")):
        name = code.co_qualname  # type: ignore[attr-defined, unused-ignore]
    for pattern, home in _HOMES:
        if found := re.fullmatch(pattern, path):
            module = found.expand(home)
            offered = getattr(sys.modules.get(module), "__dict__", {})
            return f"{module}.{name}" if not name.startswith("_") and name.split(".")[0] in offered else None
    return None
