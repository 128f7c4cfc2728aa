"""An endless street: where its houses, trees, cars and poles stand."""

from collections.abc import Iterator

import numpy as np

from jaxpc.simulation import materials, objects
from jaxpc.simulation.powerline import Pole, cable_solids, catenary, pole_asset, pole_solids, span_asset
from jaxpc.simulation.roadway import Roadway
from jaxpc.simulation.route import UP
from jaxpc.simulation.scene import EXTRAS, POLE, SECTION, Asset, Scene, Section
from jaxpc.simulation.solids import joined, placed

STREET_CLASSES = {
    materials.VEGETATION: "vegetation",
    materials.ROAD: "road",
    materials.POLE: "pole",
    materials.BUILDING: "building",
    materials.CABLE: "cable",
    materials.VEHICLE: "vehicle",
}
# Where cables meet a pole, as (sideways, drop from the top) in metres.
FIXINGS = [
    [(-0.6, 0.2), (0.6, 0.2), (0.18, 1.6)],
    [(0.2, 0.2), (0.2, 0.8), (0.2, 1.7)],
    [(-0.8, 0.3), (0.25, 0.1), (0.8, 0.3), (-0.18, 1.8)],
    [(0.2, 0.3), (-0.2, 1.4)],
]


class Street(Scene):
    section_length = 36.0  # each has a pole, a span of cables, a house, a tree and a car
    marking = materials.ROAD  # the class of the paint on the road

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = self.plan
        self.roadway = Roadway(self.route, rng)
        self.built_up = rng.uniform(0.35, 0.8)  # the share of plots with a house
        self.line_side = rng.choice([-1, 1])
        self.fixings = np.array(FIXINGS[rng.integers(len(FIXINGS))])
        self.pole_height = rng.uniform(7.5, 9.5)

    def build(self, index: int) -> Section:
        rng, start = self.random(SECTION, index), index * self.section_length
        parts = [self.roadway.solids(rng, start, start + self.section_length, self.marking)]
        line, assets = self._power_line(rng, index)
        parts += line
        parts += self._parked_vehicles(rng, start)
        for side in (-1, 1):
            parts += self._plots(rng, start, side)
        return Section(joined(parts), assets)

    def pole(self, index: int) -> Pole:
        rng = self.random(POLE, index)
        station = index * self.section_length + rng.uniform(4, 11)
        side = self.line_side * (-1 if rng.random() < 0.12 else 1)  # now and then the line crosses the road
        foot = self.roadway.at(station, side * (self.roadway.kerb + rng.uniform(0.4, 1.0)))
        shaft = (self.pole_height + rng.uniform(-0.5, 0.5)) * (UP + np.append(rng.normal(0, 0.02, 2), 0))
        return Pole(foot, foot + shaft, rng.uniform(0.08, 0.12), self.route.frame(station)[1])

    def _power_line(self, rng: np.random.Generator, index: int) -> tuple[list[np.ndarray], list[Asset]]:
        here, following = self.pole(index), self.pole(index + 1)
        parts, assets = [pole_solids(rng, here, self.fixings)], [pole_asset(here)]
        sag = rng.uniform(0.35, 1.0)
        for fixing in self.fixings:
            vertices = catenary(here.fixing(*fixing), following.fixing(*fixing), sag * rng.uniform(0.85, 1.2))
            parts.append(cable_solids(rng, vertices, rng.uniform(0.025, 0.035) / len(self.fixings)))
            assets.append(span_asset(vertices, self.roadway))
        return parts, assets

    def _parked_vehicles(self, rng: np.random.Generator, start: float) -> Iterator[np.ndarray]:
        bays = [(station, side) for station in np.arange(3, self.section_length, 6) for side in (-1, 1)]
        taken = rng.random(len(bays)) < rng.uniform(0, 0.2)
        taken[rng.integers(4)] = True
        for station, side in np.array(bays)[taken]:
            station += start + rng.uniform(-0.5, 0.5)
            foot = self.roadway.at(station, side * (self.roadway.kerb - rng.uniform(0.5, 1.0)))
            yield placed(objects.vehicle(rng), foot, self.route.frame(station) * [[-side], [1], [1]])

    def _plots(self, rng: np.random.Generator, start: float, side: int) -> Iterator[np.ndarray]:
        """Three plots along one side. One always has a house, or a tree that grows into the cables."""
        borders = start + self.section_length * (np.arange(4) + np.pad(rng.uniform(-0.25, 0.25, 2), 1)) / 3
        verge = self.roadway.verge

        def stand(thing: np.ndarray, station: float, offset: float) -> np.ndarray:
            return self.roadway.stand(thing, station, side * offset)

        for plot in range(3):
            low, high = borders[plot : plot + 2]
            middle, width = (low + high) / 2, high - low
            setback = np.inf
            if rng.random() < self.built_up or (plot == 0 and side != self.line_side):
                setback = rng.choice([0, 2.5, 5]) + rng.uniform(0, 1)
                yield stand(objects.house(rng, width - rng.choice([0, 1.5, 3])), middle, verge + setback)
            else:
                for _ in range(rng.integers(1, 5)):
                    tree = objects.tree(rng, rng.uniform(5, 15))
                    yield stand(tree, rng.uniform(low, high), verge + rng.uniform(1, 9))
            if setback > 2 and rng.random() < 0.8:
                border = objects.hedge if rng.random() < 0.7 else objects.garden_wall
                yield stand(border(rng, width * rng.uniform(0.5, 0.9)), middle, verge + 0.6)
            in_cables = plot == 1 and side == self.line_side
            if in_cables or (setback > 2 and rng.random() < 0.55):
                tree = objects.tree(rng, rng.uniform(9.5 if in_cables else 5, 12.5))
                yield stand(tree, rng.uniform(low + 2, high - 2), verge - rng.uniform(0.2, 1.2))


class FurnishedStreet(Street):
    """The same street with what some benchmarks tell apart: markings, fences, and bins of no class."""

    marking = materials.MARKING

    def build(self, index: int) -> Section:
        rng, start = self.random(EXTRAS, index), index * self.section_length
        street, verge = super().build(index), self.roadway.verge
        parts = [street.solids]
        for side in (-1, 1):
            station = start + rng.uniform(12, 28)
            parts.append(
                self.roadway.stand(objects.fence(rng, rng.uniform(4, 9)), station, side * (verge - 0.2))
            )
            parts.append(self.roadway.stand(objects.wheelie_bin(rng), station - 7, side * (verge - 0.6)))
        return street._replace(solids=joined(parts))
