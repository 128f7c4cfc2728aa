"""The maximum over each point's neighbours, at the memory cost of one index per value."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxpc.layers.padding import gather


@jax.custom_vjp
def neighbour_max(values: Array, index: Array) -> Array:
    """The greatest of `values` [B, N, C] among the rows `index` [B, M, K]: [B, M, C]."""
    return gather(values, index).max(2)


def _forward(values: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
    rows = gather(values, index)
    best = rows.max(2)
    winner = jnp.where(rows == best[:, :, None], index[..., None], 0).max(2)
    return best, (winner, values)


def _backward(saved: tuple[Array, Array], d_best: Array) -> tuple[Array, None]:
    winner, values = saved
    batch, points, width = values.shape
    flat = (jnp.arange(batch)[:, None, None] * points + winner) * width + jnp.arange(width)
    d_values = jnp.zeros(values.size, jnp.float32)
    d_values = d_values.at[flat].add(d_best, mode="promise_in_bounds", wrap_negative_indices=False)
    return d_values.reshape(values.shape).astype(values.dtype), None


neighbour_max.defvjp(_forward, _backward)
