"""How to call each primitive on a float32 cloud [N, 3], and how NumPy checks a sample of its result.

A primitive joins the benchmark with one function under `@case`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpc import ops
from jaxpc.ops.attention import attend
from jaxpc.ops.ball import ball_query
from jaxpc.ops.cells import grid_pool, windows
from jaxpc.ops.counters import least_counted
from jaxpc.ops.farthest import farthest_points
from jaxpc.ops.feature_knn import feature_knn
from jaxpc.ops.moments import moments

CHECKED_ROWS = 16


class Case(NamedTuple):
    run: Callable[[], Any]
    check: Callable[[Any], Any]  # of the result, as NumPy arrays
    tree: tuple[np.ndarray, np.ndarray, int] | None = None  # points, queries and k of pykdtree's like job


Maker = Callable[[np.ndarray], Case]
CASES: dict[str, tuple[Maker, float]] = {}


def case(name: str, most: float = np.inf) -> Callable[[Maker], Maker]:
    """`most` is the largest cloud to try."""
    return lambda maker: CASES.setdefault(name, (maker, most))[0]


@case("knn")
def _knn(points: np.ndarray) -> Case:
    def check(near: Any) -> bool:
        return all(
            np.array_equal(near.index[row], _nearest(points, points[row], 16)) for row in _rows(points)
        )

    return Case(partial(ops.knn, jax.device_put(points), 16), check, (points, points, 16))


@case("group_in_fours")
def _groups(points: np.ndarray) -> Case:
    def check(groups: Any) -> bool:
        members = groups.index[groups.mask]
        for row in _rows(points[: len(points) // 4]):
            free = np.sort(members[4 * row :])
            if not np.array_equal(groups.index[row], free[_nearest(points[free], points[free[0]], 4)]):
                return False
        return np.array_equal(np.sort(members), np.arange(len(points)))

    held = jax.device_put(points)
    return Case(partial(ops.group_in_fours, held, neighbours=ops.knn(held, 16)), check)


@case("interpolate")
def _interpolate(points: np.ndarray) -> Case:
    coarse, rows = points[: len(points) // 4], _rows(points)

    def check(out: np.ndarray) -> bool:
        three = coarse[np.array([_nearest(coarse, points[row], 3) for row in rows])]
        weights = 1 / (np.linalg.norm(three - points[rows, None], axis=-1, keepdims=True) + 1e-8)
        return np.allclose(out[rows], (weights * three).sum(1) / weights.sum(1), atol=1e-3)

    return Case(
        partial(ops.interpolate, *jax.device_put((coarse, coarse, points))), check, (coarse, points, 3)
    )


@case("farthest_points", most=100_000)
def _farthest(points: np.ndarray) -> Case:
    def check(taken: Any) -> bool:
        gaps = np.full(len(points), np.inf, np.float32)
        for index in taken.index[:256]:
            if gaps[index] < gaps.max() * (1 - 1e-5):
                return False
            gaps = np.minimum(gaps, _squared(points, points[index]))
        return len(np.unique(taken.index)) == len(points) // 4

    return Case(partial(farthest_points, jax.device_put(points), len(points) // 4), check)


@case("ball_query", most=100_000)
def _ball(points: np.ndarray) -> Case:
    radius, queries = np.float32(0.505), points[: len(points) // 4]  # off a centimetre lattice

    def check(near: Any) -> bool:
        inside = {row: np.flatnonzero(_squared(points, queries[row]) <= radius**2) for row in _rows(queries)}
        return all(np.array_equal(near.index[row][near.mask[row]], inside[row][:32]) for row in inside)

    return Case(
        partial(ball_query, jax.device_put(points), radius, 32, queries=jax.device_put(queries)), check
    )


@case("least_counted", most=100_000)
def _least_counted(points: np.ndarray) -> Case:
    near, samples = ops.knn(points, 16), len(points) // 4

    def check(taken: Any) -> bool:
        counters, lists, first = np.zeros(len(points)), np.asarray(near.index), []
        for _ in range(min(samples, 4096)):
            first.append(counters.argmin())
            counters[lists[first[-1]]] += 1
            counters[first[-1]] = np.inf
        return len(np.unique(taken.index)) == samples and bool(np.isin(first, taken.index).all())

    return Case(partial(least_counted, near, samples), check)


@case("windows")
def _windows(points: np.ndarray) -> Case:
    def check(found: Any) -> bool:
        runs = {row: found.order[found.start[row] :][: found.length[row]] for row in _rows(points)}
        return all(np.array_equal(run, _same_cube(points, row, 0.5)) for row, run in runs.items())

    return Case(partial(windows, jax.device_put(points), 0.5), check)


@case("grid_pool")
def _grid_pool(points: np.ndarray) -> Case:
    def check(pooled: Any) -> bool:
        means = [points[_same_cube(points, row, 0.25)].mean(0, np.float64) for row in _rows(points)]
        return np.allclose(pooled.points[pooled.cell[_rows(points)]], means, rtol=1e-3, atol=1e-3)

    return Case(partial(grid_pool, jax.device_put(points), 0.25, len(points)), check)


@case("feature_knn", most=12_288)
def _feature_knn(points: np.ndarray) -> Case:
    features = np.sin(points @ np.random.default_rng(0).normal(size=(3, 64))).astype(np.float32)

    def check(near: Any) -> bool:
        distances = np.array([_squared(features, features[row]) for row in _rows(points)])
        found = np.take_along_axis(distances, near.index[_rows(points)], 1)
        return np.allclose(found, np.sort(distances)[:, :20], atol=1e-3)

    return Case(partial(feature_knn, jax.device_put(features), 20), check)


@case("attend", most=100_000)
def _attend(points: np.ndarray) -> Case:
    rng, near, size = np.random.default_rng(0), ops.knn(points, 16), len(points)
    shapes = (size, 32), (size, 64), (size, 16, 10), (10, 32), (32,), (32, 64)
    values, scores, edges, kernel, bias, weights = (rng.random(shape, np.float32) - 0.5 for shape in shapes)

    def check(out: np.ndarray) -> bool:
        index, encoded = np.asarray(near.index)[_rows(points)], edges[_rows(points)] @ kernel + bias
        encoded = np.maximum(encoded, 0.2 * encoded)
        shares = np.exp(scores[index] + encoded @ weights)
        pooled = (shares * np.concatenate([values[index], encoded], -1)).sum(1) / shares.sum(1)
        return np.allclose(out[_rows(points)], pooled, atol=5e-3)

    return Case(
        partial(attend, *jax.device_put((values, scores, near, edges, (kernel, bias), weights))), check
    )


@case("moments")
def _moments(points: np.ndarray) -> Case:
    def check(found: Any) -> bool:
        mean, covariance = points.mean(0, np.float64), np.cov(points.T, bias=True)
        close = np.allclose(found[1] / len(points), covariance, atol=1e-3 * covariance.max())
        return close and np.allclose(found[0], mean, atol=1e-3 * covariance.max() ** 0.5)

    return Case(partial(moments, *jax.device_put((points, np.ones(len(points), bool)))), check)


def _rows(points: np.ndarray) -> np.ndarray:
    return np.linspace(0, len(points) - 1, CHECKED_ROWS, dtype=int)


def _squared(points: np.ndarray, query: np.ndarray) -> np.ndarray:
    return sum(np.square(points - query).T, np.zeros(len(points), np.float32))


def _nearest(points: np.ndarray, query: np.ndarray, k: int) -> np.ndarray:
    distance = _squared(points, query)
    within = np.flatnonzero(distance <= np.partition(distance, k - 1)[k - 1])
    return within[np.argsort(distance[within], kind="stable")[:k]]


def _same_cube(points: np.ndarray, row: int, side: float) -> np.ndarray:
    return np.flatnonzero((np.floor(points / side) == np.floor(points[row] / side)).all(1))
