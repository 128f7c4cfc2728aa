"""Find a benchmark's files in a folder as it was downloaded, and name those that are missing."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxpc import io
from jaxpc.config import SPLITS, Benchmark
from jaxpc.data.files import expand, name_in, read_options
from jaxpc.data.railcloud_index import MANIFEST, OFFICIAL_SPLITS, Scan, read_index
from jaxpc.errors import UserError
from jaxpc.io.object_files import read_objects
from jaxpc.io.scenes import ANNOTATIONS, frame_images, is_frame, room_objects

AREA_ROOMS = {f"Area_{number}": rooms for number, rooms in enumerate((44, 40, 23, 49, 68, 48), 1)}  # of S3DIS
MOST_NAMED = 25  # missing files


class Download:
    """A benchmark in the folder `data`. Each split is looked for once."""

    def __init__(self, benchmark: Benchmark, data: Path) -> None:
        self._benchmark, self._data = benchmark, data
        self._folders = [
            data,
            *(each for pattern in benchmark.folders for each in sorted(data.glob(pattern))),
        ]
        self._look_for = functools.cache(self._search)
        self._listing = functools.cache(
            lambda folder: {each.name.casefold(): each for each in folder.iterdir()}
        )

    def paths(self, split: str) -> list[Path]:
        """The files and folders of one split, or an error that names those that are missing."""
        found, missing = self._look_for(split)
        self._refuse(missing)
        return found

    def files(self, split: str) -> list[Path]:
        return list(expand(self.paths(split)))

    def holds(self, split: str) -> bool:
        """Part of a published data set is an incomplete download; part of a user's is a name in common."""
        found, missing = self._look_for(split)
        inside = any(not name_in(self._data, path).startswith("../") for path in found)
        return inside and (not missing or bool(self._benchmark.how_to_get))

    def check(self) -> None:
        """Refuse a published data set that lacks any file, its test files included, or has one cut short."""
        if not self._benchmark.how_to_get:
            return
        self._refuse([name for split in SPLITS for name in self._look_for(split)[1]])
        if self._benchmark.objects:
            for path in self.paths("test"):
                read_objects(path)
            return
        listed = {self._tile(scan): scan.points for scan in self._index or ()}
        for split, path in ((name, path) for name in SPLITS for path in self.files(name)):
            source = io.open_points(path, read_options(self._benchmark))
            if listed.get(path) not in (None, source.count):
                raise UserError(f"{path} has {source.count:,} points, but {MANIFEST} says {listed[path]:,}")
            if split == "test" and source.count is None:  # no header vouches for it, and it is read last
                _ = source.ranges

    def is_simulated(self) -> bool:
        paths = (path.resolve() for split in SPLITS for path in self._look_for(split)[0])
        return any(
            (folder / "SIMULATED.md").exists() for folder in {top for path in paths for top in path.parents}
        )

    def shortfalls(self) -> list[str]:
        """Areas of S3DIS with fewer rooms than were published. Nothing in a download need name the others."""
        areas = (path for split in SPLITS for path in self._look_for(split)[0])
        counts = {area.name: len(_rooms(area)) for area in areas if self._is_area(area)}
        return [
            f"{name} has {counts[name]} of its {rooms} rooms"
            for name, rooms in AREA_ROOMS.items()
            if counts.get(name, rooms) < rooms
        ]

    @functools.cached_property
    def _index(self) -> list[Scan] | None:
        return read_index(self._find) if self._benchmark.index else None

    def _search(self, split: str) -> tuple[list[Path], list[str]]:
        names = self._benchmark.names(split)
        if self._benchmark.index and names:
            if self._index is None:
                return [], [f"{MANIFEST} and splits/, from the supporting files"]
            places = {scan.name: self._tile(scan) for scan in self._scans(self._index, names)}
        else:
            places = {name: self._find(name) for name in names}
        found = [path for path in places.values() if path]
        missing = [name for name, path in places.items() if not path]
        return found, missing + [name_in(self._data, part) for path in found for part in self._lacking(path)]

    def _scans(self, index: list[Scan], names: Sequence[str]) -> list[Scan]:
        """A name is an official split or an acquisition. An acquisition that is named leaves the splits."""
        benchmark = self._benchmark
        if unknown := set(names) - {*OFFICIAL_SPLITS, *(scan.acquisition for scan in index)}:
            raise UserError(
                f"{min(unknown)} is neither an acquisition nor one of {', '.join(OFFICIAL_SPLITS)}"
            )
        named = {*benchmark.train, *benchmark.val, *benchmark.test}
        return sorted(
            scan for scan in index if (scan.acquisition if scan.acquisition in named else scan.split) in names
        )

    def _tile(self, scan: Scan) -> Path | None:
        """RailCloud's lists and its files may differ in case."""
        for place in self._folders:
            path: Path | None = place
            for part in scan.name.casefold().split("/"):
                path = self._listing(path).get(part) if path and path.is_dir() else None
            if path:
                return path
        return None

    def _find(self, name: str) -> Path | None:
        places = {(folder / name).resolve(): folder / name for folder in reversed(self._folders)}
        found = [path for path in places.values() if path.exists()]
        if len(found) > 1:
            raise UserError(
                f"{name} is there twice, as {found[0]} and {found[1]}; move one, or point --data at it"
            )
        return found[0] if found else None

    def _is_area(self, path: Path) -> bool:
        return bool(self._benchmark.how_to_get) and path.name in AREA_ROOMS

    def _lacking(self, path: Path) -> Iterator[Path]:
        """What should come with a file or folder that is there."""
        if is_frame(path):
            yield from (image for image in frame_images(path) if not image.exists())
        elif self._is_area(path):
            rooms = sorted({*_rooms(path), *_listed_rooms(path)}) or [path / "*"]
            yield from (room / ANNOTATIONS for room in rooms if not room_objects(room))

    def _refuse(self, missing: list[str]) -> None:
        if not missing:
            return
        missing = list(dict.fromkeys(missing))
        listed, others = ", ".join(missing[:MOST_NAMED]), missing[MOST_NAMED:]
        if others:
            folders = sorted({str(Path(name).parent) for name in others})
            listed += f" and {len(others):,} more" + (
                f" in {', '.join(folders)}" if len(folders) < 10 else ""
            )
        data = self._data
        problem = f"{data} is not a folder" if data.exists() else f"{data}: no such folder"
        problem = f"{data} lacks {listed}" if data.is_dir() else problem
        raise UserError(f"{problem}. {self._benchmark.how_to_get}".strip())


def _rooms(area: Path) -> list[Path]:
    return [each for each in area.iterdir() if each.is_dir() and re.fullmatch(r"[A-Za-z]+_\d+", each.name)]


def _listed_rooms(area: Path) -> Iterable[Path]:
    """One version of S3DIS lists each room with the angle that aligns it."""
    for path in area.glob("*_alignmentAngle.txt"):
        yield from (area / name for name in re.findall(r"(?m)^([A-Za-z]+_\d+)\s", path.read_text("latin-1")))
