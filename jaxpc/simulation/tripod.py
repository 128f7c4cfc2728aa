"""The profile scanner on a tripod: it stands still, and turns its upright fan of pulses."""

import numpy as np

from jaxpc.simulation.raycast import cast
from jaxpc.simulation.route import UP
from jaxpc.simulation.sensor import record

REACH = 30.0


def pan(
    solids: np.ndarray, station: np.ndarray, headings: np.ndarray, pulses: int, rng: np.random.Generator
) -> np.ndarray:
    """The points of one profile at each heading, in radians from x."""
    ahead = np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(headings))])
    first_angles = -np.pi + rng.uniform(0, 2 * np.pi / pulses, len(headings))
    cos, sin = np.cos(first_angles)[:, None], np.sin(first_angles)[:, None]
    planes = np.stack([sin * ahead - cos * UP, cos * ahead + sin * UP, ahead[:, [1, 0, 2]] * [1, -1, 0]], 1)
    origins = np.tile(station, (len(headings), 1))
    hits = cast(solids, np.linalg.inv(solids["axes"]), origins, planes, pulses, REACH, rng)
    return record(solids, hits, origins, planes, first_angles, np.zeros(len(headings)), 0.0, rng)
