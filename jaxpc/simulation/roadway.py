"""The ground of a street: a cambered road with markings, kerbs, pavements and grassy banks."""

import numpy as np

from jaxpc.simulation.materials import BROWN, DARK, GREEN, GREY, PALE, ROAD, surface
from jaxpc.simulation.route import UP, Route
from jaxpc.simulation.solids import BOX, Surface, joined, solids

SLAB_LENGTH = 3.0  # the ground is flat slabs, short enough to follow the hills within a few millimetres
SLAB_DEPTH = 0.5
CAMBER = 0.025


class Roadway:
    def __init__(self, route: Route, rng: np.random.Generator) -> None:
        self.route = route
        self.kerb = rng.uniform(3.6, 5.0)  # offsets from the centre line
        self.verge = self.kerb + rng.uniform(1.7, 2.7)
        gutter = -CAMBER * self.kerb
        pavement = gutter + rng.uniform(0.04, 0.16)
        self._strips = []  # the two edges of each as (offset, height), from right to left
        for side in (-1, 1):
            bank = rng.uniform(-0.12, 0.25)
            edges = [
                [(0, 0), (self.kerb, gutter)],
                [(self.kerb, pavement), (self.verge, pavement + 0.03)],
                [(self.verge, pavement + 0.03), (self.verge + 4, pavement + 4 * bank)],
                [(self.verge + 4, pavement + 4 * bank), (30, pavement + 8 * bank)],
            ]
            self._strips.append((np.array(edges) * [side, 1])[::side, ::side])
        self._edges = np.concatenate(self._strips)

    def at(self, station: float | np.ndarray, offset: float | np.ndarray) -> np.ndarray:
        """The map coordinates of the ground."""
        return self.route.at(station, offset, np.interp(offset, *self._edges.reshape(-1, 2).T))

    def solids(self, rng: np.random.Generator, start: float, end: float) -> np.ndarray:
        stations = np.arange(start, end, SLAB_LENGTH) + SLAB_LENGTH / 2
        asphalt, paving = surface(rng, ROAD, GREY + DARK[1:]), surface(rng, ROAD, GREY + PALE + BROWN)
        grass = surface(rng, ROAD, GREEN + BROWN, free_path=0.03)
        finishes = [grass, grass, paving, asphalt, asphalt, paving, grass, grass]
        paint = Surface(ROAD, (0.85, 0.85, 0.82), 0.9)
        return joined(
            [
                *(self._slabs(stations, *strip) for strip in zip(self._edges, finishes, strict=True)),
                self._slabs(stations[::3], np.array([(-0.07, 0.003), (0.07, 0.003)]), paint),
            ]
        )

    def _slabs(self, stations: np.ndarray, edges: np.ndarray, finish: Surface) -> np.ndarray:
        (offset, height), (half_width, half_rise) = edges.mean(0), (edges[1] - edges[0]) / 2
        axes = self.route.frame(stations)
        axes[:, 0] *= 0.62 * SLAB_LENGTH  # they overlap, or the outside of a bend would have gaps
        axes[:, 1] = half_width * axes[:, 1] + half_rise * UP
        axes[:, 2] *= SLAB_DEPTH
        return solids(BOX, self.route.at(stations, offset, height - SLAB_DEPTH), axes, finish)
