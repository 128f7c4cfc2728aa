"""The ways of cutting blocks. Each knows how to draw one for training and how to cover a tile."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxpc.block import centre_count
from jaxpc.config import TILE, Blocks
from jaxpc.data.tiles import Found, Window

MIN_WEIGHT = 0.04  # a point that blocks have seen only at their rims gets a block of its own
RING_WEIGHT = 0.01


class View(NamedTuple):
    """One block of a cover, shuffled, and how much its opinion of each point counts."""

    found: Found
    weights: np.ndarray


class Squares(NamedTuple):
    side: float  # grid steps
    points: int
    overlap: float

    def draw(self, window: Window, seed: np.ndarray, kept: float, rng: np.random.Generator) -> np.ndarray:
        """A shuffled share `kept` of the square that holds the point `seed` somewhere in its middle half."""
        found = window.square(seed[:2] + rng.uniform(-0.25, 0.25, 2) * self.side, self.side)
        return _sample(found.points, kept, self.points, rng)

    def cover(self, window: Window, core: np.ndarray) -> Iterator[View]:
        """Squares on a lattice. A crowded one is shared among several blocks, each an even sample of it."""
        across = math.ceil(TILE * math.sqrt(self.overlap) / (self.side - 1e-3))
        stride = TILE / across
        column, row = np.minimum(core[:, :2] // stride, across - 1).astype(int).T
        for place in np.flatnonzero(np.bincount(row * across + column)).tolist():
            centre = (np.array([place % across, place // across]) + 0.5) * stride
            found = window.square(centre, self.side)
            order = _shuffle(found.points, centre, place)
            for first in range(0, len(order), self.points):
                part = order.take(np.arange(first, first + min(self.points, len(order))), mode="wrap")
                taken = found.take(part)
                tent = np.maximum(1 - np.abs(taken.points[:, :2]) / (self.side / 2), 1e-3)
                yield View(taken, tent[:, 0] * tent[:, 1])


class Nearest(NamedTuple):
    side: float  # the greatest diameter, in grid steps
    points: int
    overlap: float
    rings: bool  # whether a sparse ring follows the nearest points, as `Blocks` describes

    @property
    def _dense(self) -> tuple[int, float]:
        """The number of nearest points, and their greatest diameter."""
        return (centre_count(self.points), self.side / 2) if self.rings else (self.points, self.side)

    def draw(self, window: Window, seed: np.ndarray, kept: float, rng: np.random.Generator) -> np.ndarray:
        """A shuffled share `kept` of the points nearest to a place close to the point `seed`."""
        centre = seed + np.append(rng.normal(0, min(self.side / 16, 12), 2), 0)
        count, diameter = self._dense
        found = window.nearest(centre, round(count / kept), diameter)
        points = _sample(found.points, kept, count, rng)
        if self.rings and len(points):
            ring = self._ring(window, centre, found, len(points), lambda ring: rng.permutation(len(ring)))
            return np.concatenate([points, ring.points])
        return points

    def cover(self, window: Window, core: np.ndarray) -> Iterator[View]:
        """A block for each of some equally populous parts of the tile, then for each point left out."""
        seen = np.zeros(len(window.points), np.float32)
        count, diameter = self._dense

        def view(centre: np.ndarray, salt: int) -> View:
            found = window.nearest(centre, count, diameter)
            found = found.take(_shuffle(found.points, centre, salt))
            squared = _squared_radii(found.points)
            rim = squared.max() + 1 if len(squared) == count else (diameter / 2) ** 2 + 1
            weights = np.square(1 - squared / rim)
            seen[found.rows] += weights
            if self.rings and len(weights):
                ring = self._ring(
                    window, centre, found, len(weights), lambda ring: _shuffle(ring, centre, salt)
                )
                found = Found(*map(np.concatenate, zip(found, ring, strict=True)))
                weights = np.pad(weights, (0, len(ring.rows)), constant_values=RING_WEIGHT)
            return View(found, weights)

        parts = math.ceil(len(core) * self.overlap / self.points)
        for number, centre in enumerate(_centres(np.ascontiguousarray(core[:, :3].T), parts)):
            yield view(centre, number)
        missed = np.flatnonzero(seen[: len(core)] < MIN_WEIGHT)
        for row in missed[_shuffle(core[missed], np.zeros(2), 0)]:
            if seen[row] < MIN_WEIGHT:
                yield view(core[row, :3].astype(np.float64), 0)

    def _ring(
        self,
        window: Window,
        centre: np.ndarray,
        dense: Found,
        kept: int,
        shuffle: Callable[[np.ndarray], np.ndarray],
    ) -> Found:
        """The points that follow `kept` of the `dense` ones: repeated if few, and the dense if none."""
        rim = _squared_radii(dense.points).max()
        around = window.square(centre, 4 * math.sqrt(rim))
        squared = _squared_radii(around.points)
        ring = around.take(np.flatnonzero((squared > rim) & (squared <= 4 * rim)))
        ring = ring if len(ring.rows) else dense
        return ring.take(np.resize(shuffle(ring.points), min(7 * kept // 4, self.points) - kept))


def cut_for(blocks: Blocks, grid: float) -> Squares | Nearest:
    settings = blocks.side(grid), blocks.points, blocks.cover
    return Squares(*settings) if blocks.shape == "square" else Nearest(*settings, blocks.shape == "rings")


def _sample(points: np.ndarray, kept: float, most: int, rng: np.random.Generator) -> np.ndarray:
    return points.take(rng.permutation(len(points))[: min(most, round(len(points) * kept))], 0)


def _squared_radii(points: np.ndarray) -> np.ndarray:
    return points[:, 0] ** 2 + points[:, 1] ** 2


def _centres(axes: np.ndarray, parts: int) -> Iterator[np.ndarray]:
    """Split points [3, n] along their wider side into equal parts, and yield the middle of each."""
    if parts == 1 or axes.shape[1] < 2 * parts:
        yield axes.mean(1, dtype=np.float64)
        return
    first = parts // 2
    split = axes.shape[1] * first // parts
    order = np.argpartition(axes[np.argmax(axes[:2].var(1))], split)
    yield from _centres(axes.take(order[:split], 1), first)
    yield from _centres(axes.take(order[split:], 1), parts - first)


def _shuffle(points: np.ndarray, centre: np.ndarray, salt: int) -> np.ndarray:
    """A random order that depends on each point's voxel alone, so a stray point disturbs no other."""
    x, y, z = np.floor([points[:, 0] + centre[0], points[:, 1] + centre[1], points[:, 2]]).astype(np.int64)
    mixed = (x + (y << 12) + (z << 24) + (int(salt) << 48)) * 0x5851F42D4C957F2D
    mixed = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D
    return np.argsort((mixed ^ mixed >> 32) * 0x5851F42D4C957F2D)
