"""Ground that keeps one cross-section along a route."""

import numpy as np

from jaxpc.simulation.route import UP, Route
from jaxpc.simulation.solids import BOX, Surface, placed, solids

SLAB_LENGTH = 3.0  # the ground is flat slabs, short enough to follow the hills within a few millimetres
SLAB_DEPTH = 0.5


class Ground:
    def __init__(self, route: Route, right: list, left: list) -> None:
        """Each side lists its strips outwards, as two edges of (distance from the route, height)."""
        self.route = route
        self._edges = np.concatenate([(np.array(right) * [-1, 1])[::-1, ::-1], left])  # from right to left

    def at(self, station: float | np.ndarray, offset: float | np.ndarray) -> np.ndarray:
        """The map coordinates of the ground."""
        return self.route.at(station, offset, self._height(station, offset))

    def stand(self, thing: np.ndarray, station: float, offset: float) -> np.ndarray:
        """Put a thing on the ground, level, with its x along the route and its y away from it."""
        side = np.sign(offset)
        level = self.route.frame(station) * [[1, 1, 0], [side, side, 0], [0, 0, 1]]
        return placed(thing, self.at(station, offset), level)

    def _height(self, station: float | np.ndarray, offset: float | np.ndarray) -> np.ndarray:
        return np.interp(offset, *self._edges.reshape(-1, 2).T)

    def _strips(self, stations: np.ndarray, finishes: list[Surface]) -> list[np.ndarray]:
        """`finishes` go outwards, and are the same on both sides."""
        across = [*finishes[::-1], *finishes]
        return [self._slabs(stations, *strip) for strip in zip(self._edges, across, strict=True)]

    def _slabs(self, stations: np.ndarray, edges: np.ndarray, finish: Surface) -> np.ndarray:
        (offset, height), (half_width, half_rise) = edges.mean(0), (edges[1] - edges[0]) / 2
        axes = self.route.frame(stations)
        axes[:, 0] *= 0.62 * SLAB_LENGTH  # they overlap, or the outside of a bend would have gaps
        axes[:, 1] = half_width * axes[:, 1] + half_rise * UP
        axes[:, 2] *= SLAB_DEPTH
        return solids(BOX, self.route.at(stations, offset, height - SLAB_DEPTH), axes, finish)


def slab_stations(start: float, end: float) -> np.ndarray:
    return np.arange(start, end, SLAB_LENGTH) + SLAB_LENGTH / 2
