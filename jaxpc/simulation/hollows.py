"""A hole in the road whose outline, depth and volume are known exactly."""

from dataclasses import dataclass

import numpy as np

from jaxpc.simulation.roadway import CAMBER

HARMONICS = np.arange(2, 6)
STEPS = 64  # along a pulse's path through the hole


@dataclass(frozen=True)
class Hollow:
    """At a share r of the way from its centre to its rim, it is `depth * (1 - r**steepness)` deep."""

    centre: np.ndarray  # on the road's surface
    frame: np.ndarray  # the route's, there
    offset: float  # from the crown of the road
    radius: float
    lobes: np.ndarray  # complex amplitudes of the rim's harmonics, as shares of the radius
    depth: float
    steepness: float
    lining: np.ndarray  # one solid, which gives the surface of the points that land inside

    @property
    def area(self) -> float:
        return float(np.pi * self.radius**2 * (1 + (np.abs(self.lobes) ** 2).sum() / 2))

    @property
    def volume(self) -> float:
        return self.area * self.depth * self.steepness / (self.steepness + 2)

    @property
    def extent(self) -> float:
        return float(self.radius * (1 + np.abs(self.lobes).sum()))

    def outline(self, vertices: int = 48) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
        plan = self._rim(angles)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        return self.centre + np.column_stack([plan, self.road(plan)])

    def further(self, entries: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How much further pulses go that reach the road's level at `entries`: 0 outside the rim."""
        starts, distances = (entries - self.centre)[:, :2], np.zeros(len(entries))
        inside = self._depth(starts) > 0
        starts, directions = starts[inside, None], directions[inside, None]
        step = 1.5 * self.depth / np.abs(directions[..., 2]) / STEPS
        paths = (step * np.arange(STEPS + 1))[..., None] * directions
        plan = starts + paths[..., :2]
        above_floor = paths[..., 2] + self.road(starts) - self.road(plan) + self._depth(plan)
        rows, last = np.arange(len(plan)), (above_floor <= 0).argmax(1) - 1
        before, after = above_floor[rows, last], above_floor[rows, last + 1]
        distances[inside] = step[:, 0] * (last + before / (before - after))
        return distances

    def _rim(self, angles: np.ndarray) -> np.ndarray:
        return self.radius * (1 + (np.exp(1j * angles[..., None] * HARMONICS) @ self.lobes).real)

    def _depth(self, plan: np.ndarray) -> np.ndarray:
        x, y = plan[..., 0], plan[..., 1]
        share = np.hypot(x, y) / self._rim(np.arctan2(y, x))
        return self.depth * (1 - np.minimum(share, 1) ** self.steepness)

    def road(self, plan: np.ndarray) -> np.ndarray:
        """The height of the unbroken road above the centre."""
        forward, left = self.frame[:2]
        climb = plan @ forward[:2] * forward[2] / (forward[:2] @ forward[:2])
        return climb - CAMBER * (np.abs(self.offset + plan @ left[:2]) - abs(self.offset))
