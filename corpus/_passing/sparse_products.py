"""Products, sums and gradients of sparse matrices."""
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

rng = np.random.RandomState(0)
dense = (rng.rand(6, 6) * (rng.rand(6, 6) < 0.4) + np.eye(6)).astype(np.float32)
x = rng.rand(6, 3).astype(np.float32)
coo, csr = sparse.BCOO.fromdense(dense), sparse.BCSR.fromdense(dense)


@jax.jit
def products(coo, csr, x):
    both = (coo @ coo.T + coo).sum_duplicates(nse=36).sort_indices()
    sampled = sparse.bcoo_dot_general_sampled(x, x, coo.indices, dimension_numbers=(((1,), (1,)), ((), ())))
    return coo @ x, csr @ x, both.todense(), csr.todense(), sampled, sparse.sparsify(lambda a: (2 * a).sum(0))(coo).todense()


products(coo, csr, x)
jax.jit(jax.grad(lambda data, x: jnp.sin(sparse.BCOO((data, coo.indices), shape=coo.shape) @ x).sum(), (0, 1)))(coo.data, x)
jax.jit(lambda a, b, x: (a @ x, b @ x[:, 0], a.todense(), b.todense()))(sparse.COO.fromdense(dense), sparse.CSR.fromdense(dense), x)
jax.jit(sparse.linalg.spsolve)(csr.data, csr.indices, csr.indptr, x[:, 0])
