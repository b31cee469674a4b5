# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.6.0",
#     "jaxlib==0.6.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "equinox==0.12.1",
#     "lineax==0.0.8",
#     "optimistix==0.0.10",
# ]
# ///
"""Calibrate a learned diode model against measured currents in a series circuit."""
import equinox as eqx
import jax
import jax.numpy as jnp
import optimistix as optx

THERMAL_VOLTAGE = 0.35


class Diode(eqx.Module):
    log_saturation: jax.Array
    ideality: eqx.nn.MLP

    def __init__(self, key):
        self.log_saturation = jnp.array(-3.0)
        self.ideality = eqx.nn.MLP(1, "scalar", 8, 1, activation=jnp.tanh, key=key)

    def current(self, voltage, temperature):
        n = 1.0 + jax.nn.sigmoid(self.ideality(jnp.atleast_1d(temperature / 300.0)))
        return jnp.exp(self.log_saturation) * jnp.expm1(voltage / (n * THERMAL_VOLTAGE))


def kirchhoff(voltage, args):
    diode, supply, resistance, temperature = args
    return diode.current(voltage, temperature) - (supply - voltage) / resistance


def operating_current(diode, supply, resistance, temperature):
    solver = optx.Newton(rtol=1e-4, atol=1e-5)
    found = optx.root_find(kirchhoff, solver, 0.5 * supply, (diode, supply, resistance, temperature))
    return (supply - found.value) / resistance


def misfit(diode, bench):
    predict = jax.vmap(operating_current, in_axes=(None, 0, 0, 0))
    predicted = predict(diode, bench["supply"], bench["resistance"], bench["temperature"])
    return jnp.mean((jnp.log(predicted) - jnp.log(bench["current"])) ** 2)


def measurements(key, n=24):
    a, b, c = jax.random.split(key, 3)
    supply = jax.random.uniform(a, (n,), minval=0.5, maxval=2.0)
    resistance = jax.random.uniform(b, (n,), minval=2.0, maxval=9.0)
    temperature = jax.random.uniform(c, (n,), minval=280.0, maxval=330.0)
    return dict(supply=supply, resistance=resistance, temperature=temperature, current=0.4 * supply / resistance)


@eqx.filter_jit
def step(diode, bench):
    loss, grads = eqx.filter_value_and_grad(misfit)(diode, bench)
    return eqx.apply_updates(diode, jax.tree.map(lambda g: -0.1 * g, grads)), loss


def main():
    model_key, data_key = jax.random.split(jax.random.key(2))
    diode, bench = Diode(model_key), measurements(data_key)
    for i in range(10):
        diode, loss = step(diode, bench)
        print(i, float(loss))


if __name__ == "__main__":
    main()
