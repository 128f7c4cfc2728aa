"""One spelling for each field, whichever program wrote the file."""

import re
from collections.abc import Iterable

AXES = ("x", "y", "z")
COLOURS = ("red", "green", "blue")

_SYNONYMS = {
    "easting": "x",
    "east": "x",
    "northing": "y",
    "north": "y",
    "elevation": "z",
    "height": "z",
    "r": "red",
    "g": "green",
    "b": "blue",
    "diffuse_red": "red",
    "diffuse_green": "green",
    "diffuse_blue": "blue",
    "gpstime": "gps_time",
    "numberofreturns": "number_of_returns",
    "pointsourceid": "point_source_id",
    "returnnumber": "return_number",
    "scananglerank": "scan_angle_rank",
    "userdata": "user_data",
}


def canonical_names(stored: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Distinct lower-case names. A synonym yields to the proper name, and a repeat gets a number."""
    plain = [plain_name(name) or f"column{number}" for number, name in enumerate(stored, 1)]
    used = set(taken)
    spoken_for = used | set(plain)
    names = []
    for name in plain:
        if name in _SYNONYMS and _SYNONYMS[name] not in spoken_for:
            name = _SYNONYMS[name]
            spoken_for.add(name)
        unique, repeat = name, 1
        while unique in used:
            repeat += 1
            unique = f"{name}_{repeat}"
        used.add(unique)
        names.append(unique)
    return names


def plain_name(name: str) -> str:
    without_metres = re.sub(r"[(\[]m[)\]]", "", name.lower())
    return re.sub(r"\W+", "_", without_metres).strip("_").removeprefix("scalar_")
