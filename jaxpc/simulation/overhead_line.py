"""A railway's masts, with the messenger, contact and feeder wires of one track, in map coordinates."""

from typing import NamedTuple

import numpy as np

from jaxpc.simulation.materials import BROWN, CABLE, DARK, GREY, POLE, surface
from jaxpc.simulation.powerline import Pole, cable_solids, catenary
from jaxpc.simulation.route import UP
from jaxpc.simulation.solids import BOX, joined, rods, solids

WIRE_RADIUS = 0.014  # with the laser's footprint
DROPPERS = slice(1, None, 3)  # the vertices at which the contact wire hangs from the messenger


class Mast(NamedTuple):
    pole: Pole  # its `across` points at the track
    messenger: np.ndarray  # where it holds these wires
    contact: np.ndarray

    @property
    def feeder(self) -> np.ndarray:
        return self.pole.fixing(-0.7, 0.25)


def mast_solids(rng: np.random.Generator, mast: Mast, girder: bool) -> np.ndarray:
    """A tube or an H-girder, a cantilever of three tubes, and an arm for the feeder."""
    pole, finish = mast.pole, surface(rng, POLE, GREY + BROWN)
    base = pole.foot - 0.5 * pole.axis
    if girder:
        along, across, half = (
            pole.radius * np.cross(UP, pole.across),
            pole.radius * pole.across,
            (pole.top - base) / 2,
        )
        plates = [[along, 0.1 * across, half], [0.1 * along, across, half], [along, 0.1 * across, half]]
        shaft = solids(BOX, base + half + np.outer([-1, 0, 1], across), plates, finish)
    else:
        shaft = rods(base, pole.top, pole.radius, finish)
    upper, lower = (pole.fixing(0, pole.top[2] - z) for z in (mast.messenger[2], mast.contact[2] - 0.3))
    starts = [upper, lower, lower + 0.4 * (mast.messenger - lower), pole.fixing(0, 0.25)]
    return joined(
        [shaft, rods(starts, [mast.messenger, mast.messenger, mast.contact, mast.feeder], 0.03, finish)]
    )


def wires(rng: np.random.Generator, here: Mast, following: Mast) -> tuple[np.ndarray, list[np.ndarray]]:
    """The solids of a span, and the vertices of its messenger, contact and feeder wires."""
    messenger = catenary(here.messenger, following.messenger, rng.uniform(0.6, 0.9))
    contact = catenary(here.contact, following.contact, rng.uniform(0.02, 0.05))
    lines = [messenger, contact, catenary(here.feeder, following.feeder, rng.uniform(0.6, 1.1))]
    droppers = rods(
        messenger[DROPPERS], contact[DROPPERS], 0.6 * WIRE_RADIUS, surface(rng, CABLE, DARK + GREY)
    )
    return joined([droppers, *(cable_solids(rng, line, WIRE_RADIUS) for line in lines)]), lines
