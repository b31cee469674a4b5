"""Run candidates in a warm worker, and answer the driver's questions about them."""
