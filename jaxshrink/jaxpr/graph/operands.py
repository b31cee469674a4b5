"""Passes on the operands and parameters of single operations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from jaxshrink.jaxpr.graph.surgery import changed, grouped, rebuilt, with_params, without
from jaxshrink.jaxpr.program import Equation, Program
from jaxshrink.search import in_chunks, one_at_a_time

# Each operand of these has a result of its own.
PARALLEL = ["sort", "optimization_barrier", "device_put", "pvary", "psum", "psum2", "psum_invariant"]
PARALLEL += ["pmax", "pmin"]
JOINING = ("concatenate", "stack")
CALLBACKS = ("debug_callback", "debug_print", "pure_callback", "io_callback")
# What a parameter is when a person does not name it.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["precision", "preferred_element_type", "fill_value", "compiler_params", "mode"]),
    **dict.fromkeys(["reverse", "indices_are_sorted", "unique_indices"], False),
    **dict.fromkeys(["unroll", "num_keys"], 1),
    **dict.fromkeys(["axis_index_groups", "ordered", "policy", "spmd_axis_name"]),
    "input_output_aliases": (),
    "check": False,  # of a shard_map, which otherwise refuses many harmless edits
}


def _shorter(equation: Equation, gone: set[int]) -> Equation:
    equation = replace(equation, operands=without(equation.operands, gone))
    if equation.primitive in PARALLEL:
        equation = replace(equation, results=without(equation.results, gone))
    if keys := equation.params.get("num_keys"):
        return with_params(equation, num_keys=max(1, len(without(range(keys), gone))))
    if devices := equation.params.get("devices"):
        return with_params(equation, devices=without(devices, gone))
    return equation


def without_operands(program: Program, edits: Sequence[tuple[Equation, int]]) -> Program | None:
    groups = grouped(edits)
    if any(len(gone) == len(e.operands) and e.primitive not in CALLBACKS for e, gone in groups.items()):
        return None
    chosen = {equation.id: set(gone) for equation, gone in groups.items()}
    shorter = rebuilt(program, lambda e: [_shorter(e, chosen[e.id]) if e.id in chosen else e], sweep=True)
    return replace(shorter, stale=any(equation.primitive in JOINING for equation in groups))


@in_chunks(without_operands)
def drop_operands(program: Program) -> Iterator[tuple[Equation, int]]:
    """Drop an operand of an operation that takes any number of them."""
    for equation in program.walk(*PARALLEL, *JOINING, *CALLBACKS):
        yield from ((equation, position) for position in range(len(equation.operands)))


def with_defaults(program: Program, edit: tuple[Equation, dict[str, Any]]) -> Program:
    return replace(changed(program, {edit[0].id: edit[1]}), stale=True)


def defaults_of(program: Program) -> Iterator[tuple[Equation, dict[str, Any]]]:
    for equation in program.equations:
        params = equation.params
        if "." in equation.primitive:  # what the parameters of another package's primitive mean is not known
            continue
        for name in sorted(params.keys() & DEFAULTS.keys()):
            if params[name] not in (None, DEFAULTS[name]):
                yield equation, {name: DEFAULTS[name]}
        for name in ("strides", "window_strides", "lhs_dilation", "rhs_dilation", "window_dilation"):
            if set(params.get(name) or ()) - {1}:
                yield equation, {name: (1,) * len(params[name])}
        for name in ("padding", "padding_config"):
            for axis, amounts in enumerate(params.get(name) or ()):
                if any(amounts):
                    none = (0,) * len(amounts)
                    yield equation, {name: (*params[name][:axis], none, *params[name][axis + 1 :])}
        if equation.primitive == "conv_general_dilated":
            layouts, in_order = params["dimension_numbers"], tuple(range(len(equation.results[0].type.shape)))
            usual = layouts.having(lhs_spec=in_order, rhs_spec=in_order, out_spec=in_order)
            if layouts != usual:
                yield equation, {"dimension_numbers": usual}


@one_at_a_time(with_defaults)
def reset_parameters(program: Program) -> Iterator[tuple[Equation, dict[str, Any]]]:
    """Give a parameter its default."""
    return defaults_of(program)
