"""An endless road with potholes."""

import numpy as np

from jaxpc.simulation import materials
from jaxpc.simulation.hollows import HARMONICS, Hollow
from jaxpc.simulation.roadway import Roadway
from jaxpc.simulation.scene import SECTION, Asset, Scene, Section
from jaxpc.simulation.solids import BALL, upright

POTHOLE_CLASSES = {materials.ROAD: "road", materials.POTHOLE: "pothole"}
PITCH = 3.0  # metres of road for each pothole


class BrokenRoad(Scene):
    section_length = 12.0

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.roadway = Roadway(self.route, self.plan)

    def build(self, index: int) -> Section:
        rng, start = self.random(SECTION, index), index * self.section_length
        end = start + self.section_length
        hollows = [
            self._hollow(rng, station + rng.uniform(0.7, PITCH - 0.7))
            for station in np.arange(start, end, PITCH)
        ]
        return Section(self.roadway.solids(rng, start, end), list(map(_asset, hollows)), hollows)

    def _hollow(self, rng: np.random.Generator, station: float) -> Hollow:
        """Anywhere from the near gutter to 2 m beyond the crown."""
        offset, radius = rng.uniform(0.8 - self.roadway.kerb, 2.0), rng.uniform(0.15, 0.45)
        centre = self.roadway.at(station, offset)
        lobes = rng.uniform(0, 0.5 / HARMONICS**1.5) * np.exp(2j * np.pi * rng.random(len(HARMONICS)))
        finish = materials.surface(rng, materials.POTHOLE, materials.GREY + materials.DARK + materials.BROWN)
        return Hollow(
            centre,
            self.route.frame(station),
            offset,
            radius,
            lobes,
            depth=rng.uniform(0.025, 0.04 + 0.2 * radius),
            steepness=rng.uniform(2, 6),
            lining=upright(BALL, centre, np.full(3, radius), finish),
        )


def _asset(hollow: Hollow) -> Asset:
    facts = dict(zip("xy", hollow.centre[:2].tolist(), strict=True))
    facts |= {"area": hollow.area, "depth": hollow.depth, "volume": hollow.volume}
    return Asset("potholes", facts, hollow.outline())
