"""An endless electrified railway: where its masts, structures, crossings, houses and trees stand."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxpc.simulation import lineside, materials, objects
from jaxpc.simulation.overhead_line import Mast, mast_solids, wires
from jaxpc.simulation.powerline import Pole, pole_asset, span_asset
from jaxpc.simulation.route import UP
from jaxpc.simulation.scene import POLE, SECTION, Scene, Section
from jaxpc.simulation.solids import joined
from jaxpc.simulation.trackbed import ROAD_HALF_WIDTH, TRACK, Trackbed

RAILWAY_CLASSES = {
    materials.GROUND: "ground",
    materials.VEGETATION: "vegetation",
    materials.BUILDING: "building",
    materials.POLE: "catenary pole",
    materials.RAIL: "rail",
    materials.STRUCTURE: "structure",
    materials.CABLE: "catenary wire",
    materials.GATE: "level crossing gate",
}
STAGGER = 0.2  # the contact wire zigzags this far from the middle of its track
SIDES = (-1, 1)


class Railway(Scene):
    section_length = 50.0  # each has a mast and a span of wires for each track

    def __init__(self, seed: int, crossing: float = 17.0) -> None:
        """`crossing` is the station of a level crossing. By default the first 25 m have every class."""
        super().__init__(seed)
        rng = self.plan
        self.route = replace(self.route, swings=self.route.swings / 4)
        self.trackbed = Trackbed(self.route, rng, crossing)
        self.girders = rng.random() < 0.6
        self.contact_height = rng.uniform(5.4, 5.9)
        self.wooded = rng.uniform(0.4, 0.9)

    def build(self, index: int) -> Section:
        rng, start = self.random(SECTION, index), index * self.section_length
        parts, assets = [self.trackbed.solids(rng, start, start + self.section_length)], []
        for side in SIDES:
            mast = self.mast(index, side)
            span, lines = wires(rng, mast, self.mast(index + 1, side))
            parts += [mast_solids(rng, mast, self.girders), span]
            assets += [pole_asset(mast.pole), *(span_asset(line, self.trackbed) for line in lines)]
        road, middle = float(self.trackbed.crossing_near(start)), start + 31
        if start <= road < start + self.section_length:
            parts += self._crossing(rng, road)
        elif rng.random() < 0.1:
            road, half = middle, lineside.half_bridge(rng, self.trackbed.edge, self.contact_height + 2.6)
            parts += [self.trackbed.stand(half, road, side * 1e-3) for side in SIDES]
        else:
            parts += self._structures(rng, middle)
        for side in SIDES:
            parts += self._surroundings(rng, start, side, road)
        return Section(joined(parts), assets)

    def mast(self, index: int, side: int) -> Mast:
        """The masts of the two tracks face each other."""
        station = index * self.section_length + self.random(POLE, 3 * index).uniform(4, 9)
        rng = self.random(POLE, 3 * index + side)
        foot = self.trackbed.at(station, side * (TRACK + rng.uniform(2.9, 3.3)))
        shaft = (self.contact_height + rng.uniform(2.6, 3.0)) * (UP + np.append(rng.normal(0, 0.006, 2), 0))
        pole = Pole(foot, foot + shaft, rng.uniform(0.11, 0.15), -side * self.route.frame(station)[1])
        offset = side * TRACK + STAGGER * (-1) ** index
        return Mast(pole, *(self.route.at(station, offset, self.contact_height + up) for up in (1.35, 0)))

    def _crossing(self, rng: np.random.Generator, station: float) -> Iterator[np.ndarray]:
        """Two gates, their cabinets and the keeper's house."""
        stand, clear = self.trackbed.stand, ROAD_HALF_WIDTH + 0.4
        for side in SIDES:
            yield stand(lineside.gate(rng, rng.uniform(4, 6)), station - clear, side * (TRACK + 3.8))
        yield stand(lineside.cabinets(rng), station + clear + 0.6, -TRACK - 4)
        yield stand(objects.house(rng, 8), station - clear - 5, -rng.uniform(9, 10.5))

    def _structures(self, rng: np.random.Generator, middle: float) -> Iterator[np.ndarray]:
        stand, side, kind = self.trackbed.stand, rng.choice(SIDES), rng.random()
        if kind < 0.15:
            yield stand(lineside.platform(rng, rng.uniform(20, 32)), middle, side * (TRACK + 1.6))
        elif kind < 0.7:
            yield stand(lineside.cabinets(rng), middle + rng.uniform(-18, 14), side * (TRACK + 3.6))

    def _surroundings(
        self, rng: np.random.Generator, start: float, side: int, road: float
    ) -> Iterator[np.ndarray]:
        """Four plots along one side, each with a house or with scrub and trees. The road stays clear."""
        stand, edge, width = self.trackbed.stand, self.trackbed.edge, self.section_length / 4
        for middle in start + width * (np.arange(4) + 0.5):
            if abs(middle - road) < width / 2 + ROAD_HALF_WIDTH:
                continue
            by_road = abs(middle - road) < 1.2 * width
            if by_road and side < 0 and middle < road:  # kept for a crossing keeper's house
                continue
            if not by_road and rng.random() < 0.12:
                yield stand(objects.house(rng, width - 2), middle, side * (edge + rng.uniform(5, 10)))
            elif by_road or rng.random() < self.wooded:
                yield stand(
                    objects.hedge(rng, width * rng.uniform(0.5, 1)),
                    middle,
                    side * (edge + rng.uniform(0.8, 3)),
                )
                for _ in range(rng.integers(1, 5)):
                    tree, station = objects.tree(rng, rng.uniform(5, 14)), middle + rng.uniform(-5, 5)
                    yield stand(tree, station, side * (edge + rng.uniform(3.5, 11)))
