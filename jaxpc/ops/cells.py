"""Points by the cube of a grid that holds them: windows, and pooling to barycentres."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxpc.ops.cloud import Cloud

_FARTHEST_CELL = 2**30


class Windows(NamedTuple):
    """Query m shares its cube with the points `order[start[m] : start[m] + length[m]]`, in rising order."""

    order: jax.Array  # [N]
    start: jax.Array  # [M]
    length: jax.Array  # [M], 0 for padding


class Pooled(NamedTuple):
    points: jax.Array  # [capacity,3], zero after the first `occupied`
    occupied: jax.Array  # the number of cubes with a point, which may exceed the capacity
    cell: jax.Array  # [N], the number of each point's cube, and -1 for padding


@jax.jit
def windows(
    points: ArrayLike,
    side: ArrayLike,
    *,
    shift: ArrayLike = 0.0,
    count: ArrayLike | None = None,
    queries: ArrayLike | None = None,
    query_count: ArrayLike | None = None,
) -> Windows:
    """Those of `points` [N,3] in the cube `floor(p / side + shift)` of each of `queries` [M,3].

    The queries default to the points. Lists are runs of one array, so they have no capacity to overflow.
    """
    cloud = Cloud.of(points, count)
    if queries is None and query_count is not None:
        queries = points
    clouds = [cloud] if queries is None else [cloud, Cloud.of(queries, query_count)]
    size, asking = len(cloud.points), clouds[-1]
    cubes = jnp.concatenate([_cubes(each, side, shift) for each in clouds], 1)
    x, y, z, index = lax.sort((*cubes, jnp.arange(cubes.shape[1], dtype=jnp.int32)), num_keys=3)
    changes = (x[1:] != x[:-1]) | (y[1:] != y[:-1]) | (z[1:] != z[:-1])
    is_point = index < size
    run, points_so_far = jnp.cumsum(jnp.stack([jnp.pad(changes, (1, 0)), is_point]), 1, jnp.int32)
    place = points_so_far - is_point
    order = jnp.zeros(size, jnp.int32).at[jnp.where(is_point, place, size)].set(index, mode="drop")
    start, end = jax.ops.segment_min(jnp.stack([place, -points_so_far], 1), run, len(run)).T
    own = jnp.zeros_like(run).at[index].set(run, unique_indices=True)[-len(asking.points) :]
    return Windows(order, *(jnp.where(asking.real, each[own], 0) for each in (start, -end - start)))


def _cubes(cloud: Cloud, side: ArrayLike, shift: ArrayLike) -> jax.Array:
    """[3,N], with the padding after every real cube."""
    # Without the barrier, XLA multiplies by a rounded reciprocal, which moves points on a cube's face.
    sides = lax.optimization_barrier(jnp.full(cloud.points.T.shape, side, jnp.float32))
    cubes = jnp.floor(cloud.points.T / sides + shift).clip(-_FARTHEST_CELL, _FARTHEST_CELL)
    return jnp.where(cloud.real, cubes.astype(jnp.int32), _FARTHEST_CELL + 1)


@partial(jax.jit, static_argnames="capacity")
def grid_pool(points: ArrayLike, side: ArrayLike, capacity: int, *, count: ArrayLike | None = None) -> Pooled:
    """The barycentre of `points` [N,3] in each cube `floor(p / side)`, in the order of their first points."""
    if capacity < 1:
        raise ValueError(f"capacity must be at least 1, got {capacity}")
    order, start, length = windows(points, side, count=count)
    real, first = length > 0, order[start]
    tally = jnp.cumsum(real & (first == jnp.arange(len(first))), dtype=jnp.int32)
    cell = jnp.where(real, tally[first] - 1, -1)
    shares = jnp.where(real[:, None], jnp.asarray(points, jnp.float32), 0) / jnp.maximum(length, 1)[:, None]
    return Pooled(jax.ops.segment_sum(shares, cell, capacity), tally[-1], cell)
