"""The dialect's rules for references and Pallas kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import compat
from ..compat import kinds
from .blocks import Atom, Block, Visit, captures
from .paths import first_present

PALLAS = "jax.experimental.pallas"
COMPUTED = -1  # the size of a slice that an operand gives
View = tuple[Any, Sequence[Any]]  # a reference, and the transforms that pick a part of it


class _Leaf:
    def __init__(self, atom: Atom) -> None:
        self.atom = atom


def _unflattened(tree: Any, atoms: Sequence[Atom]) -> Any:
    return tree.unflatten([_Leaf(atom) for atom in atoms])


def _is_known(view: View) -> bool:
    ref, transforms = view
    known = (hasattr(t, "indices") or kinds.is_bitcast(t) or kinds.is_reshape(t) for t in transforms)
    return isinstance(ref, _Leaf) and all(known)


def _indexer(indexer: Any, operands: list[Atom]) -> list[Any]:
    """Each index is None for a whole axis, or [start, size, stride]. What is computed joins `operands`."""
    parts: list[Any] = []
    for part, whole in zip(indexer.indices, indexer.shape):
        start, size = getattr(part, "start", part), getattr(part, "size", None)
        stride = getattr(part, "stride", 1)
        if isinstance(start, _Leaf):
            operands.append(start.atom)
            start = None
        if isinstance(size, _Leaf):
            operands.append(size.atom)
            size = COMPUTED
        parts.append(None if (start, size, stride) == (0, whole, 1) else [start, size, stride])
    return parts


def _indexers(transforms: Sequence[Any], operands: list[Atom]) -> list[Any]:
    indexers: list[Any] = []
    for transform in transforms:
        if kinds.is_bitcast(transform):
            indexers.append({"bitcast": transform.dtype})
        elif kinds.is_reshape(transform):
            indexers.append({"reshape": transform.shape})
        elif any(parts := _indexer(transform, operands)):
            indexers.append(parts)
    return indexers


def _access(
    site: Visit, name: str, view: View, values: list[Atom], mask: Sequence[Atom] = (), **params: Any
) -> None:
    if not _is_known(view):
        return site.add_as_it_is()
    operands = [view[0].atom, *values]
    indexers = site.encoder.value(_indexers(view[1], operands))
    site.add(name, [*operands, *mask], indexers=indexers, **params)


@captures("get", "swap", "addupdate")
def _(site: Visit) -> None:
    first = 1 if site.name == "get" else 2
    transforms = _unflattened(site.params["tree"], site.operands[first:])
    _access(site, site.name, (_Leaf(site.operands[0]), transforms), site.operands[1:first])


def _masked_function(general: str, of_platform: str) -> dict[str, str]:
    """Newer releases have one for each platform, in the place of the general one."""
    of_platforms = [f"{PALLAS}.{platform}:{of_platform}" for platform in ("triton", "tpu")]
    return first_present(f"{PALLAS}:{general}", *of_platforms, f"{PALLAS}:{general}")


@captures("masked_load")
def _(site: Visit) -> None:
    ref, transforms, mask, other = _unflattened(site.params["args_tree"], site.operands)
    if mask is None:
        return _access(site, "get", (ref, transforms), [])
    given = [mask.atom] if other is None else [mask.atom, other.atom]
    _access(site, "get", (ref, transforms), [], given, masked_by=_masked_function("load", "load"))


@captures("masked_swap")
def _(site: Visit) -> None:
    ref, transforms, value, mask = _unflattened(site.params["args_tree"], site.operands)
    if mask is None:
        return _access(site, "swap", (ref, transforms), [value.atom])
    function = _masked_function("swap", "store")
    _access(site, "swap", (ref, transforms), [value.atom], [mask.atom], masked_by=function)


def _add_with_views(
    site: Visit, views: list[View], values: Sequence[Atom], device: Any, **params: Any
) -> None:
    """The operands are the references, their computed indices, `values`, and the parts of a device's id."""
    if not all(map(_is_known, views)):
        return site.add_as_it_is()
    operands = [ref.atom for ref, _ in views]
    params["views"] = site.encoder.value([_indexers(transforms, operands) for _, transforms in views])
    operands += values
    if isinstance(device, dict):
        params["device_axes"] = site.encoder.axis(list(device))
        operands += [part.atom for part in device.values()]
    elif isinstance(device, (tuple, list)):
        params["device_axes"] = [None] * len(device)
        operands += [part.atom for part in device]
    elif device is not None:
        params["device_axes"] = []
        operands.append(device.atom)
    kind = site.params.get("device_id_type")
    if device is not None and kind is not None and kind.name != "MESH":
        params["device_id_type"] = site.encoder.value(kind)
    site.add(site.name, operands, **params)


