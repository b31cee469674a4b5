"""Put a listener around the three steps that every computation takes: lower, compile, run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from jax._src import compiler, distributed, lib, pjit
from jax._src.interpreters import mlir, pxla

from . import fast_calls, holds

FORGET_EVERY = 100  # computations
SMALL_ARRAY = 1 << 16  # elements; an operation on such arrays takes longer to compile than to run


@dataclass
class Computation:
    number: int
    name: str
    jaxpr: Any
    options: dict[str, Any]  # the other arguments of the lowering: shardings, donation, platforms
    calls: int = 0
    has_callbacks: bool = False  # known once it is called
    compiler_options: dict[str, Any] = field(default_factory=dict)
    backend: tuple[str, str] | None = None  # the platform and the kind of device, once it is compiled

    @property
    def function(self) -> str:
        """Its name, without the `jit` around it."""
        return re.sub(r"^(?:p?jit|pmap)(?:_(.*)|\((.*)\))$", r"\1\2", self.name)

    @property
    def is_jaxs_own(self) -> bool:
        """Whether its function is one of JAX's, as for an operation outside `jit`."""
        info = getattr(getattr(self.jaxpr, "jaxpr", self.jaxpr), "debug_info", None)
        source = getattr(info, "func_src_info", None) or ""
        return " at " not in source or "jax/_src/" in source

    @property
    def is_a_small_operation(self) -> bool:
        avals = [*self.jaxpr.in_avals, *self.jaxpr.out_avals]
        is_small = all(math.prod(getattr(aval, "shape", ())) <= SMALL_ARRAY for aval in avals)
        loops = (holds(equation, loop) for equation in self.jaxpr.eqns for loop in ("scan", "while"))
        return is_small and self.is_jaxs_own and not any(loops)

    @property
    def argument_names(self) -> list[str]:
        """The path of each argument in its pytree, or nothing if JAX does not know them all."""
        info = getattr(getattr(self.jaxpr, "jaxpr", self.jaxpr), "debug_info", None)
        names = list(getattr(info, "arg_names", None) or ())
        return names if len(names) == len(self.jaxpr.in_avals) and all(names) else []

    @functools.cached_property
    def overwritten(self) -> list[int]:
        """The positions of the arguments that are donated, or are mutable arrays."""
        skip = self.options.get("num_const_args", 0)
        donated = list(self.options["donated_args"])[skip:]
        aliases = list(self.options.get("input_output_aliases") or ())[skip:]
        positions = {i for i, flag in enumerate(donated) if flag}
        return sorted(positions | {i for i, alias in enumerate(aliases) if alias is not None})


