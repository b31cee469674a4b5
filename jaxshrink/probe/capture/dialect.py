"""Rules for the primitives whose parameters differ between releases, or hold Python functions."""

from __future__ import annotations

import json
from typing import Any

import jax

from .. import compat
from ..compat import kinds
from .blocks import Visit, captures
from .paths import first_present

_COMPUTE_ON = "jax.experimental.compute_on:compute_on"
# What is left of these after all transformations is a call of one jaxpr.
_CALLS = ["call", "closed_call", "core_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call"]
_CALLS += ["custom_vjp_call_jaxpr", "custom_vmap_call", "custom_transpose_call", "custom_partitioning"]


@captures(*_CALLS, "remat_opt")
def _(site: Visit) -> None:
    names = ("call_jaxpr", "fun_jaxpr", "call", "jaxpr", "fwd_jaxpr")
    site.inline(next(site.params[name] for name in names if name in site.params), site.operands)


@captures("linear_call")
def _(site: Visit) -> None:
    first = site.params["num_callee_consts"]
    rest = first + site.params.get("num_transpose_consts", 0)
    site.inline(site.params["callee"], site.operands[:first] + site.operands[rest:])


@captures("call_hi_primitive", "todense")
def _(site: Visit) -> None:
    """These hold Python objects, and only stand for other operations."""
    if jaxpr := compat.implementation(site.equation):
        site.inline(jaxpr, site.operands)
    else:
        site.add_as_it_is()


@captures("inspect_sharding")
def _(site: Visit) -> None:
    """It only shows a sharding to a Python function while the computation is compiled."""


@captures("platform_index")
def _(site: Visit) -> None:
    choices = site.params["platforms"]
    fitting = [i for i, names in enumerate(choices) if names is None or site.capture.platform in names]
    site.results = [site.capture.constant([*fitting, len(choices)][0], site.equation.outvars[0].aval)]


@captures("reduce")
def _(site: Visit) -> None:
    site.add_as_it_is(computation=None)  # the Python function from which its jaxpr was traced


@captures("name", "stage", "reuse_key")
def _(site: Visit) -> None:
    site.results = site.operands


@captures("tie")
def _(site: Visit) -> None:
    site.results = site.operands[1:]


@captures("host_local_array_to_global_array", "global_array_to_host_local_array")
def _(site: Visit) -> None:
    """On one host, the two arrays are the same."""
    if site.equation.invars[0].aval.shape == site.equation.outvars[0].aval.shape:
        site.results = site.operands
    else:
        site.add_as_it_is()


@captures("jit", "pjit")
def _(site: Visit) -> None:
    sides = {"in_shardings": site.equation.invars, "out_shardings": site.equation.outvars}
    params = {
        name: site.encoder.shardings(site.params[name], [atom.aval for atom in atoms])
        for name, atoms in sides.items()
    }
    params = {name: value for name, value in params.items() if any(value)}
    blocks = [site.block(site.params["jaxpr"])]
    if (place := compat.compute_type(site.equation)) and not params:
        site.add("compute_on", site.operands, blocks, function=first_present(_COMPUTE_ON), compute_type=place)
    else:
        site.add("jit", site.operands, blocks, **params)


@captures("compute_on")
def _(site: Visit) -> None:
    params = {name: site.params.get(name) or None for name in ("compute_type", "is_async")}
    params["out_memory_spaces"] = site.params["out_memory_spaces"]
    params["compiler_options"] = json.loads(site.params.get("compiler_options_json") or "null")
    params = {name: site.encoder.value(value) for name, value in params.items()}
    function = first_present(f"{_COMPUTE_ON}2", _COMPUTE_ON)
    site.add("compute_on", site.operands, [site.block(site.params["jaxpr"])], function=function, **params)


