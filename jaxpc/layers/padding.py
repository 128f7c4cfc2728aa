"""Padded batches of clouds."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxpc.block import Block


def real_points(count: Array, points: int) -> Array:
    """The [B, N] mask of the first `count` points."""
    return jnp.arange(points) < count[:, None]


def clear_padding(block: Block) -> Block:
    """Zero the padding, so that whatever it held cannot reach a sum or a gradient."""
    real = real_points(block.count, block.xyz.shape[1])[..., None]
    return Block(jnp.where(real, block.xyz, 0), jnp.where(real, block.features, 0), jnp.asarray(block.count))


def gather(values: Array, index: Array) -> Array:
    """`values` [B, N, C] at `index` [B, ...], which must be in range, give [B, ..., C]."""
    return jax.vmap(lambda rows, at: rows.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False))(
        values, index
    )


def greatest(x: Array, real: Array) -> Array:
    """The maximum of `x` [..., M, C] over its `real` [..., M] rows, which lead; zero if there are none."""
    # The gradient looks for values equal to the maximum. Computed again, none might be, and it would be NaN.
    x = jax.lax.optimization_barrier(jnp.where(real[..., None], x, -jnp.inf))
    return jnp.where(real[..., :1], x.max(-2), 0)
