"""The searches written the slow, obvious way, with -1 where there is no neighbour."""

import numpy as np


def squared_distances(queries, points):
    dx, dy, dz = np.moveaxis(queries[:, None] - points, -1, 0)
    return dx * dx + dy * dy + dz * dz


def nearest(points, k, count=None, queries=None, query_count=None):
    if queries is None:
        queries, query_count = points, count
    order = np.argsort(squared_distances(queries[:query_count], points[:count]), kind="stable")[:, :k]
    index = np.full((len(queries), k), -1)
    index[: order.shape[0], : order.shape[1]] = order
    return index


def groups(points, count=None):
    free = np.arange(len(points))[:count]
    index = np.full((-(-len(points) // 4), 4), -1)
    for row in index[: -(-len(free) // 4)]:
        chosen = np.argsort(squared_distances(points[free[:1]], points[free])[0], kind="stable")[:4]
        row[: len(chosen)] = free[chosen]
        free = np.delete(free, chosen)
    return index


def assert_same(neighbours, expected):
    assert (neighbours.index.dtype, neighbours.mask.dtype) == (np.int32, bool)
    np.testing.assert_array_equal(neighbours.mask, expected >= 0)
    np.testing.assert_array_equal(neighbours.index, np.maximum(expected, 0))
