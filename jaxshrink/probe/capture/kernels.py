"""The dialect's rules for references and Pallas kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import compat
from .blocks import Atom, Block, Visit, captures

View = tuple["_Leaf", Sequence[Any]]  # a reference, and the transforms that pick a part of it


class _Leaf:
    def __init__(self, atom: Atom) -> None:
        self.atom = atom


def _unflattened(tree: Any, atoms: Sequence[Atom]) -> Any:
    return tree.unflatten([_Leaf(atom) for atom in atoms])


def _only_indexed(transforms: Sequence[Any]) -> bool:
    return all(hasattr(transform, "indices") for transform in transforms)


def _indexers(transforms: Sequence[Any], operands: list[Atom]) -> list[Any]:
    """Each index is None for a whole axis, or [start, size, stride]. A computed start joins `operands`."""
    indexers = []
    for indexer in transforms:
        parts: list[Any] = []
        for part, whole in zip(indexer.indices, indexer.shape):
            start = getattr(part, "start", part)
            if isinstance(start, _Leaf):
                operands.append(start.atom)
                start = None
            size, stride = getattr(part, "size", None), getattr(part, "stride", 1)
            parts.append(None if (start, size, stride) == (0, whole, 1) else [start, size, stride])
        indexers += [parts] if any(parts) else []
    return indexers


def _access(site: Visit, name: str, operands: list[Atom], transforms: Sequence[Any]) -> None:
    if _only_indexed(transforms):
        indexers = site.encoder.value(_indexers(transforms, operands))
        site.add(name, operands, indexers=indexers)
    else:
        site.add_as_it_is()


@captures("get", "swap", "addupdate")
def _(site: Visit) -> None:
    name = site.equation.primitive.name
    first = 1 if name == "get" else 2
    _access(site, name, site.operands[:first], _unflattened(site.params["tree"], site.operands[first:]))


@captures("masked_load", "masked_swap")
def _(site: Visit) -> None:
    """Without a mask, these are a plain read and write."""
    ref, transforms, *rest = _unflattened(site.params["args_tree"], site.operands)
    loads = site.equation.primitive.name == "masked_load"
    mask, values = (rest[0], []) if loads else (rest[1], [rest[0].atom])
    if mask is not None or not isinstance(ref, _Leaf):
        return site.add_as_it_is()
    _access(site, "get" if loads else "swap", [ref.atom, *values], transforms)


@captures("dma_start", "dma_wait")
def _(site: Visit) -> None:
    """A copy within one device has three views: its source, its target and its semaphore."""
    views: list[View] = []
    for item in _unflattened(site.params["tree"], site.operands):
        if isinstance(item, (tuple, list)):
            views[-1:] = [(views[-1][0], item)] if item else views[-1:]
        elif item is not None:
            views.append((getattr(item, "ref", item), getattr(item, "transforms", ())))
    if len(views) == 2:  # an older wait names only the semaphore and the target
        views = [views[1], views[1], views[0]]
    if len(views) != 3 or not all(isinstance(ref, _Leaf) and _only_indexed(part) for ref, part in views):
        return site.add_as_it_is()
    operands = [ref.atom for ref, _ in views]
    indexers = site.encoder.value([_indexers(transforms, operands) for _, transforms in views])
    options = {name: site.params[name] for name in ("priority", "add") if site.params.get(name)}
    site.add(site.equation.primitive.name, operands, views=indexers, **options)


def _memory_spaces(site: Visit, refs: Sequence[Any]) -> list[Any]:
    return [site.encoder.value(getattr(ref.aval, "memory_space", None)) for ref in refs]


@captures("run_scoped")
def _(site: Visit) -> None:
    jaxpr = compat.opened(site.params["jaxpr"])[0]
    buffers = [*jaxpr.constvars, *jaxpr.invars][len(site.operands) :]
    site.add(
        "run_scoped", [], [site.block(jaxpr, site.operands)], memory_spaces=_memory_spaces(site, buffers)
    )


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
