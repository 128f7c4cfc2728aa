"""The ground of a double-track railway: ballast, sleepers, rails, banks and the roads that cross it."""

import numpy as np

from jaxpc.simulation.ground import SLAB_LENGTH, Ground, slab_stations
from jaxpc.simulation.materials import BROWN, DARK, GREEN, GREY, GROUND, PALE, RAIL, surface
from jaxpc.simulation.route import Route
from jaxpc.simulation.solids import BOX, Surface, joined, solids

TRACK = 1.9  # from the route to the middle of either track
HALF_GAUGE = 0.7535  # to the middle of a rail
RAIL_HEIGHT = 0.18  # above the ballast
SLEEPER_PITCH = 0.625
CROSSING_PITCH = 400.0
ROAD_HALF_WIDTH, ROAD_REACH, ROAD_HEIGHT = 3.0, 30.0, RAIL_HEIGHT - 0.02


class Trackbed(Ground):
    def __init__(self, route: Route, rng: np.random.Generator, crossing: float) -> None:
        """`crossing` is the station of one level crossing."""
        self._crossing = crossing
        shoulder, cess = TRACK + rng.uniform(1.6, 1.9), -rng.uniform(0.35, 0.6)
        self.edge = shoulder + 3  # where the bank of a cutting or an embankment starts
        sides = [
            [
                [(0, 0), (shoulder, 0)],
                [(shoulder, 0), (shoulder + 0.9, cess)],
                [(shoulder + 0.9, cess), (self.edge, cess)],
                [(self.edge, cess), (self.edge + 4, cess + 4 * bank)],
                [(self.edge + 4, cess + 4 * bank), (ROAD_REACH, cess + 5 * bank)],
            ]
            for bank in rng.uniform(-0.3, 0.3, 2)
        ]
        super().__init__(route, *sides)

    def crossing_near(self, station: float | np.ndarray) -> np.ndarray:
        return self._crossing + CROSSING_PITCH * np.round((station - self._crossing) / CROSSING_PITCH)

    def solids(self, rng: np.random.Generator, start: float, end: float) -> np.ndarray:
        stations = slab_stations(start, end)
        ballast = surface(rng, GROUND, GREY + BROWN, free_path=0.015)
        grass = surface(rng, GROUND, GREEN + BROWN, free_path=0.04)
        concrete, steel = surface(rng, GROUND, GREY + PALE + BROWN), surface(rng, RAIL, BROWN + DARK + GREY)
        parts = self._strips(stations, [ballast, ballast, surface(rng, GROUND, GREY + BROWN), grass, grass])
        for track in (-TRACK, TRACK):
            parts.append(
                self._bars(np.arange(start, end, SLEEPER_PITCH), track, 0.02, [0.13, 1.2, 0.1], concrete)
            )
            for rail in (track - HALF_GAUGE, track + HALF_GAUGE):
                parts.append(
                    self._bars(stations, rail, RAIL_HEIGHT, [0.51 * SLAB_LENGTH, 0.036, 0.08], steel)
                )
                parts.append(self._bars(stations, rail, 0.04, [0.51 * SLAB_LENGTH, 0.075, 0.02], steel))
        if start <= (crossing := self.crossing_near(start)) < end:
            asphalt = surface(rng, GROUND, GREY + DARK)
            parts.append(self._bars(crossing, 0, ROAD_HEIGHT, [ROAD_HALF_WIDTH, ROAD_REACH, 1.5], asphalt))
        return joined(parts)

    def _height(self, station: float | np.ndarray, offset: float | np.ndarray) -> np.ndarray:
        on_road = np.abs(station - self.crossing_near(station)) < ROAD_HALF_WIDTH
        return np.maximum(super()._height(station, offset), np.where(on_road, ROAD_HEIGHT, -np.inf))

    def _bars(
        self, stations: np.ndarray, offset: float, top: float, radii: list[float], finish: Surface
    ) -> np.ndarray:
        axes = self.route.frame(stations) * np.array(radii)[:, None]
        return solids(BOX, self.route.at(stations, offset, top - radii[2]), axes, finish)
