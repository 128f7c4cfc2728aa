"""RailCloud-HdF's own lists of its tiles and their official split."""

import csv
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from jaxpc.errors import UserError

MANIFEST, TILE_LIST = "scan_manifest.csv", "splits/laz_files.csv"
OFFICIAL_SPLITS = ("train", "valid", "test")


class Scan(NamedTuple):
    name: str  # ACQUISITION/cloud/FILE.laz
    split: str
    points: int | None = None

    @property
    def acquisition(self) -> str:
        return self.name.partition("/")[0]


def read_index(find: Callable[[str], Path | None]) -> list[Scan] | None:
    """The manifest's tiles or else the split files', which must agree; None if neither is there."""
    manifest, tile_list = find(MANIFEST), find(TILE_LIST)
    listed = _from_split_files(tile_list) if tile_list else None
    if not manifest:
        return listed
    scans = _from_manifest(manifest)
    _require_distinct(scans, manifest)
    if listed is not None and (odd := _identities(listed) ^ _identities(scans)):
        raise UserError(f"{manifest} and the split files disagree about {min(odd)[0]}; download both again")
    return scans


def _from_manifest(path: Path) -> list[Scan]:
    header, *rows = _rows(path) or [[]]
    columns = ("laz_relative_path", "split", "point_count")
    if missing := [name for name in columns if name not in header]:
        raise UserError(f"{path} has no column {missing[0]}")
    scans = []
    for number, row in enumerate(rows, 2):
        name, split, points = (dict(zip(header, row, strict=False)).get(column, "") for column in columns)
        if len(row) != len(header) or split not in OFFICIAL_SPLITS or not points.isdecimal():
            raise UserError(
                f"{path}: row {number} is damaged, or its split is not {', '.join(OFFICIAL_SPLITS)}"
            )
        scans.append(Scan(_tile_name(name, path), split, int(points)))
    return scans


def _from_split_files(tile_list: Path) -> list[Scan]:
    """Each split's file holds row numbers of the list, counted from 0."""
    cells = (cell for row in _rows(tile_list) for cell in row)
    names, scans = [_tile_name(cell, tile_list) for cell in cells if cell.lower().endswith(".laz")], []
    for split in OFFICIAL_SPLITS:
        path = tile_list.with_name(f"{split}_ds.csv")
        if not path.exists():
            raise UserError(f"{path} is missing; unpack RailCloud-HdF's supporting files again")
        for row, *_ in _rows(path):
            if not (row.isdecimal() and int(row) < len(names)):
                raise UserError(f"{path}: {row!r} is not one of the {len(names):,} rows of {tile_list.name}")
            scans.append(Scan(names[int(row)], split))
    _require_distinct(scans, tile_list.parent)
    return scans


def _rows(path: Path) -> list[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            return [[cell.strip() for cell in row] for row in csv.reader(stream) if row]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} cannot be read as CSV: {error}") from error


def _tile_name(listed: str, origin: Path) -> str:
    """The lists may use backslashes, and an older name for the folder `cloud`."""
    if len(parts := PureWindowsPath(listed).parts) < 3 or ".." in parts[-3:]:
        raise UserError(f"{origin}: expected ACQUISITION/cloud/TILE.laz, not {listed!r}")
    return f"{parts[-3]}/cloud/{parts[-1]}"


def _identities(scans: list[Scan]) -> set[tuple[str, str]]:
    return {(scan.name.casefold(), scan.split) for scan in scans}


def _require_distinct(scans: list[Scan], origin: Path) -> None:
    seen: set[str] = set()
    for scan in scans:
        if scan.name.casefold() in seen:
            raise UserError(f"{origin} lists {scan.name} twice")
        seen.add(scan.name.casefold())
