"""The CRS and units that a LAS file declares, as WKT or as GeoTIFF keys."""

import struct
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from jaxpc.io.frame import DEGREES, GEOCENTRIC, UNITS, Frame, frame_of_crs, is_unit
from jaxpc.io.las_header import GEO_DOUBLES, GEO_KEYS, LIBLAS_WKT, WKT, WKT_BIT, LasHeader, Record

_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _UNIT_SIZE, _VERTICAL, _VERTICAL_UNIT = (
    1024, 2048, 3072, 3076, 3077, 4096, 4099,
)  # fmt: skip
_USER_DEFINED = 32767
_COMMON_UNITS = {9001: UNITS["m"], 9002: UNITS["ft"], 9003: UNITS["us-ft"]}


def declared_frame(header: LasHeader) -> Frame:
    """The form that the header's WKT bit names comes first, and the other fills its gaps."""
    wkt, liblas = ([frame_of_crs(text) for text in _wkt_texts(header.data(key))] for key in (WKT, LIBLAS_WKT))
    keys = [_frame_of_keys(data, b"".join(header.data(GEO_DOUBLES))) for data in header.data(GEO_KEYS)]
    frames = wkt + keys if header["encoding"] & WKT_BIT else keys + wkt
    return reduce(or_, frames + liblas, Frame())


def with_wkt(header: LasHeader, frame: Frame) -> LasHeader:
    """Point formats 6 to 10 need their CRS as WKT. GeoTIFF keys that cannot be translated stay in force."""
    flagged = header.changed(encoding=header["encoding"] | WKT_BIT)
    if _wkt_texts(header.data(WKT)) and declared_frame(flagged).to_metres == frame.to_metres:
        return flagged
    if wkt := frame.wkt():
        return flagged.without(WKT).plus(Record.new(WKT, "coordinate system", wkt.encode() + b"\0"))
    return header if header.data(GEO_KEYS) else flagged


def _wkt_texts(records: list[bytes]) -> list[str]:
    texts = (data.partition(b"\0")[0].decode(errors="replace") for data in records)
    return [text for text in texts if "[" in text]


def _frame_of_keys(directory: bytes, doubles: bytes) -> Frame:
    entries = list(struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8]))
    keys = {key: value for key, location, _, value in entries if location == 0}
    sizes = [
        struct.unpack_from("<d", doubles, 8 * index)[0]
        for key, location, _, index in entries
        if key == _UNIT_SIZE and location == GEO_DOUBLES[1] and 8 * index + 8 <= len(doubles)
    ]
    # A projection's keys also name the geographic CRS beneath it, which says nothing about the points.
    model = keys.get(_MODEL)
    if not keys.get(_PROJECTED) and (
        model in (2, 3) or (not model and _GEOGRAPHIC in keys and _UNIT not in keys)
    ):
        return replace(_epsg(keys.get(_GEOGRAPHIC)), unprojected=GEOCENTRIC if model == 3 else DEGREES)
    plane, height = _epsg(keys.get(_PROJECTED)), _epsg(keys.get(_VERTICAL))
    if plane.crs and height.vertical and not height.horizontal:
        plane = frame_of_crs(f"{plane.crs}+{keys[_VERTICAL]}") | plane
    units = Frame(
        horizontal=_unit(keys.get(_UNIT)) or next(filter(is_unit, sizes), None),
        vertical=_unit(keys.get(_VERTICAL_UNIT)),
    )
    # Writers name a metric vertical CRS just for its datum, so its unit counts only beside a metric plane.
    if not units.vertical and height.vertical == 1.0:
        plane = replace(plane, vertical=None)
    return units | plane


def _epsg(code: int | None) -> Frame:
    return frame_of_crs(f"EPSG:{code}") if code and code < _USER_DEFINED else Frame()


@cache
def _unit(code: int | None) -> float | None:
    if not code or code in _COMMON_UNITS:
        return _COMMON_UNITS.get(code or 0)
    from pyproj.database import get_units_map

    units = get_units_map(auth_name="EPSG", category="linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)
