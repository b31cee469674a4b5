"""What a computation depends on outside its jaxpr: flags, configuration, shardings, donation."""

from __future__ import annotations

import dataclasses
import os
import re
from typing import Any

import jax

from .. import compat
from ..compat.absent_device import is_lowering
from ..compat.hooks import Computation
from ..protocol import SETTINGS
from . import dialect, kernels, origins  # noqa: F401  (the first two fill the table of rules)
from .blocks import Block, Capture
from .encode import Encoder

# Options that name the machine or its files, that change only what is logged, or that JAX sets by itself.
NOT_CONTEXT = re.compile(
    r"check_vma|jax_(traceback|log|debug_(log|nans|infs)|(compilation|persistent)_cache|dump|explain|pjrt"
    r"|disable_jit|transfer_guard)"
)


def configuration() -> dict[str, Any]:
    plain = (bool, int, float, str, type(None))
    values = {name: getattr(value, "value", value) for name, value in jax.config.values.items()}
    return {name: value for name, value in values.items() if isinstance(value, plain)}


class StartupSettings:
    """Made when JAX has just been imported, to tell later what differs from a plain start.

    Without a `machine` it is too late for that. Then everything counts, and the driver sorts it out.
    """

    def __init__(self, machine: dict[str, str] | None) -> None:
        self._machine = machine or {}
        self._defaults = {
            name: object() if machine is None else value
            for name, value in configuration().items()
            if machine is None or os.environ.get(name.upper()) == machine.get(name.upper())
        }

    def changes(self) -> dict[str, Any]:
        options = configuration()
        config = {
            name: value
            for name, value in options.items()
            if (self._defaults[name] != value if name in self._defaults else name.upper() in os.environ)
            and not NOT_CONTEXT.match(name)
        }
        flags = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(SETTINGS) and self._machine.get(name) != value and name.lower() not in options
        }
        return {"config": config, "flags": flags}


def capture_computation(computation: Computation, encoder: Encoder) -> dict[str, Any]:
    jaxpr, options = computation.jaxpr, computation.options
    platforms = list(map(_canonical, options["platforms"]))
    capture = Capture(encoder, platforms[0])
    main = capture.block(jaxpr, (), origins.here(), 0)
    given, skip = list(options.get("arg_shardings") or ()), options.get("num_const_args", 0)
    backend = options.get("backend", options.get("backend_or_name"))
    exported = bool(getattr(options["lowering_parameters"], "for_export", False))
    plain = {
        "input_shardings": encoder.shardings(given[skip:], jaxpr.in_avals),
        "output_shardings": encoder.shardings(options.get("result_shardings") or (), jaxpr.out_avals),
        "donated": [bool(flag) for flag in options["donated_args"]][skip:],
        "platforms": platforms,
        "exported": exported,
        "ahead_of_time": exported or (platforms != [_platform(backend)] and not is_lowering()),
    }
    if plain["ahead_of_time"]:
        plain["target"] = _absent_device()
    replicas = getattr(options["axis_context"], "axis_env", None)
    if replicas and replicas.names and not given:
        main = _under_pmap(capture, main, encoder.add_axis(replicas.names[0], replicas.sizes[0]))
    return {**plain, "main": main, **capture.tables()}


def _under_pmap(capture: Capture, body: Block, axis: str) -> Block:
    """An older pmap lowers the jaxpr of one replica. Put the pmap around it again."""
    in_axes, out_axes = compat.axes_of_pmap_being_lowered()
    if jax.config.values.get("jax_pmap_no_rank_reduction"):
        body = _without_unit_axes(capture, body, in_axes, out_axes)

    def stacked(atom: Any, position: int | None) -> int:
        plain = capture.type_of(atom)
        shape = list(plain["shape"])
        if position is not None:
            shape.insert(position, capture.encoder.axes[axis][0])
        return capture.variable(capture.encoder.add_type({**plain, "shape": shape}))

    inputs = list(map(stacked, body["inputs"], in_axes))
    results = list(map(stacked, body["outputs"], out_axes))
    params = {"axis_name": axis, "in_axes": in_axes, "out_axes": out_axes}
    origin = capture.origins.setdefault(origins.here(), len(capture.origins))
    pmap = {"primitive": "pmap", "operands": inputs, "results": results, "params": params}
    equation = {**pmap, "blocks": [body], "origin": origin}
    return {"inputs": inputs, "equations": [equation], "outputs": results}


def _without_unit_axes(capture: Capture, body: Block, in_axes: list[Any], out_axes: list[Any]) -> Block:
    """Some releases keep the mapped axis, with size 1. The replica squeezes it first and adds it last."""
    equations, inputs, outputs = list(body["equations"]), list(body["inputs"]), list(body["outputs"])
    for i, axis in enumerate(in_axes):
        squeezes = [e for e in equations if e["primitive"] == "squeeze" and e["operands"] == [inputs[i]]]
        if axis is not None and squeezes:
            equations.remove(squeezes[0])
            inputs[i] = squeezes[0]["results"][0]
        elif axis is not None:
            plain = capture.type_of(inputs[i])
            shape = [size for position, size in enumerate(plain["shape"]) if position != axis]
            inputs[i] = capture.variable(capture.encoder.add_type({**plain, "shape": shape}))
    for i, axis in enumerate(out_axes):
        if axis is not None:
            (expansion,) = [e for e in equations if e["results"] == [outputs[i]]]
            equations.remove(expansion)
            outputs[i] = expansion["operands"][0]
    return {"inputs": inputs, "equations": equations, "outputs": outputs}


def _absent_device() -> dict[str, Any]:
    """The kind of accelerator that the program has asked to lower for, which a Pallas kernel may need."""
    mesh = getattr(jax.sharding, "get_abstract_mesh", lambda: None)()
    device = getattr(mesh, "abstract_device", None)
    return dataclasses.asdict(device) if device and device.device_kind != "cpu" else {}


def _platform(backend: Any) -> str | None:
    """The name under which JAX lowers for this backend: "cuda" for one that calls itself "gpu"."""
    name = getattr(backend, "platform", backend)
    return name and _canonical(name)


def _canonical(platform: str) -> str:
    """Older releases, and an older pmap, lower for "gpu". JAX resolves that only if a GPU's backend runs."""
    try:
        return str(compat.canonical_platform(platform))
    except RuntimeError:
        return "cuda"
