"""Finding the user's interpreter, and building one from pins."""

from jaxshrink.execute.environments.builder import build
from jaxshrink.execute.environments.cache import borrowing, cache_folder
from jaxshrink.execute.environments.choice import Interpreter, choose_interpreter
from jaxshrink.execute.environments.header import Header, read_header, without_header, write_header
from jaxshrink.execute.environments.packages import has_all, installed, pins_of
from jaxshrink.execute.environments.releases import Release, find_release
