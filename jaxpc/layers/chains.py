"""The PointNet family's layers on points: chains, a cloud's maximum, and feature propagation."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxpc import ops
from jaxpc.layers.abstraction import UPDATE, Points
from jaxpc.layers.linear import initial_kernel, matmul
from jaxpc.layers.norm import BatchNorm, DenseNorm
from jaxpc.layers.padding import gather


class Chain(nn.Module):
    """A linear layer, batch norm and ReLU for each of `widths`."""

    widths: tuple[int, ...]
    epsilon: float = 1e-5
    kernel_init: nn.initializers.Initializer = initial_kernel

    @nn.compact
    def __call__(self, x: Array, real: Array, train: bool) -> Array:
        for depth, width in enumerate(self.widths):
            layer = DenseNorm(
                width,
                update=UPDATE,
                epsilon=self.epsilon,
                kernel_init=self.kernel_init,
                name=f"layer_{depth}",
            )
            x = nn.relu(layer(x, real, train))
        return x


def cloud_max(x: Array, real: Array) -> Array:
    """The greatest of each cloud's real rows [B, N, C]: [B, C], with zeros for an empty cloud."""
    return jnp.where(real[:, :1], jnp.where(real[..., None], x, -jnp.inf).max(1), 0)


class Propagation(nn.Module):
    """A `Chain` on [the features of `fine`, those of `coarse`], which are coarser `Points` or [B, C]."""

    widths: tuple[int, ...]
    epsilon: float = 1e-5
    kernel_init: nn.initializers.Initializer = initial_kernel

    @nn.compact
    def __call__(self, fine: Points, coarse: Points | Array, train: bool) -> Points:
        carry: Callable[[Array], Array]
        if isinstance(coarse, Points):
            carry, source = (
                lambda values: interpolate(coarse._replace(features=values), fine),
                coarse.features,
            )
        else:
            carry, source = lambda values: values[:, None], coarse
        own = fine.features.shape[-1]
        kernel = self.param("kernel", self.kernel_init, (own + source.shape[-1], self.widths[0]))
        # A linear layer commutes with carrying, so the coarse features go through it while they are few.
        x = carry(matmul(source, kernel[own:])) + self.param("bias", nn.initializers.zeros, self.widths[:1])
        if own:
            x += matmul(fine.features, kernel[:own])
        x = nn.relu(BatchNorm(UPDATE, self.epsilon, name="norm")(x, fine.real, train))
        rest = Chain(self.widths[1:], self.epsilon, self.kernel_init, name="chain")
        return fine._replace(features=rest(x, fine.real, train))


def interpolate(coarse: Points, fine: Points) -> Array:
    """The features of the three nearest coarse points, weighted by 1 / (squared distance + 1e-8)."""
    index, found = jax.vmap(
        lambda xyz, n, queries, m: ops.knn(xyz, 3, count=n, queries=queries, query_count=m)
    )(coarse.xyz, coarse.size, fine.xyz, fine.size)
    squared = jnp.square(gather(coarse.xyz, index) - fine.xyz[:, :, None]).sum(-1)
    weights = jnp.where(found, 1 / (squared + 1e-8), 0)
    weights /= jnp.where(found[..., :1], weights.sum(-1, keepdims=True), 1)
    first, second, third = (weights[..., j, None] * gather(coarse.features, index[..., j]) for j in range(3))
    return first + second + third
