"""The line that a corridor follows over the map: gentle bends and hills, of any length.

A place is given by its `station` along the route, its `offset` to the left and its `height` above it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

CRS = "EPSG:32631"  # WGS 84 / UTM zone 31N
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Route:
    origin: np.ndarray
    direction: np.ndarray
    swings: np.ndarray  # [waves, 3]: the route is a straight line plus sine waves of these amplitudes
    wavenumbers: np.ndarray
    phases: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        heading = rng.uniform(0, 2 * np.pi)
        cos, sin = np.cos(heading), np.sin(heading)
        wavenumbers = 1 / rng.uniform([60, 40, 150], [120, 70, 400])
        gradients = rng.uniform([0.05, 0.01, 0.01], [0.25, 0.04, 0.06])  # one bend, two hills
        return cls(
            origin=rng.uniform([350e3, 4900e3, 60], [650e3, 5500e3, 400]),
            direction=np.array([cos, sin, 0]),
            swings=(gradients / wavenumbers)[:, None] * np.array([[-sin, cos, 0], UP, UP]),
            wavenumbers=wavenumbers,
            phases=rng.uniform(0, 2 * np.pi, 3),
        )

    def frame(self, station: ArrayLike) -> np.ndarray:
        """Unit rows forward (with the slope), left (level) and up (plumb): [..., 3, 3]."""
        forward = self.direction + (np.cos(self._angles(station)) * self.wavenumbers) @ self.swings
        left = forward[..., [1, 0, 2]] * [-1, 1, 0]
        rows = np.stack([forward, left, np.broadcast_to(UP, left.shape)], axis=-2)
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    def at(self, station: ArrayLike, offset: ArrayLike = 0.0, height: ArrayLike = 0.0) -> np.ndarray:
        """Map coordinates: [..., 3]."""
        centre = self.origin + np.multiply.outer(station, self.direction)
        centre = centre + np.sin(self._angles(station)) @ self.swings
        left = self.frame(station)[..., 1, :]
        return centre + np.asarray(offset)[..., None] * left + np.multiply.outer(height, UP)

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stations and offsets of map coordinates near the route."""
        stations = (places - self.origin) @ self.direction
        for _ in range(8):
            away, left = places - self.at(stations), self.frame(stations)[..., 1, :]
            stations = stations + away[..., 0] * left[..., 1] - away[..., 1] * left[..., 0]
        return stations, (away * left).sum(-1)

    def _angles(self, station: ArrayLike) -> np.ndarray:
        return np.multiply.outer(station, self.wavenumbers) + self.phases