@captures("call_exported")
def _(site: Visit) -> None:
    """The block is the function that was exported, if it is known and its shapes are fixed."""
    exported = site.params["exported"]
    jaxpr = compat.exported_jaxpr(exported)
    is_fixed = all(isinstance(size, int) for aval in exported.in_avals for size in aval.shape)
    if jaxpr is None or not is_fixed:
        return site.add_as_it_is()
    platforms = list(getattr(exported, "platforms", None) or exported.lowering_platforms)
    others = None if platforms == [site.capture.platform] else platforms
    site.add("call_exported", site.operands, [site.block(jaxpr)], platforms=others)


@captures("remat2", "checkpoint")
def _(site: Visit) -> None:
    if site.params["differentiated"] and site.params["prevent_cse"]:
        site.add_as_it_is(policy=None)  # it lowers to a barrier
    else:
        site.inline(site.params["jaxpr"], site.operands)


@captures("while")
def _(site: Visit) -> None:
    first = site.params["cond_nconsts"]
    second = first + site.params["body_nconsts"]
    test = site.block(site.params["cond_jaxpr"], site.operands[:first])
    body = site.block(site.params["body_jaxpr"], site.operands[first:second])
    batched = site.params["cond_jaxpr"].out_avals[0].shape  # only then is `lax.while_loop` not exact
    site.add(site.own_name() if batched else "while", site.operands[second:], [test, body])


@captures("scan")
def _(site: Visit) -> None:
    constants, carries = compat.scan_counts(site.equation)
    body = site.block(site.params["jaxpr"], site.operands[:constants])
    params = {name: site.encoder.value(site.params[name]) for name in ("length", "reverse", "unroll")}
    site.add("scan", site.operands[constants:], [body], carries=carries, **params)


@captures("cond")
def _(site: Visit) -> None:
    index, *operands = site.operands
    branches = site.params["branches"]
    for branch, platforms in zip(branches, site.params.get("branches_platforms") or ()):
        if platforms is None or site.capture.platform in platforms:
            return site.inline(branch, operands)
    blocks = [site.block(branch, operands) for branch in branches]
    site.add("cond", [_selector(site, index, len(branches))], blocks)


def _selector(site: Visit, index: Any, branches: int) -> Any:
    """Undo the conversion that `lax.cond` puts before its equation, or the clamp of `lax.switch`."""
    last = site.before[-1] if site.before else None
    if last is None or last["results"] != [index]:
        return index
    operands = last["operands"]
    if last["primitive"] == "convert_element_type" and branches == 2:
        return operands[0] if site.capture.type_of(operands[0])["dtype"] == "bool" else index
    bounds = [atom["value"] for atom in operands[::2] if isinstance(atom, dict)]
    is_clamp = last["primitive"] == "clamp" and bounds == [{"scalar": 0}, {"scalar": branches - 1}]
    return operands[1] if is_clamp else index


@captures("custom_linear_solve")
def _(site: Visit) -> None:
    lengths, jaxprs = site.params["const_lengths"], site.params["jaxprs"]
    start = lengths.matvec + lengths.vecmat
    matvec = site.block(jaxprs.matvec, site.operands[: lengths.matvec])
    solve = site.block(jaxprs.solve, site.operands[start : start + lengths.solve])
    site.add("custom_linear_solve", site.operands[sum(lengths) :], [matvec, solve])


@captures("debug_callback", "debug_print", "pure_callback", "io_callback")
def _(site: Visit) -> None:
    ordered = site.params.get("ordered") or kinds.is_ordered_effect(site.params.get("effect"))
    site.add(site.name, site.operands, **({"ordered": True} if ordered else {}))


@captures("ffi_call")
def _(site: Visit) -> None:
    params = site.params
    fields = {}
    for name, value in dict(params.get("attributes", ())).items():
        value = getattr(value, "val", value)
        plain = site.encoder.value(value)
        if hasattr(value, "dtype") and not value.shape:  # the width of a scalar is part of the call
            plain = {"is": "built", "path": f"numpy:{value.dtype.name}", "fields": {"": plain}}
        fields[name] = plain
    site.add(
        "ffi_call",
        site.operands,
        target_name=params["target_name"],
        has_side_effect=params.get("has_side_effect", False),
        attributes={"is": "built", "path": "builtins:dict", "fields": fields},
        packages=[site.origin.package] if site.origin.package else [],
    )


