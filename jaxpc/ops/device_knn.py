"""kNN in plain JAX."""

import jax
import jax.numpy as jnp

from jaxpc.ops.cloud import Cloud


def nearest(cloud: Cloud, k: int, asking: Cloud | None) -> jax.Array:
    """Each query's k nearest points [M,k], and -1 where there are none."""
    asking = asking or cloud
    kept = min(k, len(cloud.points))

    def row(query: jax.Array) -> jax.Array:
        distance = jnp.where(cloud.real, jnp.square(cloud.points - query).sum(-1), jnp.inf)
        return jax.lax.top_k(-distance, kept)[1]

    index = jnp.pad(jax.lax.map(row, asking.points, batch_size=256), ((0, 0), (0, k - kept)))
    return jnp.where(asking.real[:, None] & (jnp.arange(k) < cloud.count), index, -1)
