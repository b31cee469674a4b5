"""The ways from an observed failure to a repro. Each joins passes to a live JAX.

A route offers its candidates to the run, and returns. It raises `Declined` if it cannot show the failure.
"""


class Declined(Exception):
    """Says, as a clause, why the route does not apply."""
