"""A profile scanner on a moving vehicle. It sees one section of a scene ahead and one behind."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxpc.simulation.hollows import Hollow
from jaxpc.simulation.raycast import MISS, cast
from jaxpc.simulation.sampling import first_points
from jaxpc.simulation.scene import SCAN, Scene
from jaxpc.simulation.sensor import record
from jaxpc.simulation.solids import joined


@dataclass(frozen=True)
class Scanner:
    """Two tilted heads, turned left and right, which take turns so that their scan lines cross."""

    offset: float = 0.0  # metres left of the route
    weave: float = 0.2  # and how far the vehicle strays from that
    height: float = 2.3
    yaw: float = 35.0  # degrees
    pitch: float = 20.0
    pulses: int = 600  # in one turn of the mirror
    spacing: float = 0.1  # metres driven from one profile to the next
    speed: float = 10.0  # metres a second
    reach: float = 30.0

    def scan(self, scene: Scene, points: int) -> Iterator[np.ndarray]:
        """Drive until `points` pulses have come back, and yield them a section at a time."""
        return first_points(self.drive(scene), points)

    def drive(self, scene: Scene) -> Iterator[np.ndarray]:
        """The points of each section in turn, without end."""
        rng = scene.random(SCAN)
        departure = rng.uniform(3.0e8, 4.5e8)  # adjusted standard GPS time
        interval = self.spacing / self.speed / self.pulses
        for index in itertools.count():
            profiles = np.arange(
                *(round(i * scene.section_length / self.spacing) for i in (index, index + 1))
            )
            stations = profiles * self.spacing
            weave = self.weave * np.sin(stations / 17)
            origins = scene.route.at(stations, self.offset + weave, self.height)
            # The laser is not locked to the mirror, so each profile starts at a slightly different angle.
            first_angles = -np.pi + rng.uniform(0, 2 * np.pi / self.pulses, len(profiles))
            planes = self._planes(profiles, first_angles, scene.route.frame(stations))
            sections = [scene.section(near) for near in (index - 1, index, index + 1)]
            solids = joined([section.solids for section in sections])
            hits = cast(solids, np.linalg.inv(solids["axes"]), origins, planes, self.pulses, self.reach, rng)
            for hollow in (hollow for section in sections for hollow in section.hollows):
                self._sink(hollow, len(solids), hits, origins, planes)
                solids = joined([solids, hollow.lining])
            times = departure + stations / self.speed
            yield record(solids, hits, origins, planes, first_angles, times, interval, rng)

    def _sink(
        self,
        hollow: Hollow,
        lining: int,
        hits: tuple[np.ndarray, np.ndarray, np.ndarray],
        origins: np.ndarray,
        planes: np.ndarray,
    ) -> None:
        """Let the pulses that met the road inside a hollow's rim go on, to the solid numbered `lining`."""
        struck, ranges, _ = hits
        cutting = np.abs(((hollow.centre - origins) * planes[:, 2]).sum(1)) < 1.1 * hollow.extent
        profile, pulse = np.nonzero(cutting[:, None] & (struck != MISS))
        angles = 2 * np.pi * pulse[:, None] / self.pulses
        directions = np.cos(angles) * planes[profile, 0] + np.sin(angles) * planes[profile, 1]
        further = hollow.further(origins[profile] + ranges[profile, pulse, None] * directions, directions)
        ranges[profile, pulse] += further
        struck[profile[further > 0], pulse[further > 0]] = lining

    def _planes(self, profiles: np.ndarray, first_angles: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """For each profile its first pulse, the pulse a quarter turn later and the normal: [n, 3, 3]."""
        forward, left = frames[:, 0], frames[:, 1]
        yaw, pitch = np.radians(np.where(profiles % 2, self.yaw, -self.yaw))[:, None], np.radians(self.pitch)
        ahead, sideways = (
            np.cos(yaw) * forward + np.sin(yaw) * left,
            np.cos(yaw) * left - np.sin(yaw) * forward,
        )
        down = -np.cos(pitch) * np.cross(forward, left) - np.sin(pitch) * ahead
        cos, sin = np.cos(first_angles)[:, None], np.sin(first_angles)[:, None]
        return np.stack(
            [cos * down + sin * sideways, cos * sideways - sin * down, np.cross(down, sideways)], 1
        )
