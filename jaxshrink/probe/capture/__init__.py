"""Write a jaxpr and its context as plain data."""
