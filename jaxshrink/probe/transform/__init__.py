"""Get between a program and JAX's transformations, to keep them in a jaxpr or to do without them."""
