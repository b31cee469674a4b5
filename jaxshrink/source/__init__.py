"""Passes on Python source, with libcst. They know JAX's ways, but run nothing themselves."""

from jaxshrink.source import (
    bystanders,
    classes,
    expressions,
    inlining,
    jump,
    signatures,
    sizes,
    statements,
    structures,
    values,
)
from jaxshrink.source.claims import Claim, claim, reasons_to_raise
from jaxshrink.source.code import Code, CodeContext, read
from jaxshrink.source.ending import with_an_ending
from jaxshrink.source.failing_call import (
    FailingCall,
    builds_objects_alike,
    fails_in_private_code,
    hands_back_only,
    left_undone,
    only_stages,
    results_handed_back,
)
from jaxshrink.source.merge import Module, merged
from jaxshrink.source.untried import untried_functions

# Each of these can remove most of a program in one check, so they come first, and once.
OPENING = [
    jump.jump_to_failure,
    statements.drop_what_never_ran,
    values.cut_off_inputs,
]
PASSES = [
    statements.drop_what_never_ran,
    statements.delete_statements,
    statements.return_earlier,
    statements.unwrap_blocks,
    expressions.drop_annotations,
    inlining.inline_calls,
    classes.dissolve_classes,
    structures.prune_matching_structures,
    values.use_recorded_values,
    expressions.use_plain_transformations,
    expressions.use_plain_calls,
    expressions.take_parts,
    inlining.inline_variables,
    signatures.remove_parameters,
    expressions.delete_items,
    inlining.use_lambdas,
    jump.jump_to_failure,
]
# These save no token, so they wait until nothing else helps.
CLOSING = [
    sizes.shrink_integers,
    expressions.drop_flags,
    expressions.round_numbers,
]
# These would make an assertion compare made-up or copied numbers.
INVENTING = [
    classes.dissolve_classes,
    jump.jump_to_failure,
    values.cut_off_inputs,
    values.use_recorded_values,
    *CLOSING,
]
# Only this cannot change what a program computes.
ONLY_PRUNING = [statements.drop_what_never_ran]
# These leave every call that leads to a check, with all its arguments.
KEEPING_THE_CALLS = [
    *ONLY_PRUNING,
    bystanders.delete_bystanders,
    expressions.drop_annotations,
    inlining.inline_variables,
    inlining.use_lambdas,
]
REWRITING = [step for step in PASSES + INVENTING if step not in (*ONLY_PRUNING, statements.delete_statements)]
