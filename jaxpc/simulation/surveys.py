"""The corridors on offer, each with the scanner that drives it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxpc.errors import UserError
from jaxpc.simulation.potholes import POTHOLE_CLASSES, BrokenRoad
from jaxpc.simulation.railway import RAILWAY_CLASSES, Railway
from jaxpc.simulation.scanner import Scanner
from jaxpc.simulation.scene import Scene
from jaxpc.simulation.streets import STREET_CLASSES, Street
from jaxpc.simulation.trackbed import TRACK


class Survey(NamedTuple):
    scene: type[Scene]
    scanner: Scanner
    classes: dict[int, str]

    def scan(self, points: int, seed: int) -> Iterator[np.ndarray]:
        """Exactly `points` labelled points, in chunks. More points drive further."""
        check_request(points, seed)
        return self.scanner.scan(self.scene(seed), points)


SURVEYS = {
    "street": Survey(Street, Scanner(offset=-1.0), STREET_CLASSES),
    "railway": Survey(Railway, Scanner(offset=-TRACK, weave=0.0, height=3.2, speed=20.0), RAILWAY_CLASSES),
    "potholes": Survey(
        BrokenRoad, Scanner(offset=-1.0, pulses=1200, spacing=0.03, reach=7.0), POTHOLE_CLASSES
    ),
}
street = SURVEYS["street"].scan


def check_request(points: int, seed: int, least: int = 1) -> None:
    if points < least:
        raise UserError(f"--points must be at least {least}, not {points}")
    if seed < 0:
        raise UserError(f"--seed must be 0 or more, not {seed}")
