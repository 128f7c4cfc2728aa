"""Greedy grouping in plain JAX."""

import jax
import jax.numpy as jnp

from jaxpc.ops.cloud import Cloud
from jaxpc.ops.forms import varying_like


def group(cloud: Cloud) -> jax.Array:
    """The groups [ceil(N/4),4], and -1 after them."""
    cloud = Cloud(jnp.pad(cloud.points, ((0, -len(cloud.points) % 4), (0, 0))), cloud.count)

    def step(free: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        distance = jnp.square(cloud.points - cloud.points[free.argmax()]).sum(-1)
        members = jax.lax.top_k(jnp.where(free, -distance, -jnp.inf), 4)[1]
        return free.at[members].set(False), jnp.where(free[members], members, -1)

    return jax.lax.scan(step, varying_like(cloud.real, *cloud) > 0, length=len(cloud.points) // 4)[1]
