"""Counting and thinning points in cubes."""

import numpy as np

# Coordinates lie on a decimal lattice; this keeps the cubes' faces off it, where rounding would decide.
_SHIFT = 0.00037


def voxel_keys(points: np.ndarray, size: float) -> np.ndarray:
    """A number for each point's cube, or square if given plan positions. They repeat after 2**21 cubes."""
    keys = np.zeros(len(points), np.int64)
    for axis in points.T:
        keys = keys << 21 | np.floor((axis + _SHIFT) / size).astype(np.int64) & 2**21 - 1
    return keys


def count_in_voxels(places: np.ndarray, points: np.ndarray, size: float) -> np.ndarray:
    """How many of `points` share each place's cube."""
    wanted, keys = voxel_keys(places, size), np.sort(voxel_keys(points, size))
    return keys.searchsorted(wanted, "right") - keys.searchsorted(wanted)


def above_floor(own: np.ndarray, others: np.ndarray, size: float) -> np.ndarray:
    """The height of each of `own` above the low points of both sets in its square."""
    everything = np.vstack([own, others])
    squares = voxel_keys(everything[:, :2], size)
    order = np.lexsort((everything[:, 2], squares))
    keys, firsts, counts = np.unique(squares[order], return_index=True, return_counts=True)
    floors = everything[order[firsts + counts // 20], 2]  # not the lowest, which may be noise
    return own[:, 2] - floors[keys.searchsorted(squares[: len(own)])]


def thinned(points: np.ndarray, size: float) -> np.ndarray:
    """The mean of each cube's points, in an order that does not depend on theirs."""
    _, voxels, counts = np.unique(voxel_keys(points, size), return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(voxels, axis) / counts for axis in points.T])


def occupied(values: np.ndarray, size: float) -> int:
    """How many steps of `size` hold a value."""
    return len(np.unique(np.floor(values / size)))
