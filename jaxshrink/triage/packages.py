"""The packages that may be installed on a stranger's word, and which of them a program imports."""

import ast
import sys
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxshrink.errors import UsageError
from jaxshrink.recording.inputs import syntax_error

# Libraries built on JAX. Backend plugins are absent on purpose: the sandbox has no accelerator.
ON_JAX = frozenset(
    """
    blackjax brax chex diffrax distrax dm-haiku e3nn-jax equinox flax interpax jax jax-cfd jax-md jaxlib
    jaxlie jaxopt jaxtyping jmp jraph lineax netket numpyro optax optimistix orbax-checkpoint ott-jax
    penzai quax rlax tinygp treescope
    """.split()  # noqa: SIM905
)
LIBRARIES = ON_JAX - {"jax", "jaxlib"}
KNOWN = ON_JAX | frozenset(
    """
    absl-py beartype dm-tree einops matplotlib ml-collections ml-dtypes numpy opt-einsum pandas pytest
    scikit-learn scipy tensorflow-probability tqdm typing-extensions
    """.split()  # noqa: SIM905
)
# Installed only when one of the above turns out to import them.
OPTIONAL = frozenset({"flatbuffers", "funsor", "graphviz", "pyyaml", "setuptools"})
_MODULES_NAMED_OTHERWISE = {
    "PIL": "pillow",
    "absl": "absl-py",
    "haiku": "dm-haiku",
    "mpl_toolkits": "matplotlib",
    "orbax": "orbax-checkpoint",
    "ott": "ott-jax",
    "pkg_resources": "setuptools",
    "sklearn": "scikit-learn",
    "tree": "dm-tree",
    "yaml": "pyyaml",
}


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def imported_packages(code: str) -> set[str]:
    """The packages that `code` imports, wherever it does."""
    modules: set[str] = set()
    for node in () if syntax_error(code) else ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    return set(map(package_of, {module.split(".")[0] for module in modules} - sys.stdlib_module_names))


def package_of(module: str) -> str:
    return _MODULES_NAMED_OTHERWISE.get(module) or canonicalize_name(module)


def allowing(names: Iterable[str]) -> frozenset[str]:
    try:
        return KNOWN | {canonicalize_name(name, validate=True) for name in names}
    except ValueError as error:
        raise UsageError(f"--allow-package takes a package's name alone: {error}.") from None
