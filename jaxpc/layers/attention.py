"""Attentive pooling over neighbours, as in the RandLA-Net family."""

import functools
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxpc import ops
from jaxpc.layers.edges import pool_edges
from jaxpc.layers.level import Level
from jaxpc.layers.linear import initial_kernel, matmul
from jaxpc.layers.norm import FoldedDenseNorm

T = TypeVar("T")
SLOPE = 0.2


class AttentivePooling(nn.Module):
    """y_i = sum_j softmax_j(W v_ij) * v_ij, with v_ij = [x_j, g_ij] and g an encoding of the edge."""

    encoding_width: int
    absolute: float = 1.0

    @nn.compact
    def __call__(self, level: Level, x: Array, train: bool) -> Array:
        index, present = level.neighbours
        positions = level.relative_positions(self.absolute)
        encoder = FoldedDenseNorm(self.encoding_width, name="position")(positions, present, train)
        width = x.shape[-1] + self.encoding_width
        score = self.param("score", initial_kernel, (width, width))
        score_of_x, score_of_g = jnp.split(score, [x.shape[-1]])
        # A linear layer commutes with a gather, so x's part of the score is worked out per point.
        tables = x, matmul(x, score_of_x)
        return pool_edges(_attend, (*encoder, score_of_g), tables, index, (positions, present), width)


def _attend(weights: tuple[Array, ...], gathered: tuple[Array, Array], edges: tuple[Array, Array]) -> Array:
    (kernel, bias, score_of_g), (x, scores), (positions, present) = weights, gathered, edges
    g = nn.leaky_relu(matmul(positions, kernel) + bias, SLOPE).astype(x.dtype)
    scores += matmul(g, score_of_g) + jnp.where(present, 0, -1e30)[..., None]
    return _softmax_sum(scores, jnp.concatenate([x, g], -1))


@jax.custom_vjp
def _softmax_sum(scores: Array, values: Array) -> Array:
    return _forward(scores, values)[0]


@jax.jit
def _forward(scores: Array, values: Array) -> tuple[Array, tuple[Array, ...]]:
    scores, values = _stored((scores, values))
    # Odds of e^-60 change no float32 sum; smaller ones would be subnormal, which CPUs are slow at.
    below_best = jnp.maximum(scores - _stored(_over_neighbours(jnp.maximum, scores))[:, None], -60)
    odds = _stored(jnp.exp(below_best.astype(jnp.float32)))
    total = _stored(_over_neighbours(jnp.add, odds))
    pooled = _stored(_over_neighbours(jnp.add, odds * values) / total)
    return pooled.astype(values.dtype), (odds, total, values, pooled)


def _over_neighbours(combine: Any, x: Array) -> Array:
    """Reduce axis 1 with a ufunc. A CPU does that faster as one unrolled loop."""
    if ops.on_host():
        return functools.reduce(combine, (x[:, k] for k in range(x.shape[1])))
    return combine.reduce(x, 1)


def _stored(arrays: T) -> T:
    """Keep a CPU from computing `arrays` again in each loop that reads them."""
    return jax.lax.optimization_barrier(arrays) if ops.on_host() else arrays


def _backward(saved: tuple[Array, ...], d_pooled: Array) -> tuple[Array, Array]:
    odds, total, values, pooled = saved
    d_values = odds * (d_pooled / total)[:, None]
    return (d_values * (values - pooled[:, None])).astype(values.dtype), d_values.astype(values.dtype)


_softmax_sum.defvjp(_forward, _backward)
