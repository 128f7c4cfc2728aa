"""The jitted forward pass, sharing its batch among the devices."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from jaxpc.block import Block
from jaxpc.runtime import BATCH_AXIS, batch_mesh


def predictor(network: nn.Module, variables: Any, batch: int) -> Callable[[Block], jax.Array]:
    """A function from a block of `batch` clouds to class probabilities [B, N, classes]."""
    mesh = batch_mesh(batch)

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(P(), P(BATCH_AXIS)), out_specs=P(BATCH_AXIS), check_vma=False)
    def probabilities(variables: Any, block: Block) -> jax.Array:
        logits: Any = network.apply(variables, block, train=False)
        return jax.nn.softmax(logits)

    return functools.partial(probabilities, jax.device_put(variables, NamedSharding(mesh, P())))