class Listener:
    """Each method is given the step as `proceed`, and returns its result."""

    hears_calls = True  # and so waits for them
    # It gets `fast_call` for each call that it does not hear. Nothing is donated, so that can be repeated.
    sees_fast_calls = False
    follow: Callable[..., None] | None = None  # waits for later calls, once a computation has called back
    _has_callbacks = False

    def lower(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        return proceed()

    def compile(self, computation: Computation, backend: Any, proceed: Callable[[], Any]) -> Any:
        return proceed()

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        return proceed()

    def wait(self, computation: Computation, results: Any) -> None:
        """Without the wait, a later computation would get the blame. With it, a deadlock may vanish."""
        self._has_callbacks |= bool(computation.has_callbacks)
        if self.follow and self._has_callbacks and computation.calls > 1 and not computation.overwritten:
            self.follow(computation.number, computation.calls, results)
        else:
            jax.block_until_ready(results)

    def optimizes(self, computation: Computation) -> bool:
        """Without optimized machine code, compiling for the CPU is up to three times as quick."""
        return True

    def hears_later_calls(self, computation: Computation) -> bool:
        """Otherwise JAX's fast path hides all calls but the first."""
        return False

    def fast_call(self, function: Any, arguments: Any, keywords: Any, results: Any) -> None:
        pass


_thread = threading.local()
_listeners: list[Listener] = []


@contextlib.contextmanager
def unheard() -> Iterator[None]:
    """Keep what JAX does here from the listener: it is our own work, or part of an outer step."""
    before, _thread.deaf = getattr(_thread, "deaf", False), True
    try:
        yield
    finally:
        _thread.deaf = before


def stop_listening() -> None:
    _listeners.clear()


def install(listener: Listener) -> None:
    """It takes the place of any other."""
    _listeners[:] = [listener]
    _patch_the_steps()
    fast_calls.see(_after_a_fast_call if listener.sees_fast_calls else None)


def _after_a_fast_call(*call: Any) -> None:
    if _listeners and not getattr(_thread, "deaf", False):
        _listeners[0].fast_call(*call)


@functools.cache
def _patch_the_steps() -> None:
    # Keyed by id, with the object held so that the id stays its own: modules, then executables.
    origins: dict[int, tuple[Any, Computation]] = {}
    numbers = iter(range(1 << 62))

    def origin(product: Any) -> Computation | None:
        return origins.get(id(product), (None, None))[1]

    @_patch(mlir, "lower_jaxpr_to_module")
    def _(proceed: Callable[..., Any], name: str, jaxpr: Any, **options: Any) -> Any:
        if _listeners[0].sees_fast_calls:
            options["donated_args"] = (False,) * len(options["donated_args"])
        computation = Computation(next(numbers), str(name), jaxpr, options)
        if computation.number % FORGET_EVERY == 0:
            _forget_the_dead(origins)
        with unheard():  # custom_partitioning lowers from inside a lowering or a compilation
            result = _listeners[0].lower(computation, lambda: proceed(**options))
        origins[id(result.module)] = result.module, computation
        return result

    @_patch(pxla.MeshComputation, "compile")
    def _(proceed: Callable[[], Any], lowered: Any, compiler_options: Any = None, **_: Any) -> Any:
        if computation := origin(lowered._hlo):
            given = dict(getattr(lowered, "_compiler_options_kvs", ()))
            computation.compiler_options = {**given, **(compiler_options or {})}
        return proceed()

    @_patch(compiler, "compile_or_get_cached")
    def _(proceed: Callable[[], Any], backend: Any, module: Any, *rest: Any, **keywords: Any) -> Any:
        if not (computation := origin(module)):
            return proceed()
        if backend.platform == "cpu" and not _listeners[0].optimizes(computation):
            _skip_optimizing(next(x for x in [*rest, *keywords.values()] if hasattr(x, "num_replicas")))
        computation.backend = backend.platform, backend.devices()[0].device_kind
        with unheard():
            executable = _listeners[0].compile(computation, backend, proceed)
        origins[id(executable)] = executable, computation
        return executable

    @_patch(pxla.ExecuteReplicated, "__call__")
    def _(proceed: Callable[[], Any], executor: Any, *arguments: Any) -> Any:
        if not (_listeners[0].hears_calls and (computation := origin(executor.xla_executable))):
            return proceed()
        computation.calls, computation.has_callbacks = computation.calls + 1, executor.has_host_callbacks
        kept = [argument for i, argument in enumerate(arguments) if i in executor.kept_var_idx]
        kept += getattr(getattr(executor, "mut", None), "in_mut", ())
        kept = [getattr(getattr(argument, "_refs", None), "_buf", argument) for argument in kept]
        listener = _listeners[0]

        def run() -> Any:
            listener.wait(computation, results := proceed())
            return results

        with unheard():
            return listener.run(computation, kept[computation.options.get("num_const_args", 0) :], run)

    @_patch(pjit, "_get_fastpath_data")
    def _(proceed: Callable[[], Any], executable: Any, *_: Any, **__: Any) -> Any:
        computation = origin(getattr(executable, "xla_executable", None))
        return None if computation and _listeners[0].hears_later_calls(computation) else proceed()


def _skip_optimizing(options: Any) -> None:
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    if (0, 8) <= lib.version <= (0, 11, 0):  # before, the option saves nothing, and later it is gone
        options.env_option_overrides = [*options.env_option_overrides, ("xla_cpu_use_fusion_emitters", False)]


def _forget_the_dead(origins: dict[int, tuple[Any, Computation]]) -> None:
    """Neither modules nor executables can be referred to weakly."""
    for key in list(origins):
        if sys.getrefcount(origins.get(key, (None,))[0]) <= 2:  # the table's, and the argument
            origins.pop(key, None)


def choose_paths_again() -> None:
    """JAX remembers which calls take the fast path. Nothing is traced or compiled again for this."""
    for name, cache in vars(pjit).items():
        if name.startswith("_cpp_pjit_cache"):
            type(cache).clear_all()


def hear_every_call() -> None:
    """Turn off the fast paths of what was compiled ahead of time and of an older pmap, for good."""
    pxla.MeshExecutable.create_cpp_call = lambda *_, **__: None
    if hasattr(jax._src.api, "_PmapFastpathData"):
        jax._src.api._PmapFastpathData = lambda *_, **__: None


def has_joined_other_hosts() -> bool:
    return bool(distributed.global_state.client and distributed.global_state.num_processes != 1)


def before_joining_other_hosts(action: Callable[[], None]) -> None:
    real = distributed.State.initialize

    @_patch(distributed.State, "initialize")
    def _(proceed: Callable[[], Any], *arguments: Any, **keywords: Any) -> Any:
        if inspect.signature(real).bind(*arguments, **keywords).arguments.get("num_processes") != 1:
            action()
        return proceed()


def _patch(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    def replace(around: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @functools.wraps(real)
        def patched(*arguments: Any, **keywords: Any) -> Any:
            if not _listeners or getattr(_thread, "deaf", False):
                return real(*arguments, **keywords)
            return around(functools.partial(real, *arguments, **keywords), *arguments, **keywords)

        setattr(owner, name, patched)

    return replace
