"""Run the user's program, and write down what JAX does and how it fails."""
