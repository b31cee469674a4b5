"""Recognise the values of JAX's private classes, which have moved between modules but kept their names."""

from __future__ import annotations

from typing import Any


def is_key_dtype(value: Any) -> bool:
    return type(value).__name__ == "KeyTy"


def is_key_implementation(value: Any) -> bool:
    return type(value).__name__ == "PRNGImpl"


def is_unspecified_sharding(value: Any) -> bool:
    return type(value).__name__ == "UnspecifiedValue"


def is_array_type(value: Any) -> bool:
    return type(value).__name__ in ("ShapedArray", "ShapeDtypeStruct")


def is_reference_type(aval: Any) -> bool:
    return hasattr(aval, "inner_aval")


def is_ordered_effect(effect: Any) -> bool:
    return "Ordered" in type(effect).__name__


def is_layout(value: Any) -> bool:
    return hasattr(value, "major_to_minor") and not isinstance(value, type)


def is_bitcast(transform: Any) -> bool:
    return type(transform).__name__ in ("BitcastTransform", "RefBitcaster")


def is_reshape(transform: Any) -> bool:
    return type(transform).__name__ in ("ReshapeTransform", "RefReshaper")
