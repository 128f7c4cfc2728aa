"""Dropout that depends neither on padding nor on how a batch is shared among devices."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxpc.runtime import device_number


class Dropout(nn.Module):
    """In training it needs `rngs={"dropout": key}`."""

    rate: float | tuple[float, ...]  # or one for each channel
    whole_points: bool = False  # drop all of a point's channels together

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if not train or not self.rate:
            return x
        key, shape = self.make_rng("dropout"), (*x.shape[1:-1], 1 if self.whole_points else x.shape[-1])
        clouds = device_number() * len(x) + jnp.arange(len(x))
        rate = jnp.asarray(self.rate)
        dropped = jax.vmap(lambda n: jax.random.bernoulli(jax.random.fold_in(key, n), rate, shape))(clouds)
        return jnp.where(dropped, 0, x / (1 - rate)).astype(x.dtype)
