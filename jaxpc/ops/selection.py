"""Straight-through selection: a hard choice forwards, a soft one backwards."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def select_best(scores: ArrayLike, mask: ArrayLike, temperature: ArrayLike = 1.0) -> jax.Array:
    """One-hot [...,4] of the highest of `scores` [...,4] where `mask` holds; the first wins a tie.

    The gradient is that of the masked softmax of `scores / temperature`. A masked row gives zeros.
    """
    scores = jnp.asarray(scores)
    masked = jnp.where(mask, scores, jnp.finfo(scores.dtype).min)
    logits = jnp.where(mask, scores, 0).astype(jnp.promote_types(scores.dtype, jnp.float32)) / temperature
    hard = jax.nn.one_hot(masked.argmax(-1), scores.shape[-1], dtype=logits.dtype)
    chosen = _straight_through(hard, jnp.where(mask, logits, jnp.finfo(logits.dtype).min))
    return jnp.where(mask, chosen, 0).astype(scores.dtype)


@jax.custom_vjp
def _straight_through(hard: jax.Array, logits: jax.Array) -> jax.Array:
    return hard


def _forward(hard: jax.Array, logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    return hard, jax.nn.softmax(logits)


def _backward(soft: jax.Array, cotangent: jax.Array) -> tuple[None, jax.Array]:
    return None, soft * (cotangent - (soft * cotangent).sum(-1, keepdims=True))


_straight_through.defvjp(_forward, _backward)
