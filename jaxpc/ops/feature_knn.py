"""k nearest neighbours in any number of dimensions, where no tree helps."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxpc.ops.neighbours import Neighbours

_DISTANCES_AT_ONCE = 2**22


@partial(jax.jit, static_argnames="k")
def feature_knn(features: ArrayLike, k: int, *, count: ArrayLike | None = None) -> Neighbours:
    """The k nearest rows to each row of `features` [N,C]: [N,k], nearest first, ties to the lower index.

    Squared distances come from a full float32 matrix product of the rows less the first. Two that differ
    by less than its rounding, about 1e-6 of the cloud's squared extent, may change places.
    """
    features = lax.stop_gradient(jnp.asarray(features, jnp.float32))
    if features.ndim != 2 or not len(features):
        raise ValueError(f"expected one cloud [N,C] with N > 0, got {features.shape}; vmap over a batch")
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    size = len(features)
    real = jnp.arange(size) < (size if count is None else count)
    rows = jnp.where(real[:, None], jnp.nan_to_num(features - features[0]), 0)
    squares = jnp.where(real, jnp.square(rows).sum(-1), jnp.inf)

    def nearest(queries: jax.Array) -> jax.Array:
        # A query's own square is the same along its row, so it is left out.
        return lax.top_k(-(squares - 2 * jnp.matmul(queries, rows.T, precision="highest")), min(k, size))[1]

    chunks = min(-(-size * size // _DISTANCES_AT_ONCE), size)
    queries = jnp.pad(rows, ((0, -size % chunks), (0, 0))).reshape(chunks, -1, rows.shape[1])
    index = jnp.pad(lax.collapse(lax.map(nearest, queries), 0, 2)[:size], ((0, 0), (0, max(k - size, 0))))
    return Neighbours.from_signed(jnp.where(real[:, None] & (jnp.arange(k) < real.sum()), index, -1))
