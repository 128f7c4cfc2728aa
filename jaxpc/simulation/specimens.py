"""Single pieces of furniture, seen from one side and cut out of their surroundings with a box."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxpc.simulation import furniture
from jaxpc.simulation.materials import GREY, surface
from jaxpc.simulation.sampling import coordinates
from jaxpc.simulation.scene import PLAN, SECTION, random_stream
from jaxpc.simulation.solids import bounds, boxes, joined, placed, turn
from jaxpc.simulation.tripod import pan

OBJECT_CLASSES = dict(enumerate(furniture.FURNITURE))
OBJECT_POINTS = 2048
BACKGROUND = 255  # in place of the number of a part
MARGIN = 0.04  # metres around an object that its box takes in
VIEWS = (-0.8, 0.0, 0.8)  # radians from straight in front


class Cut(NamedTuple):
    """How far the box may be from the object's own."""

    shift: float = 0.0  # as a share of its size
    turned: bool = False
    scale: float = 0.0
    background: bool = True


class Specimen:
    def __init__(self, label: int, rng: np.random.Generator, profiles: int = 60) -> None:
        """Each view has so many `profiles` across the object."""
        self.label, self._rng = label, rng
        thing = furniture.FURNITURE[OBJECT_CLASSES[label]](rng)
        low, high = bounds(thing)
        self._centre, self._half = (low + high) / 2, (high - low) / 2 + MARGIN
        solids, radius = joined([thing, self._surroundings()]), float(np.linalg.norm(self._half))
        views, aside = [], rng.uniform(-0.4, 0.4)
        for view in VIEWS:
            heading = np.pi / 2 + aside + view
            away = np.array([-2.2 * np.cos(heading), -2.2 * np.sin(heading), rng.uniform(0.7, 1.8)])
            headings = heading + np.linspace(-0.5, 0.5, profiles)
            views.append(pan(solids, self._centre + radius * away, headings, 7 * profiles, rng))
        self._xyz = np.concatenate([coordinates(view) for view in views]) - self._centre
        parts = np.concatenate([view["classification"] for view in views]).astype(np.int32)
        self._mask = np.where(parts == BACKGROUND, -1, parts)
        self._facing = rng.uniform(0, 2 * np.pi)

    def cut(self, how: Cut) -> tuple[np.ndarray, np.ndarray]:
        """OBJECT_POINTS points with z up, and each one's part or -1. The box keeps half the object."""
        rng, own = self._rng, self._mask >= 0
        while True:
            centre = 2 * self._half * rng.uniform(-how.shift, how.shift, 3)
            frame = turn(how.turned * rng.uniform(-np.pi / 4, np.pi / 4))
            half = self._half * rng.uniform(1 - how.scale, 1 + how.scale, 3)
            local = (self._xyz - centre) @ frame.T
            inside = (np.abs(local) < half).all(1) & (own | how.background)
            if 2 * np.sum(inside & own) >= own.sum():
                break
        chosen = np.resize(rng.permutation(np.flatnonzero(inside)), OBJECT_POINTS)
        return local[chosen] @ turn(self._facing), self._mask[chosen]

    def _surroundings(self) -> np.ndarray:
        """What it stands on, often a wall behind it, and a neighbour that hides part of it."""
        rng, (x, y, z), middle = self._rng, self._half, self._centre[1]
        spans = [(-2 * x, 2 * x, middle - 2 * y, middle + 2 * y, -0.1, 0)]
        if rng.random() < 0.6:
            gap = rng.uniform(0, 0.03)
            spans.append((-2 * x, 2 * x, gap, gap + 0.1, 0, 3 * z))
        neighbour = (furniture.box if rng.random() < 0.5 else furniture.bag)(rng)
        foot = np.array([rng.choice([-1, 1]) * (x + 0.12), middle - rng.uniform(0, y), 0])
        size = min(1.0, 2.5 * z)
        made = joined(
            [boxes(spans, surface(rng, 0, GREY)), placed(neighbour, foot, size * turn(rng.normal(0, 0.3)))]
        )
        made["code"] = BACKGROUND
        return made


def specimens(count: int, seed: int, profiles: int = 60) -> Iterator[Specimen]:
    """Each run of 15 has one of every class, in random order."""
    order = random_stream(seed, PLAN)
    labels = (label for _ in itertools.count() for label in order.permutation(len(OBJECT_CLASSES)).tolist())
    for index, label in zip(range(count), labels, strict=False):
        yield Specimen(label, random_stream(seed, SECTION, index), profiles)