@captures("dma_start", "dma_wait")
def _(site: Visit) -> None:
    """The views are the source, the target and its semaphore; between devices, the source's too."""
    items = list(_unflattened(site.params["tree"], site.operands))
    if len(items) == 4:  # an older wait names only the semaphore and the target
        target, semaphore = (items[2], items[3]), (items[0], items[1])
        return _add_with_views(site, [target, target, semaphore], [], None)
    device = items.pop()
    if len(items) == 8:
        views = list(zip(items[::2], items[1::2]))
    else:
        views = [(getattr(item, "ref", item), getattr(item, "transforms", ())) for item in items]
    options = {name: site.params[name] for name in ("priority", "add") if site.params.get(name)}
    if site.params.get("is_wait_send"):  # JAX has swapped the two ends
        views = [views[1], views[0], views[3], views[2]]
        options["sent"] = True
    if device is None and views[3][0] is not None:
        return site.add_as_it_is()
    _add_with_views(site, views[:3] if device is None else views, [], device, **options)


@captures("semaphore_signal", "semaphore_wait", "semaphore_read")
def _(site: Visit) -> None:
    name = site.name
    ref, transforms, *rest = _unflattened(site.params["args_tree"], site.operands)
    decrements = site.params.get("decrement", True)
    if name == "semaphore_wait" and len(rest) == 2:  # some releases hold this flag as a constant operand
        decrements = rest.pop().atom["value"]["scalar"]
    count, device, core = [*rest, None, None, None][:3]
    params: dict[str, Any] = {"function": first_present(f"{PALLAS}:{name}", f"{PALLAS}.tpu:{name}")}
    values = [] if count is None else [count.atom]
    if core is not None:
        values.append(core.atom)
        params["on_core"] = True
    if not decrements:
        params["decrement"] = False
    _add_with_views(site, [(ref, transforms)], values, device, **params)


@captures("run_state")
def _(site: Visit) -> None:
    if not all(site.params.get("is_initialized", ())):
        return site.add_as_it_is()
    function = first_present(f"{PALLAS}:run_state", compat.RUN_STATE)
    site.add("run_state", site.operands, [site.block(site.params["jaxpr"])], function=function)


def _memory_spaces(site: Visit, refs: Sequence[Any]) -> list[Any]:
    return [site.encoder.value(getattr(ref.aval, "memory_space", None)) for ref in refs]


@captures("run_scoped")
def _(site: Visit) -> None:
    jaxpr = compat.opened(site.params["jaxpr"])[0]
    buffers = [*jaxpr.constvars, *jaxpr.invars][len(site.operands) :]
    spaces = _memory_spaces(site, buffers)
    site.add("run_scoped", [], [site.block(jaxpr, site.operands)], memory_spaces=spaces)


@captures("pallas_call")
def _(site: Visit) -> None:
    """The blocks are the kernel, then an index map for each array that it gets.

    The operands are the computed sizes of the grid (None in `grid`), `scalars` arrays that are fetched
    before the kernel starts, and the other arrays.
    """
    params, encoder = site.params, site.encoder
    mapping = params["grid_mapping"]
    scalars = getattr(mapping, "num_index_operands", 0)
    blocks: list[Block] = [site.block(params["jaxpr"])]
    shapes = []
    for block in [*[None] * scalars, *mapping.block_mappings]:
        sizes = [getattr(size, "block_size", size) for size in block.block_shape] if block else None
        shapes.append(sizes and [size if isinstance(size, int) else None for size in sizes])
        empty: Block = {"inputs": [], "equations": [], "outputs": []}
        blocks.append(site.block(block.index_map_jaxpr) if block else empty)
    site.add(
        "pallas_call",
        site.operands,
        blocks,
        grid=[size if isinstance(size, int) else None for size in mapping.grid],
        scalars=scalars,
        block_shapes=shapes,
        memory_spaces=_memory_spaces(site, compat.opened(params["jaxpr"])[0].invars),
        interpret=encoder.value(params["interpret"]),
        input_output_aliases=encoder.value(params["input_output_aliases"]),
        compiler_params=encoder.value(params.get("compiler_params") or None),
    )
