"""The ground of a street: a cambered road with markings, kerbs, pavements and grassy banks."""

import numpy as np

from jaxpc.simulation.ground import Ground, slab_stations
from jaxpc.simulation.materials import BROWN, DARK, GREEN, GREY, PALE, ROAD, surface
from jaxpc.simulation.route import Route
from jaxpc.simulation.solids import Surface, joined

CAMBER = 0.025


class Roadway(Ground):
    def __init__(self, route: Route, rng: np.random.Generator) -> None:
        self.kerb = rng.uniform(3.6, 5.0)  # offsets from the centre line
        self.verge = self.kerb + rng.uniform(1.7, 2.7)
        gutter = -CAMBER * self.kerb
        pavement = gutter + rng.uniform(0.04, 0.16)
        sides = [
            [
                [(0, 0), (self.kerb, gutter)],
                [(self.kerb, pavement), (self.verge, pavement + 0.03)],
                [(self.verge, pavement + 0.03), (self.verge + 4, pavement + 4 * bank)],
                [(self.verge + 4, pavement + 4 * bank), (30, pavement + 8 * bank)],
            ]
            for bank in rng.uniform(-0.12, 0.25, 2)
        ]
        super().__init__(route, *sides)

    def solids(self, rng: np.random.Generator, start: float, end: float, marking: int = ROAD) -> np.ndarray:
        """`marking` is the class of the paint."""
        stations = slab_stations(start, end)
        asphalt, paving = surface(rng, ROAD, GREY + DARK[1:]), surface(rng, ROAD, GREY + PALE + BROWN)
        grass = surface(rng, ROAD, GREEN + BROWN, free_path=0.03)
        paint = Surface(marking, (0.85, 0.85, 0.82), 0.9)
        return joined(
            [
                *self._strips(stations, [asphalt, paving, grass, grass]),
                self._slabs(stations[::3], np.array([(-0.07, 0.003), (0.07, 0.003)]), paint),
            ]
        )
