"""Plants a bug in one of JAX's rules. PLANTED_RULE names the rule, and says whether it raises or is wrong."""

import os

if "PLANTED_RULE" in os.environ:
    from jax import lax
    from jax._src.interpreters import ad, batching

    kind, how = os.environ["PLANTED_RULE"].split()
    batchers = getattr(batching, "fancy_primitive_batchers", {})
    table, primitive, position = {
        "jvp": (ad.primitive_jvps, lax.atan_p, 1),
        "transpose": (ad.primitive_transposes, lax.rev_p, 0),
        "batching": (batchers if lax.cos_p in batchers else batching.primitive_batchers, lax.cos_p, 0),
    }[kind]
    real = table[primitive]

    def planted(*arguments, **params):
        results = list(real(*arguments, **params))
        value = results[position]
        # The error is one that a plain misuse of `lax.add` gets too.
        results[position] = lax.add(value, value.astype("int32")) if how == "raises" else value * 3
        return results

    table[primitive] = planted
