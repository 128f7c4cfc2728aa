"""Which poles hold a wire."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from jaxpc.inventory.assets import Pole
from jaxpc.inventory.catenary import Catenary

TOUCHING = 0.45  # metres between a wire and a pole's points
FURTHEST = 30.0  # from a wire's last point to its pole
UNSEEN_TOP = 2.5  # how far above a pole's highest point a wire may still be on it
LOOSEST = 0.3  # the standard error of height up to which a wire is carried on to a pole


class Supports:
    def __init__(self, poles: Sequence[Pole]) -> None:
        self._poles = poles
        self._tops = np.reshape([pole.top for pole in poles], (-1, 3))
        self._tree = KDTree(self._tops[:, :2])

    def touching(self, curve: Catenary) -> np.ndarray:
        """The stations of the poles that the curve touches, between its ends or beyond."""
        near = self._beside(curve)
        return np.array([at for at, pole in near if curve.distances(pole.body).min() < TOUCHING])

    def ends(self, curve: Catenary, stations: np.ndarray) -> list[tuple[float, Pole | None]]:
        """The station and pole of each end, for a wire with points at `stations`."""
        near = self._beside(curve)
        ends: list[tuple[float, Pole | None]] = []
        # A few points of the next span may have been taken for this one's.
        for side, last, inner in zip(
            (-1, 1), (curve.start, curve.end), np.quantile(stations, [0.1, 0.9]), strict=True
        ):
            beyond = [(at, pole) for at, pole in near if side * (at - inner) > 0]
            held = [(at, pole) for at, pole in beyond if curve.distances(pole.body).min() < TOUCHING]
            passed = [(at, pole) for at, pole in beyond if side * (at - last) > -1.5]
            ends.append(min(held + passed, key=lambda end: side * end[0], default=(last, None)))
        return ends

    def _beside(self, curve: Catenary) -> list[tuple[float, Pole]]:
        middle = curve.at((curve.start + curve.end) / 2)
        numbers = self._tree.query_ball_point(middle[:2], (curve.end - curve.start) / 2 + FURTHEST)
        found = []
        for pole in (self._poles[number] for number in sorted(numbers)):
            wire = curve.at(curve.locate(pole.top[None])[0][0])[2]
            if not pole.foot[2] < wire < pole.top[2] + UNSEEN_TOP:
                continue
            level = pole.foot + (pole.top - pole.foot) * (wire - pole.foot[2]) / pole.height
            station, aside, _ = curve.locate(level[None])
            if abs(aside[0]) < pole.reach and curve.spread(station)[0] < LOOSEST:
                found.append((float(station[0]), pole))
        return found
