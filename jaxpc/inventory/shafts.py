"""Upright shafts in a group of pole points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from jaxpc.inventory.voxels import occupied, thinned, voxel_keys

STEP = 0.25  # metres of height in which a shaft counts as seen
LEAST_STEPS, LEAST_POINTS = 6, 8
STEEPEST = np.tan(np.radians(25))
SEARCH_RADIUS = 0.25
WIDEST_GAP = 5.0
SPARSE = 0.12  # metres of height between points, from which a top is uncertain
TRIALS = 96
LONGEST_ARM, TALLEST_CANTILEVER = 5.0, 2.5
TOWER_HEIGHT, TOWER_WIDTH = 15.0, 2.0  # the least


class Shaft(NamedTuple):
    base: np.ndarray  # the lowest place on its axis that was seen
    tilt: np.ndarray  # metres east and north for each metre up
    top: float
    radius: float
    error: float
    spacing: float = 0.0  # in height, between the points at its top

    def at(self, z: np.ndarray | float) -> np.ndarray:
        return self.base + np.multiply.outer(z - self.base[2], [*self.tilt, 1])

    def off_axis(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.at(points[:, 2]), axis=1)

    def holds(self, points: np.ndarray, margin: float = 0.15) -> np.ndarray:
        level = (points[:, 2] > self.base[2] - margin) & (points[:, 2] < self.top + margin)
        return level & (self.off_axis(points) < self.radius + margin)


def find_shafts(points: np.ndarray) -> list[Shaft]:
    if occupied(points[:, 2], STEP) < LEAST_STEPS:
        return []
    points = thinned(points, 0.04)
    found = list(_shafts(points))
    shafts = [shaft for shaft in found if not any(_hangs_on(shaft, other) for other in found)]
    on_shafts = np.any([shaft.holds(points) for shaft in shafts], axis=0).sum()
    tower = _tower(points) if on_shafts < 0.7 * len(points) else None
    return [tower] if tower else shafts


def _hangs_on(shaft: Shaft, other: Shaft) -> bool:
    """A transformer, or the ends of several cross-arms, can line up beside a pole.

    So can the tubes at the far end of a railway's cantilever, over a short height.
    """
    reach = LONGEST_ARM if shaft.top - shaft.base[2] < TALLEST_CANTILEVER else 2.5
    return bool(other.base[2] + 3 < shaft.base[2] < other.top and other.off_axis(shaft.base[None])[0] < reach)


def _shafts(points: np.ndarray) -> Iterator[Shaft]:
    """Start from the half-metre squares that are filled to the most heights."""
    squares = voxel_keys(points[:, :2], 0.5)
    _, firsts = np.unique(voxel_keys(points * [1, 1, 0.5 / STEP], 0.5), return_index=True)
    keys, steps = np.unique(squares[firsts], return_counts=True)
    free = np.ones(len(points), bool)
    for square in keys[np.argsort(-steps, kind="stable")[: np.sum(steps >= 3)]]:
        seeds = points[free & (squares == square)]
        if occupied(seeds[:, 2], STEP) < 3:
            continue
        near = free & (np.abs(points[:, :2] - seeds[0, :2]).max(1) < 4)
        if shaft := _shaft_through(seeds, points[near]):
            free &= shaft.off_axis(points) > shaft.radius + 0.5
            yield shaft


def _shaft_through(seeds: np.ndarray, points: np.ndarray) -> Shaft | None:
    """The upright line through two seeds that has points at the most heights, refined to a cylinder."""
    one, other = seeds[np.random.default_rng(0).integers(len(seeds), size=(2, TRIALS))]
    tilts = (other - one)[:, :2] / np.maximum(np.abs(other - one)[:, 2:], 0.5) * np.sign(other - one)[:, 2:]
    sample = thinned(points, 0.12)
    lines = [Shaft(base, tilt, 0, 0, 0) for base, tilt in zip(one, tilts, strict=True)]
    shaft = max(lines, key=lambda line: occupied(sample[line.off_axis(sample) < SEARCH_RADIUS, 2], STEP))
    for radius in (1.6 * SEARCH_RADIUS, 1.4 * SEARCH_RADIUS, 1.2 * SEARCH_RADIUS):
        own = _unbroken(points[shaft.off_axis(points) < radius])
        if len(own) < LEAST_POINTS or occupied(own[:, 2], STEP) < LEAST_STEPS:
            return None
        shaft = _line(own)
    shaft = _cylinder(own, shaft)
    own = _unbroken(points[shaft.off_axis(points) < shaft.radius + max(0.05, 3 * shaft.error)])
    if len(own) < LEAST_POINTS or np.hypot(*shaft.tilt) > STEEPEST:
        return None
    # The top lies above the highest point by the gap between points, on average.
    spacing = np.diff(own[-9:, 2]).mean()
    return shaft._replace(base=shaft.at(own[0, 2]), top=own[-1, 2] + min(spacing, SPARSE), spacing=spacing)


def _unbroken(points: np.ndarray) -> np.ndarray:
    """From the bottom up, without lone points and without what lies beyond a wide gap."""
    if len(points) < LEAST_POINTS:
        return points[:0]
    points = points[np.argsort(points[:, 2])]
    gaps = np.diff(points[:, 2])
    runs = np.append(0, np.cumsum(gaps > max(0.6, 4 * np.median(gaps))))
    points = points[np.bincount(runs)[runs] >= 2]
    return max(np.split(points, 1 + np.flatnonzero(np.diff(points[:, 2]) > WIDEST_GAP)), key=len)


def _line(points: np.ndarray) -> Shaft:
    low, high = points[:, 2].min(), points[:, 2].max()
    tilt, foot = np.polyfit(points[:, 2] - low, points[:, :2] - points[0, :2], 1)
    line = Shaft(np.append(foot + points[0, :2], low), tilt, high, 0, 0)
    distances = line.off_axis(points)
    return line._replace(radius=float(np.median(distances)), error=float(distances.std()))


def _cylinder(points: np.ndarray, line: Shaft) -> Shaft:
    """A scan sees one side, so the axis lies behind the points. The shaft may taper."""
    points = points[:: len(points) // 500 + 1]
    x, y, up = (points - line.at(points[:, 2]) * [1, 1, 0] - [0, 0, points[:, 2].mean()]).T

    def misfits(guess: np.ndarray) -> np.ndarray:
        east, north, tilt_east, tilt_north, radius, taper = guess
        surface = np.hypot(x - east - tilt_east * up, y - north - tilt_north * up) - radius - taper * up
        return np.append(surface, guess * [0.05, 0.05, 0.5, 0.5, 0.05, 5])  # flat faces stay put

    most = 3 * line.radius + 0.02
    limits = np.array([most, most, 0.1, 0.1, most, 0.03])
    fit = least_squares(
        misfits,
        [0, 0, 0, 0, line.radius, 0],
        bounds=(-limits, limits),
        loss="cauchy",
        f_scale=0.02,
        ftol=1e-3,
    )
    centre, misfit = line.at(points[:, 2].mean()) + np.append(fit.x[:2], 0), fit.fun[: len(points)]
    error = np.sqrt(np.mean(misfit[np.abs(misfit) <= 5 * np.median(np.abs(misfit))] ** 2))
    return Shaft(centre, line.tilt + fit.x[2:4], line.top, fit.x[4], error)


def _tower(points: np.ndarray) -> Shaft | None:
    """A tall, wide frame whose levels are centred above each other is one lattice tower."""
    low, high = points[:, 2].min(), points[:, 2].max()
    if high - low < TOWER_HEIGHT:
        return None
    levels = np.minimum(8 * (points[:, 2] - low) // (high - low), 7)
    if np.bincount(levels.astype(int)).min() < LEAST_POINTS:
        return None
    boxes = np.array([np.quantile(points[levels == level], [0.02, 0.98], axis=0) for level in range(8)])
    widths, line = np.diff(boxes, axis=1)[:, 0, :2], _line(boxes.mean(1))
    if widths[0].min() < TOWER_WIDTH or line.radius > 0.5 or np.hypot(*line.tilt) > 0.1:
        return None
    return Shaft(line.at(low), line.tilt, high, np.hypot(*widths[0]) / 2, line.radius)
