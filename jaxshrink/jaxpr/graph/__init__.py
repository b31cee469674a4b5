"""Passes on a Program, and the order in which they run."""

from jaxshrink.jaxpr.graph import (
    axes,
    collectives,
    compositions,
    context,
    control,
    dtypes,
    equations,
    kernels,
    loops,
    names,
    operands,
    polish,
    siblings,
    sizes,
    transformations,
    values,
    weakening,
)

_LARGE_CUTS = [
    control.inline_calls,
    control.unwrap_deep_nests,
    context.remove_sharded_equations,
    equations.remove_halves,
    equations.remove_nests,
]
_LOOSE_ENDS = [equations.drop_outputs, control.drop_idle_results, control.unwrap_blocks]
# These take away the most for each check, so they run before the rest.
STRUCTURE = [*_LARGE_CUTS, equations.remove_equations, *_LOOSE_ENDS]
COARSE_STRUCTURE = [*_LARGE_CUTS, equations.remove_eighths, *_LOOSE_ENDS]
# Under a transformation, each check traces all that is left several times. So the bulk goes first.
BULK = [
    transformations.drop_inner_outputs,
    equations.remove_nests,
    equations.remove_equations,
    transformations.drop_unused_inputs,
    transformations.drop_rule_parts,
    control.drop_idle_results,
]
# These change what is computed beyond repair, so they are for a failure that comes before any value.
EMPTYING = [transformations.empty_long_rules, control.empty_reducers]
TRANSFORMED = [
    transformations.drop_inner_outputs,
    transformations.drop_unused_inputs,
    transformations.drop_rules,
    transformations.drop_transformations,
    transformations.drop_batches,
    transformations.use_tangents,
]
WIRING = [
    transformations.fix_inputs,
    transformations.drop_rule_parts,
    transformations.simplify_rules,
    transformations.make_rules_identities,
    transformations.merge_nested_rules,
    transformations.join_transformations,
    transformations.drop_keywords,
    context.drop_settings,
    collectives.isolate_collectives,
    collectives.drop_callback_results,
    control.drop_results,
    control.drop_block_inputs,
    control.drop_branches,
    siblings.return_unused_siblings,
    equations.fold_constants,
    equations.bypass_equations,
    operands.drop_operands,
    kernels.drop_kernel_refs,
    kernels.drop_grids,
    kernels.drop_kernel_options,
    kernels.store_directly,
]
# Hypothesis keeps a failure in many of its checks, which is too slow for a hang.
SIZES = [
    sizes.sizes_to_one,
    sizes.sizes_to_two,
    sizes.halve_recorded,
    sizes.shrink_shapes,
    sizes.try_small_sizes,
]
COARSE_SIZES = [sizes.sizes_to_one, sizes.halve_sizes]
VALUES = [values.values_to_zeros, values.values_to_ones, values.values_to_ramps, values.values_to_noise]
DIGITS = [values.round_values, values.simplify_elements]
TYPES = [
    axes.drop_axes,
    dtypes.simplify_dtypes,
    weakening.weaken_to_conversions,
    weakening.weaken_to_slices,
]
# A wrong result has no message to tell it from that of another dtype, which is other machine code.
SAME_DTYPES = [axes.drop_axes, dtypes.drop_unused_x64]
DETAILS = [
    loops.loop_on_a_flag,
    equations.merge_inputs,
    equations.bypass_with_other_types,
    operands.reset_parameters,
    names.drop_attributes,
    context.make_axes_automatic,
    context.drop_mesh_axes,
    collectives.shrink_meshes,
    context.simplify_shardings,
    equations.weaken_equations,
    equations.chain_equations,
]
POLISH = [
    compositions.transform_without_jit,
    compositions.return_the_last_results,
    polish.use_public_forms,
    polish.drop_imports,
    polish.restyle,
    compositions.give_calls_arguments,
    polish.index_by_constants,
    polish.inline_inputs,
    polish.check_shard_maps,
    polish.drop_jit,
]
# For a failure that would be one whatever the arguments.
POLISH_OF_ANY_VALUES = [*POLISH, polish.repeat_arguments]
