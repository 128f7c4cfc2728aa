"""Distances and the choice of the k smallest, for the plain-JAX searches.

Coordinates are [3,...] and queries lie along the last axis, so that an accelerator gives each query
a thread. An absent point is at infinity.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

LARGEST_NETWORK = 16  # a longer list than this is sorted instead


class Key(NamedTuple):
    """Candidates are ordered by squared `distance`, then by `number`."""

    distance: jax.Array
    number: jax.Array

    def before(self, other: "Key") -> jax.Array:
        tied = lax.eq(self.distance, other.distance)
        return lax.select(tied, lax.lt(self.number, other.number), lax.lt(self.distance, other.distance))

    def last(self) -> "Key":
        return Key(self.distance[-1], self.number[-1])


_NOBODY = Key(np.float32(np.inf), np.int32(2**31 - 1))  # type: ignore[arg-type]


def squared_length(offsets: Iterable[jax.Array]) -> jax.Array:
    """x² + y² + z², rounded as NumPy rounds it: the minimum keeps compilers from fusing multiply and add."""
    x, y, z = (jnp.minimum(offset * offset, np.finfo(np.float32).max) for offset in offsets)
    return x + y + z


def take(values: jax.Array, index: jax.Array) -> jax.Array:
    """`values[index]` for indices that are not negative."""
    return values.at[index].get(mode="clip", wrap_negative_indices=False)


def children(parents: jax.Array, fan: int) -> jax.Array:
    """The numbers [P*fan,M] of the parts of `parents` [P,M], when each is cut into `fan`."""
    return (parents[:, None] * fan + jnp.arange(fan, dtype=jnp.int32)[:, None]).reshape(-1, parents.shape[1])


def smallest(distance: jax.Array, number: jax.Array, k: int) -> Key:
    """The first k [k,M] of each query's candidates [C,M], in order.

    This is a single reduction whose state is a sorted list, so the list stays in registers and each
    candidate is read once.
    """
    width, queries = max(k, 4), distance.shape[1]
    rows = max(2, -(-len(distance) // width))  # XLA would pass a single row through unsorted
    padding = (0, rows * width - len(distance)), (0, 0)
    distance = jnp.pad(distance, padding, constant_values=_NOBODY.distance)
    number = jnp.pad(number, padding, constant_values=_NOBODY.number)
    # Without the barriers, XLA fuses the sorting network with its neighbours and compiles for minutes.
    keys = lax.optimization_barrier((distance, jnp.broadcast_to(number, distance.shape)))
    if k > LARGEST_NETWORK:
        return Key(*(part[:k] for part in lax.sort(keys, dimension=0, num_keys=2)))
    lists = list(map(Key, *(part.reshape(width, rows, queries) for part in keys)))
    best = lax.optimization_barrier(lax.reduce(lists, [_NOBODY] * width, _smaller_half, (0,)))
    return Key(*map(jnp.stack, zip(*best[:k], strict=True)))


def _smaller_half(left: list[Key], right: list[Key]) -> list[Key]:
    keys = left + right
    for i, j in _sorting_network(len(keys)):
        a, b = keys[i], keys[j]
        ordered = [a.before(b)] * 2
        keys[i], keys[j] = Key(*map(lax.select, ordered, a, b)), Key(*map(lax.select, ordered, b, a))
    return keys[: len(left)]


def _sorting_network(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    for stage in range((size - 1).bit_length()):
        run = 2**stage  # sorted runs of this length are merged in twos
        for gap in (run >> shift for shift in range(stage + 1)):
            for i in range(size - gap):
                if i // (2 * run) == (i + gap) // (2 * run) and i // gap % 2 == (gap < run):
                    yield i, i + gap
