# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.38",
#     "jaxlib==0.4.38",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "equinox==0.11.11",
#     "lineax==0.0.7",
#     "optimistix==0.0.10",
#     "diffrax==0.6.2",
#     "optax==0.2.4",
# ]
# ///
"""Train the input weights of leaky neurons so that they first fire at wanted times."""
import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import optimistix as optx

THRESHOLD = 1.0


def membrane(t, state, drive):
    voltage, current = state
    return jnp.stack([(current - voltage) / 0.5, (drive - current) / 0.2])


def fires(t, y, args, **kwargs):
    return y[0] - THRESHOLD


def first_spike(drive):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(membrane), diffrax.Heun(), 0.0, 3.0, 0.05, jnp.zeros(2), args=drive,
        event=diffrax.Event(fires, optx.Newton(1e-4, 1e-4)), max_steps=128)
    return solution.ts[-1]


def spike_loss(synapses, stimuli, wanted):
    drive = 1.5 + jax.nn.softplus(jax.vmap(synapses)(stimuli))
    times = jax.vmap(first_spike)(drive)
    return jnp.mean(optax.huber_loss(times, wanted)) + 1e-4 * jnp.sum(synapses.weight ** 2)


def main():
    k1, k2 = jax.random.split(jax.random.key(0))
    synapses = eqx.nn.Linear(5, "scalar", key=k1)
    stimuli = jax.random.normal(k2, (8, 5))
    wanted = 0.4 + 0.2 * (stimuli[:, 0] > 0)
    optimiser = optax.adam(3e-2)
    state = optimiser.init(synapses)

    @eqx.filter_jit
    def step(synapses, state):
        loss, grads = eqx.filter_value_and_grad(spike_loss)(synapses, stimuli, wanted)
        updates, state = optimiser.update(grads, state)
        return eqx.apply_updates(synapses, updates), state, loss

    for i in range(10):
        synapses, state, loss = step(synapses, state)
        print(i, float(loss))


if __name__ == "__main__":
    main()
