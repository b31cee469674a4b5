"""Turn a failing JAX program into a few lines that fail the same way."""
