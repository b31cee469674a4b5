"""Run a JAX program on the CPU, and fail where the compiler of an absent accelerator would.

Each computation is first lowered for the accelerator, and for a GPU also compiled by the real XLA.
What passes is then run on the CPU, with Pallas kernels interpreted. N CPU devices stand for N others.
"""

# This text is also the body of the file that goes beside a repro, so it imports nothing of jaxshrink's.
from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.util
import os
import re
import runpy
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

PLATFORM_NAMES = {"cuda": ("cuda", "gpu"), "tpu": ("tpu",)}
_thread = threading.local()


class NeedsTheDevice(Exception):
    """The program cannot go on without the accelerator. That is no failure of the program's."""


class _Compiled(Exception):
    """Stops JAX before it tries to load what it has compiled. Its argument is that executable."""


class _AheadOfTime:
    """The result of `Lowered.compile`. Its time and memory are the device's, so the CPU compiles later."""

    def __init__(self, of_the_device: Any, for_the_cpu: Callable[[], Any]) -> None:
        self.memory_analysis = of_the_device.get_compiled_memory_stats
        self.as_text = lambda: "\n".join(module.to_string() for module in of_the_device.hlo_modules())
        self._for_the_cpu = functools.lru_cache(None)(for_the_cpu)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._for_the_cpu(), name)


def is_lowering() -> bool:
    """Whether this thread is lowering a computation for the absent device."""
    return getattr(_thread, "lowering", False)


@contextlib.contextmanager
def _while(doing: str) -> Iterator[None]:
    setattr(_thread, doing, True)
    try:
        yield
    finally:
        setattr(_thread, doing, False)


