"""What a network tells its trainer beside its logits. Labels stay outside the network."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array

SIGNALS = "signals"  # the Flax collection; nothing is kept unless it is mutable


class Auxiliary(NamedTuple):
    """Logits [B, M, C] for the block's points `index` [B, M], of which the `real` [B, M] count."""

    logits: Array
    index: Array  # type: ignore[assignment]  # hides tuple.index
    real: Array
    weight: float  # of their cross-entropy in the loss


class Penalty(NamedTuple):
    """The loss gains `total / samples`, each summed over all devices."""

    total: Array
    samples: Array


class Overflow(NamedTuple):
    """How many points or neighbours did not fit a fixed capacity."""

    lost: Array


def emit(module: nn.Module, signal: Auxiliary | Penalty | Overflow) -> None:
    if not module.is_initializing():
        module.sow(SIGNALS, "emitted", signal)


class Signals(NamedTuple):
    auxiliary: list[Auxiliary]
    penalties: list[Penalty]
    overflow: Array

    @classmethod
    def of(cls, changed: Any) -> "Signals":
        """From the collections that `apply` returns, given `mutable=[SIGNALS]`."""
        emitted = [each for sown in flatten_dict(changed.get(SIGNALS, {})).values() for each in sown]
        lost = (jnp.sum(each.lost, dtype=jnp.int32) for each in emitted if isinstance(each, Overflow))
        return cls(
            [each for each in emitted if isinstance(each, Auxiliary)],
            [each for each in emitted if isinstance(each, Penalty)],
            sum(lost, jnp.int32(0)),
        )
