"""What the street benchmarks share: short scans with every class, and CloudCompare's PLY records."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from jaxpc.simulation.layouts.layout import Job
from jaxpc.simulation.sampling import first_points, moved, thinned
from jaxpc.simulation.streets import FurnishedStreet
from jaxpc.simulation.surveys import SURVEYS

SCANNER = replace(SURVEYS["street"].scanner, reach=18.0)
PLY_POINT = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "z")],
        *[(name, "u1") for name in ("red", "green", "blue")],
        *[(f"scalar_{name}", "f4") for name in ("Intensity", "GPSTime", "ScanAngleRank", "Label")],
    ]
)


def street_tile(job: Job, origin: np.ndarray) -> Iterator[np.ndarray]:
    """A furnished street that starts at `origin`. Too few points for its first section thin that section."""
    scene = FurnishedStreet(job.seed)
    sections = SCANNER.drive(scene)
    first = thinned(next(sections), job.points, np.random.default_rng(job.seed))
    for chunk in job.counted(first_points(chain([first], sections), job.points)):
        yield moved(chunk, origin - scene.route.origin)


def ply_records(points: np.ndarray) -> np.ndarray:
    columns = [
        *(points[name] for name in ("x", "y", "z")),
        *(points[name] >> 8 for name in ("red", "green", "blue", "intensity")),
        points["gps_time"] % (7 * 24 * 3600),  # seconds of the week, since float32 cannot hold more
        points["scan_angle_rank"],
        points["classification"],
    ]
    return np.rec.fromarrays(columns, PLY_POINT).view(PLY_POINT, np.ndarray)
