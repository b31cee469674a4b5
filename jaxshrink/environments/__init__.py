"""Finding the user's interpreter, and building one from pins."""

from jaxshrink.environments.builder import build, cache_folder
from jaxshrink.environments.choice import Interpreter, choose_interpreter
from jaxshrink.environments.header import Header, read_header, without_header, write_header

__all__ = [
    "Header",
    "Interpreter",
    "build",
    "cache_folder",
    "choose_interpreter",
    "read_header",
    "without_header",
    "write_header",
]
