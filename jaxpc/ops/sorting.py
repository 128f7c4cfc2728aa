"""Sorting, which XLA is slow at on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxpc.ops.forms import call_on_host, on_host


def argsort(values: jax.Array) -> jax.Array:
    """The order of `values` along their last axis. Equal values come in no stated order."""
    return call_on_host(_argsort, values.shape, values) if on_host() else jnp.argsort(values)


def _argsort(out: np.ndarray, values: np.ndarray) -> None:
    out[...] = np.argsort(values)
