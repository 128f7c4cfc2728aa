"""What a file's coordinates mean: their CRS and their units."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from jaxpc.errors import UserError
from jaxpc.io.files import Unusable

UNITS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
_UNIT_NAMES = {UNITS["m"]: "metre", UNITS["ft"]: "foot", UNITS["us-ft"]: "US survey foot"}
_PLURALS = {"metre": "metres", "foot": "feet", "US survey foot": "US survey feet"}

DEGREES = "longitude and latitude in degrees"
GEOCENTRIC = "Earth-centred, so z is not height"


@dataclass(frozen=True)
class Frame:
    """Whatever is unknown is None. Units are given as their length in metres."""

    crs: str | None = None  # anything that pyproj accepts
    name: str | None = None
    horizontal: float | None = None
    vertical: float | None = None
    unprojected: str | None = None  # DEGREES or GEOCENTRIC
    unreadable: bool = False

    def __or__(self, fallback: "Frame") -> "Frame":
        """This frame, with its gaps filled from another."""
        placed = self if self.horizontal or self.unprojected else fallback
        return Frame(
            self.crs or fallback.crs,
            self.name or fallback.name,
            placed.horizontal,
            self.vertical or fallback.vertical,
            placed.unprojected,
            self.unreadable or fallback.unreadable,
        )

    @property
    def to_metres(self) -> tuple[float, float, float]:
        horizontal = self.horizontal or 1.0
        return horizontal, horizontal, self.vertical or horizontal

    def describe_units(self) -> str:
        across, _, up = (_PLURALS.get(_unit_name(unit), f"units of {unit:g} m") for unit in self.to_metres)
        across += "" if self.horizontal else " (assumed)"
        return across if across.startswith(up) else f"{across}, heights in {up}"

    def overridden(self, crs: str | None, units: str | None) -> "Frame":
        """The frame to read by, given the user's flags. Refuses one that has no lengths."""
        frame = frame_of_flag(crs) if crs else self
        if frame.unprojected:
            raise Unusable(
                f"its coordinates are {frame.unprojected} ({frame.name or 'unnamed CRS'}). Reproject it to "
                "a projected CRS such as UTM, or pass --crs if that CRS is wrong"
            )
        if units:
            if units not in UNITS:
                raise UserError(f"--units {units} is not one of {', '.join(UNITS)}")
            return replace(frame, horizontal=UNITS[units], vertical=UNITS[units])
        if frame.unreadable and not frame.horizontal:
            raise Unusable("its CRS cannot be understood, so its units are unknown; pass --units or --crs")
        return frame

    def wkt(self) -> str | None:
        """The CRS in this frame's units, which may differ from those of the CRS's own definition."""
        if not self.crs:
            return None
        import pyproj

        crs = pyproj.CRS(self.crs)
        across, _, up = self.to_metres
        if not self.unprojected and frame_of_crs(self.crs).to_metres != self.to_metres:
            plane, height = crs.sub_crs_list[:2] or (crs.to_2d(), pyproj.CRS(_UNKNOWN_HEIGHT))
            needs_height = crs.is_compound or up != across
            crs = _in_unit(plane, across)
            if needs_height:
                crs = pyproj.crs.CompoundCRS(f"{plane.name} + {height.name}", [crs, _in_unit(height, up)])
        try:
            return crs.to_wkt("WKT1_GDAL")  # the dialect that LAS 1.4 prescribes
        except pyproj.exceptions.CRSError:
            return crs.to_wkt()


_UNKNOWN_HEIGHT = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


@lru_cache(maxsize=64)
def frame_of_crs(text: str) -> Frame:
    import pyproj

    try:
        crs = pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        return Frame(unreadable=True)
    if crs.is_geographic or crs.is_geocentric:
        return Frame(text, crs.name, unprojected=DEGREES if crs.is_geographic else GEOCENTRIC)
    units = {
        axis.direction in ("up", "down"): _snapped(axis.unit_conversion_factor) for axis in crs.axis_info
    }
    if not all(map(is_unit, units.values())):
        return Frame(unreadable=True)
    return Frame(text, crs.name, units.get(False), units.get(True))


def frame_of_flag(crs: str) -> Frame:
    frame = frame_of_crs(crs)
    if frame.unreadable:
        raise UserError(f"--crs {crs} is not a known CRS; give a code such as EPSG:26917, or WKT")
    return frame


def is_unit(metres: float) -> bool:
    return 1e-6 <= metres <= 1e6


def _snapped(unit: float) -> float:
    """WKT spells the common units with any number of digits."""
    return next((known for known in _UNIT_NAMES if math.isclose(unit, known, rel_tol=1e-7)), unit)


def _unit_name(unit: float) -> str:
    return _UNIT_NAMES.get(unit, "unknown")


def _in_unit(crs: Any, unit: float) -> Any:
    import pyproj

    if _snapped(crs.axis_info[0].unit_conversion_factor) == unit:
        return crs
    definition = (crs.source_crs if crs.is_bound else crs).to_json_dict()
    definition.pop("id", None)
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": _unit_name(unit), "conversion_factor": unit}
    return pyproj.CRS.from_json_dict(definition)
