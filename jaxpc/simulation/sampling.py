"""Fewer points than a scanner gave."""

from collections.abc import Iterator

import numpy as np


def first_points(chunks: Iterator[np.ndarray], points: int) -> Iterator[np.ndarray]:
    while points > 0:
        chunk = next(chunks)[:points]
        points -= len(chunk)
        yield chunk


def drawn(
    points: np.ndarray, count: int, rng: np.random.Generator, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """The indices of `count` points or of all, in random order, after one point of each class."""
    waits = rng.standard_exponential(len(points)) / weights
    one_of_class = np.full(256, -1)
    one_of_class[points["classification"]] = np.arange(len(points))
    waits[one_of_class[one_of_class >= 0]] = 0
    return np.argsort(waits)[:count]


def thinned(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` of the points, in their order, with every class that they have."""
    return points.take(np.sort(drawn(points, count, rng)))


def coordinates(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points[axis] for axis in "xyz"])


def moved(points: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The same points, changed in place."""
    for axis, step in zip("xyz", shift, strict=True):
        points[axis] += step
    return points