@captures("random_seed", "random_wrap")
def _(site: Visit) -> None:
    site.add(site.name, site.operands)  # the result's dtype names the implementation


@captures("sharding_constraint")
def _(site: Visit) -> None:
    sharding = site.encoder.sharding(site.params["sharding"], len(site.equation.outvars[0].aval.shape))
    if sharding is None:
        site.results = site.operands
    elif kinds.is_layout(layout := site.params.get("layout")):
        pair = first_present("jax.experimental.layout:Format", "jax.experimental.layout:Layout")
        layout = site.encoder.value(layout)
        site.add("sharding_constraint", site.operands, sharding=sharding, layout=layout, paired_by=pair)
    else:
        site.add("sharding_constraint", site.operands, sharding=sharding)


@captures("reshard")
def _(site: Visit) -> None:
    if site.encoder.explicit_sharding(site.params["dst_sharding"], 0):
        site.add_as_it_is(**{name: None for name in site.params if name == "concrete_mesh"})
    else:
        site.results = site.operands


@captures("device_put")
def _(site: Visit) -> None:
    targets = site.params.get("devices") or [site.params.get("device")]
    ranks = [len(atom.aval.shape) for atom in site.equation.invars]
    targets = [_place(target) if isinstance(target, jax.Device) else target for target in targets]
    site.add("device_put", site.operands, devices=list(map(site.encoder.value, targets, ranks)))


def _place(device: Any) -> dict[str, Any]:
    return {"platform": device.platform, "position": jax.devices(device.platform).index(device)}


@captures("shard_map")
def _(site: Visit) -> None:
    params, encoder = site.params, site.encoder
    mesh, names = encoder.mesh(params["mesh"]), params["mesh"].axis_names

    def shardings(side: str) -> list[Any]:
        specs = params.get(f"{side}_specs")
        if specs is None:
            by_axis = params[f"{side}_names"]
            specs = [[parts.get(i, ()) for i in range(max(parts, default=-1) + 1)] for parts in by_axis]
        return [{"is": "sharding", "mesh": mesh, "spec": encoder.spec(s), "memory": None} for s in specs]

    manual = params.get("newly_manual_axes", params.get("manual_axes"))
    manual = set(names) - set(params["auto"]) if manual is None else manual
    in_specs = shardings("in")
    closed = _closed_over(params["jaxpr"], in_specs, manual)
    site.add(
        "shard_map",
        site.operands[closed:],
        [site.block(params["jaxpr"], site.operands[:closed])],
        mesh=mesh,
        manual=encoder.axis(manual),
        in_specs=in_specs[closed:],
        out_specs=shardings("out"),
        check=bool(params.get("check_vma", params.get("check_rep"))),
    )


def _closed_over(body: Any, in_specs: list[Any], manual: Any) -> int:
    """How many of a shard_map's first operands its function has closed over, where that changes their type.

    The type of an argument is on a mesh whose axes are manual. A closed-over array keeps the outer mesh.
    """
    count = 0
    for var, sharding in zip(compat.opened(body)[0].invars, in_specs):
        mesh = getattr(getattr(var.aval, "sharding", None), "mesh", None)
        outer = {*getattr(mesh, "explicit_axes", ()), *getattr(mesh, "auto_axes", ())}
        if sharding["spec"] or not outer & set(manual):
            break
        count += 1
    return count


@captures("xla_pmap")
def _(site: Visit) -> None:
    params = site.params
    name = site.encoder.add_axis(params["axis_name"], params["axis_size"])
    axes = {side: list(params[side]) for side in ("in_axes", "out_axes")}
    site.add("pmap", site.operands, [site.block(params["call_jaxpr"])], axis_name=name, **axes)


@captures("pbroadcast")
def _(site: Visit) -> None:
    if "source" in site.params:
        site.add_as_it_is()
    else:  # an older shard_map's own marker, which it adds again by itself
        site.results = site.operands
