"""Utility poles and the cables that hang between them, in map coordinates."""

from typing import NamedTuple

import numpy as np

from jaxpc.simulation.ground import Ground
from jaxpc.simulation.materials import BROWN, CABLE, DARK, GREY, POLE, surface
from jaxpc.simulation.route import UP
from jaxpc.simulation.scene import Asset
from jaxpc.simulation.solids import joined, rods

CABLE_PIECES = 20  # straight rods in a span; they stay within 4 mm of the curve


class Pole(NamedTuple):
    foot: np.ndarray
    top: np.ndarray
    radius: float
    across: np.ndarray  # the direction of its cross-arm

    def fixing(self, sideways: float, drop: float) -> np.ndarray:
        """The place `drop` metres down from the top and `sideways` along the cross-arm."""
        return self.top - drop * self.axis + sideways * self.across

    @property
    def axis(self) -> np.ndarray:
        return (self.top - self.foot) / np.linalg.norm(self.top - self.foot)


def pole_solids(rng: np.random.Generator, pole: Pole, fixings: np.ndarray) -> np.ndarray:
    """The shaft, and an arm out to each cable fixing, given as rows of (sideways, drop)."""
    finish = surface(rng, POLE, BROWN + GREY)
    arms = [rods(pole.fixing(0, drop), pole.fixing(side, drop), 0.04, finish) for side, drop in fixings]
    return joined([rods(pole.foot - 0.5 * pole.axis, pole.top, pole.radius, finish), *arms])


def catenary(start: np.ndarray, end: np.ndarray, sag: float) -> np.ndarray:
    """Vertices of a hanging cable that is about `sag` metres below its chord at mid-span."""
    span, rise = np.linalg.norm((end - start)[:2]), end[2] - start[2]
    tension = span**2 / (8 * sag)
    lowest = span / 2 - tension * np.arcsinh(rise / (2 * tension * np.sinh(span / (2 * tension))))
    along = np.linspace(0, 1, CABLE_PIECES + 1)
    heights = tension * (np.cosh((along * span - lowest) / tension) - np.cosh(lowest / tension))
    return start + np.outer(along, end - start) + np.outer(heights - along * rise, UP)


def cable_solids(rng: np.random.Generator, vertices: np.ndarray, radius: float) -> np.ndarray:
    """`radius` includes the laser's footprint, since a pulse that grazes a cable still comes back."""
    return rods(vertices[:-1], vertices[1:], radius, surface(rng, CABLE, DARK + GREY))


def pole_asset(pole: Pole) -> Asset:
    facts = {
        "x": pole.foot[0],
        "y": pole.foot[1],
        "height": pole.top[2] - pole.foot[2],
        "lean_deg": np.degrees(np.arccos(pole.axis[2])),
    }
    return Asset("poles", facts, np.array([pole.foot, pole.top]))


def span_asset(vertices: np.ndarray, ground: Ground) -> Asset:
    """Its clearance to vegetation is left to be found from the leaves that a scan hits."""
    close = np.linspace(vertices[:-1], vertices[1:], 12).reshape(-1, 3)
    facts = {
        "length": np.linalg.norm(np.diff(vertices, axis=0), axis=1).sum(),
        "sag": (np.linspace(vertices[0], vertices[-1], len(vertices)) - vertices)[:, 2].max(),
        "ground_clearance": (close - ground.at(*ground.route.locate(close)))[:, 2].min(),
        "vegetation_clearance": None,
    }
    return Asset("spans", facts, vertices)
