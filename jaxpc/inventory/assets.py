"""What an inventory holds. Everything is in metres until it is written out."""

from dataclasses import dataclass, field

import numpy as np
import shapely


@dataclass(kw_only=True)
class Asset:
    geometry: shapely.Geometry
    points: int
    fit_error: float  # root mean square
    seen: float  # the share of it that the scan saw
    doubts: list[str] = field(default_factory=list)
    id: str = ""
    file: str = ""


@dataclass(kw_only=True)
class Pole(Asset):
    foot: np.ndarray
    top: np.ndarray
    body: np.ndarray  # a sample of its points, arms included
    reach: float  # how far from its axis it can hold a wire

    @property
    def height(self) -> float:
        return float(self.top[2] - self.foot[2])

    @property
    def lean_deg(self) -> float:
        return float(np.degrees(np.arctan2(np.hypot(*(self.top - self.foot)[:2]), self.height)))


@dataclass(frozen=True)
class Clearance:
    distance: float
    place: np.ndarray  # on the wire


@dataclass(kw_only=True)
class Span(Asset):
    middle: np.ndarray
    length: float
    sag: float
    poles: tuple[Pole | None, Pole | None]
    ground: Clearance | None
    ground_seen: float
    vegetation: Clearance | None


@dataclass(kw_only=True)
class Pothole(Asset):
    centre: np.ndarray
    area: float
    depth: float
    volume: float

    @property
    def severity(self) -> int:
        """An index into SEVERITIES."""
        return int(np.searchsorted(SEVERE_DEPTHS, self.depth, "right"))


SEVERITIES, SEVERE_DEPTHS = ("low", "medium", "high"), (0.025, 0.05)
