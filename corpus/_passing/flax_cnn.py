"""A convolutional network with batch normalisation and dropout, trained with Optax."""
import flax.linen as nn
import jax
import numpy as np
import optax


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.BatchNorm(use_running_average=False)(nn.Conv(4, (3, 3), use_bias=False)(x)))
        x = nn.gelu(nn.Conv(4, (3, 3), strides=2)(nn.max_pool(x, (2, 2), (2, 2))))
        x = nn.avg_pool(x, (2, 2)).reshape(len(x), -1)
        return nn.Dense(3)(nn.Dropout(0.2, deterministic=False)(x))


rng = np.random.RandomState(0)
images, labels = rng.rand(4, 8, 8, 1).astype(np.float32), rng.randint(3, size=4)
key = jax.random.PRNGKey(0)
variables = jax.jit(Net().init)({"params": key, "dropout": key}, images)
optimizer = optax.sgd(optax.cosine_decay_schedule(0.1, 10), momentum=0.9)


@jax.jit
def step(params, stats, state, key):
    def loss(params):
        logits, new = Net().apply({"params": params, "batch_stats": stats}, images, rngs={"dropout": key}, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), new["batch_stats"]

    grads, stats = jax.grad(loss, has_aux=True)(params)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), stats, state


state = variables["params"], variables["batch_stats"], optimizer.init(variables["params"])
for number in range(2):
    state = step(*state, jax.random.fold_in(key, number))
