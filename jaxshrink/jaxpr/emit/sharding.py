"""Rules for placing values on devices, for mapping over devices, and for collectives."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, constructor, imported, joined, only_set, pack
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints, prints_as
from jaxshrink.jaxpr.program import Built, Named, Sharding

SUMS = {"psum": "psum", "psum2": "psum", "psum_invariant": "psum", "pmax": "pmax", "pmin": "pmin"}
SUMS["unreduced_psum"] = "psum"
SCATTERED_SUMS = {"reduce_scatter": "psum_scatter", "unreduced_reduce_scatter": "psum_scatter"}
SCATTERED_SUMS["reduce_scatter_start"] = "psum_scatter_start"
# What the result is along the mesh axes, as the argument `to` names it.
CASTS = {"pvary": "varying", "preduced": "reduced", "vary_unreduced_cast_p": "unreduced"}
CASTS |= {"reduced_vary_cast": "varying", "reduced_vary_cast_p": "varying"}
GATHERS = {"all_gather": None, "all_gather_invariant": "invarying", "all_gather_reduced": "reduced"}

prints_as("sharding_constraint", "lax.with_sharding_constraint", "sharding")


@prints("sharding_constraint")
def _(at: Site, x: Expr, *, sharding: Expr, layout: Built, paired_by: Named) -> Expr:
    return call("lax.with_sharding_constraint", x, constructor(paired_by.path)(layout, sharding))


@prints("reshard")
def _(at: Site, x: Expr, *, dst_sharding: Expr | None = None, **_: Any) -> Expr:
    if dst_sharding is None:  # no axis of its mesh is explicit
        return x
    if at.release.has("jax.sharding.reshard"):
        return call("jax.sharding.reshard", x, dst_sharding)
    return imported("jax.experimental.shard:reshard")(x, dst_sharding)


@prints("device_put")
def _(at: Site, *operands: Expr, devices: tuple[Any, ...]) -> Expr:
    def target(device: Any) -> Any:
        if isinstance(device, Built) and device["platform"]:
            return call("jax.devices", device["platform"])[device["position"]]
        return at.printer.param(device)

    targets = list(map(target, devices))
    return call("jax.device_put", pack(operands), *([pack(targets)] if any(targets) else []))


@prints("shard_map")
def _(
    at: Site, *operands: Expr, mesh: Any, manual: Any, in_specs: Any, out_specs: Any, check: bool = True
) -> Expr:
    function, meshes = at.callee("local"), at.printer.meshes

    def specs(shardings: tuple[Sharding, ...]) -> Any:
        given = tuple(map(meshes.spec, shardings))
        return given[0] if len(set(given)) == 1 else given

    given = {"mesh": meshes.mesh(mesh), "in_specs": specs(in_specs), "out_specs": specs(out_specs) or None}
    automatic = [axis for axis in mesh if axis not in manual]
    options: dict[str, Any] = {}
    if at.release.has("jax.shard_map"):
        options |= {"axis_names": joined("{", manual, "}")} if automatic else {}
        options |= {} if check else {"check_vma": False}
        return call("jax.shard_map", function, **given, **options)(*operands)
    options |= {} if check else {"check_rep": False}
    options |= {"auto": call("frozenset", joined("{", automatic, "}"))} if automatic else {}
    return call("shard_map", function, *given.values(), **options)(*operands)


@prints("pmap")
def _(at: Site, *operands: Expr, axis_name: str, in_axes: Any, out_axes: Any) -> Expr:
    axes = {"in_axes": in_axes} if set(in_axes) - {0} else {}
    axes |= {"out_axes": pack(out_axes)} if set(out_axes) - {0} else {}
    if 0 not in in_axes:
        axes["axis_size"] = at.printer.program.context.axes[axis_name].size
    return call("jax.pmap", at.function("local"), axis_name, **axes)(*operands)


def _axis(names: Any) -> Any:
    return pack(names) if isinstance(names, tuple) else names


@prints(*SUMS)
def _(at: Site, *operands: Expr, axes: Any, **groups: Any) -> Expr:
    return at.release.call(f"lax.{SUMS[at.primitive]}", pack(operands), _axis(axes), **groups)


@prints(*CASTS)
def _(at: Site, *operands: Expr, axes: Any) -> Expr:
    if at.release.has("lax.pcast"):
        return call("lax.pcast", pack(operands), _axis(axes), to=CASTS[at.primitive])
    only_if(at.primitive == "pvary")
    return at.by_name(pack(operands), _axis(axes))


@prints(*GATHERS)
def _(at: Site, x: Expr, *, axis_name: Any, axis_size: int, all_gather_dimension: int, **params: Any) -> Expr:
    function = f"lax.{at.primitive}"
    if not at.release.has(function):
        function, params["to"] = "lax.all_gather", GATHERS[at.primitive]
    return at.release.call(function, x, _axis(axis_name), axis=all_gather_dimension, **params)


@prints(*SCATTERED_SUMS)
def _(at: Site, x: Expr, *, axis_name: Any, axis_size: int, **params: Any) -> Expr:
    function = f"lax.{SCATTERED_SUMS[at.primitive]}"
    only_if(at.release.has(function))
    return call(function, x, _axis(axis_name), **only_set(**params))


@prints("reduce_scatter_done")
def _(at: Site, future: Expr) -> Expr:
    return future.dot("done")()


@prints("pbroadcast_dynamic")
def _(at: Site, x: Expr, source: Expr, *, axis_name: Any) -> Expr:
    return at.release.call("lax.pbroadcast", x, _axis(axis_name), source)


@prints("all_to_all")
def _(at: Site, x: Expr, *, axis_name: Any, tiled: bool = True, **params: Any) -> Expr:
    """The primitive is always tiled: the function adds and removes an axis around it when it is not."""
    return at.by_name(x, _axis(axis_name), tiled=True, **params)


@prints("ppermute", "psend", "precv", "pbroadcast", "axis_index", "ragged_all_to_all")
def _(at: Site, *operands: Expr, axis_name: Any, **params: Any) -> Expr:
    only_if(len(at.equation.results) == 1)
    return at.by_name(*operands, axis_name=_axis(axis_name), **params)
