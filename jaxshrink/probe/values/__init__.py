"""Evaluate a jaxpr one operation at a time, to judge its results and to follow NaNs."""
