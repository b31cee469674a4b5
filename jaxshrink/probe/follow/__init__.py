"""Run instrumented source, and describe the value of each expression."""
