"""Recognise the values of JAX's private classes, which have moved between modules but kept their names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _of_class(*names: str) -> Callable[[Any], bool]:
    return lambda value: type(value).__name__ in names


is_key_dtype = _of_class("KeyTy")
is_key_implementation = _of_class("PRNGImpl")
is_unspecified_sharding = _of_class("UnspecifiedValue")
is_array_type = _of_class("ShapedArray", "ShapeDtypeStruct")
is_bitcast = _of_class("BitcastTransform", "RefBitcaster")
is_reshape = _of_class("ReshapeTransform", "RefReshaper")


def is_reference_type(aval: Any) -> bool:
    return hasattr(aval, "inner_aval")


def is_ordered_effect(effect: Any) -> bool:
    return "Ordered" in type(effect).__name__


def is_layout(value: Any) -> bool:
    return hasattr(value, "major_to_minor") and not isinstance(value, type)
