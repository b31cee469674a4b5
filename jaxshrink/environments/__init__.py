"""Finding the user's interpreter, and building one from pins."""

from jaxshrink.environments.builder import build
from jaxshrink.environments.cache import borrowing, cache_folder
from jaxshrink.environments.choice import Interpreter, choose_interpreter
from jaxshrink.environments.header import Header, read_header, without_header, write_header
from jaxshrink.environments.packages import has_all, installed, pins_of
from jaxshrink.environments.releases import Release, find_release

__all__ = [
    "Header",
    "Interpreter",
    "Release",
    "borrowing",
    "build",
    "cache_folder",
    "choose_interpreter",
    "find_release",
    "has_all",
    "installed",
    "pins_of",
    "read_header",
    "without_header",
    "write_header",
]