class AbsentDevice:
    """`limits` matches the errors that come from having no device. `config` is XLA's target config."""

    def __init__(self, platform: str, limits: str, config: str = "") -> None:
        self.platform, self.limits, self.config = platform, re.compile(limits), config
        self.unchecked: list[str] = []  # the limits that were met
        self._gpus: dict[int, tuple[Any, ...]] = {}

    def install(self) -> None:
        """Patch JAX once it is imported, and no sooner: a script sets its variables first."""
        for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
            os.environ.pop(name, None)
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # or the plugin wants the CUDA runtime
        _after_import("jax", self._patch_jax)
        _after_import("jax._src.pallas.pallas_call", _interpret_kernels_on_cpu)

    def skipped(self, limit: str) -> None:
        self.unchecked.append(limit)
        print(f"Without a device, a computation was not checked: {limit}", file=sys.stderr)

    def on_cpu(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        raise NeedsTheDevice(f"the CPU cannot run a computation in the device's place ({cause})")

    def _patch_jax(self) -> None:
        import jax
        from jax._src import xla_bridge
        from jax._src.interpreters import pxla

        jax.default_backend = lambda: PLATFORM_NAMES[self.platform][-1]  # programs choose their kernels by it
        _wrap(xla_bridge, "backends", _start_only_the_cpu)
        _wrap(xla_bridge, "_get_backend_uncached", self._get_backend)
        _wrap(pxla, "lower_sharding_computation", self._lower)
        if self.platform == "cuda":
            _wrap(jax, "local_devices", self._local_devices)
            _wrap(xla_bridge, "canonicalize_platform", _gpu_means_cuda)
            _wrap(pxla, "_get_and_check_device_assignment", self._assign_gpus)
            _wrap(pxla, "_cached_compilation", _compile_and_stop)
            jax.stages.Lowered.compile = _while("ahead_of_time")(jax.stages.Lowered.compile)
        if hasattr(pxla, "lower_parallel_callable"):  # an older pmap has a lowering of its own
            _wrap(pxla, "lower_parallel_callable", self._lower_pmap)
            load = pxla.UnloadedPmapExecutable.load
            pxla.UnloadedPmapExecutable.load = lambda executable: _stop_or_load(load, executable)

    def _get_backend(self, real: Any, platform: Any = None) -> Any:
        return real("cpu" if platform in (None, *PLATFORM_NAMES[self.platform]) else platform)

    def _local_devices(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        """The lowering of a Pallas kernel asks a device for its compute capability."""
        if not is_lowering():
            return real(*args, **kwargs)
        fields = self.config.partition("cuda_compute_capability")[2].partition("}")[0]
        numbers = dict(re.findall(r"(major|minor): *(\d+)", fields))
        capability = f"{numbers['major']}.{numbers.get('minor', 0)}"
        kind = self._compile_only_gpus(1)[0].device_kind
        return [types.SimpleNamespace(platform="gpu", device_kind=kind, compute_capability=capability)]

    def _assign_gpus(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        backend, devices, *rest = real(*args, **kwargs)
        if is_lowering() and devices:
            devices = self._compile_only_gpus(len(devices))
            backend = devices[0].client
        return (backend, devices, *rest)

    def _compile_only_gpus(self, count: int) -> tuple[Any, ...]:
        import jax
        from jax.experimental import topologies

        config = self.config
        if jax.__version_info__ < (0, 8):  # it lacks the field, and takes 9.0 for sm_90a by itself
            config = re.sub(r"feature_extension: \w+", "", config)
        if count not in self._gpus:
            try:
                topology = topologies.get_topology_desc(
                    "", "cuda", target_config=config, topology=f"1x1x{count}"
                )
            except Exception as error:
                raise NeedsTheDevice(f"XLA cannot set up its GPU compiler: {error}") from None
            self._gpus[count] = tuple(topology.devices)
        return self._gpus[count]

    def _lower(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        """Lower for the device. The CPU gets its turn only when the device's compiler has had its own."""
        import jax

        asked = jax.config.jax_platforms or jax.config.values.get("jax_platform_name") or ""
        if kwargs["lowering_platforms"] is not None or asked.startswith("cpu") or is_lowering():
            return real(*args, **kwargs)

        platforms = ("tpu",) if self.platform == "tpu" else None
        try:
            with _while("lowering"):
                lowered = real(*args, **{**kwargs, "lowering_platforms": platforms})
        except Exception as error:
            self._raise_unless_a_limit(error)
            lowered = None
        if lowered is None:
            return self.on_cpu(lambda: real(*args, **kwargs))

        def compile_for_both(compiler_options: Any = None, **more: Any) -> Any:
            def for_the_cpu() -> Any:
                return self.on_cpu(lambda: real(*args, **kwargs).compile(compiler_options, **more))

            compiled = self._compile(lowered, compiler_options or {}) if self.platform == "cuda" else None
            if compiled is not None and getattr(_thread, "ahead_of_time", False):
                return _AheadOfTime(compiled, for_the_cpu)
            return for_the_cpu()

        lowered.compile = compile_for_both
        return lowered

    def _lower_pmap(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        def lower(*args: Any, **kwargs: Any) -> Any:
            if is_lowering() and self.platform == "cuda":
                gpus = self._compile_only_gpus(kwargs["shards"].num_global_shards)
                kwargs["backend"] = gpus[0].client
                kwargs["pci"] = dataclasses.replace(kwargs["pci"], backend=gpus[0].client, devices=gpus)
            return real(*args, **kwargs)

        return self._lower(lower, *args, **kwargs)

    def _compile(self, lowered: Any, options: dict[str, Any]) -> Any:
        import jax

        if jax.__version_info__ < (0, 10):  # autotuning times kernels, and these releases insist on it
            options = {**options, "xla_gpu_autotune_level": 0}
        lowered.compile_args["host_callbacks"] = []  # a compiler with no device takes none
        try:
            with _while("compiling"):
                type(lowered).compile(lowered, options)
        except _Compiled as stop:
            return stop.args[0]
        except Exception as error:
            self._raise_unless_a_limit(error)
        return None

    def _raise_unless_a_limit(self, error: Exception) -> None:
        lines = [line for line in str(error).splitlines() if self.limits.search(line)]
        if not lines or isinstance(error, NeedsTheDevice):
            raise error
        self.skipped(lines[0].strip()[:200])


def _gpu_means_cuda(real: Any, platform: str) -> Any:
    return "cuda" if platform == "gpu" else real(platform)


def _compile_and_stop(real: Any, *args: Any, **kwargs: Any) -> Any:
    executable = real(*args, **kwargs)
    _stop_if_compiling(executable)
    return executable


def _stop_or_load(real: Any, executable: Any) -> Any:
    _stop_if_compiling(None)
    return real(executable)


def _stop_if_compiling(executable: Any) -> None:
    if getattr(_thread, "compiling", False):
        raise _Compiled(executable)


def _start_only_the_cpu(real: Any) -> Any:
    import jax
    from jax._src import xla_bridge

    if xla_bridge._backends:
        return real()
    asked = jax.config.jax_platforms
    jax.config.update("jax_platforms", "cpu")
    try:
        return real()
    finally:
        jax.config.update("jax_platforms", asked)


def _interpret_kernels_on_cpu() -> None:
    from jax._src.interpreters import mlir

    primitive = sys.modules["jax._src.pallas.pallas_call"].pallas_call_p
    real = getattr(mlir._lowerings[primitive], "rule", mlir._lowerings[primitive])

    def lower_kernel(context: Any, *operands: Any, **params: Any) -> Any:
        if tuple(context.module_context.platforms) == ("cpu",):
            params["interpret"] = params["interpret"] or True
        return real(context, *operands, **params)

    mlir.register_lowering(primitive, lower_kernel)


def _wrap(module: Any, name: str, around: Callable[..., Any]) -> None:
    setattr(module, name, functools.partial(around, getattr(module, name)))


def _after_import(module_name: str, action: Callable[[], None]) -> None:
    class Finder:
        searching = False

        def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
            if name != module_name or self.searching:
                return None
            self.searching = True
            spec: Any = importlib.util.find_spec(name)
            self.searching = False
            if spec and spec.loader:
                _wrap(spec.loader, "exec_module", execute_then_act)
            return spec

    def execute_then_act(execute: Any, module: Any) -> None:
        execute(module)
        action()

    if module_name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, Finder())


def run_script(device: AbsentDevice, script: str, *arguments: str) -> None:
    device.install()
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        if device.limits.search(str(error)):
            raise NeedsTheDevice(str(error)) from None
        raise
    if device.unchecked:
        raise NeedsTheDevice(f"a computation was not checked ({device.unchecked[0]})")
