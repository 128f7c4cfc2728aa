"""Each scene as one file, or as a folder of splits that `jaxpc train --data` takes."""

import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpc.io import SUFFIXES
from jaxpc.io.object_files import OBJECT_SUFFIXES
from jaxpc.io.scenes import ROOM_CLASSES
from jaxpc.simulation.layouts.files import object_file, put_object, write_bytes, write_scan
from jaxpc.simulation.layouts.layout import Job, Layout
from jaxpc.simulation.rooms import rooms
from jaxpc.simulation.route import CRS
from jaxpc.simulation.specimens import OBJECT_CLASSES, OBJECT_POINTS, Cut, specimens
from jaxpc.simulation.surveys import SURVEYS
from jaxpc.simulation.truth import Truth

DEFAULT_POINTS = 1_000_000
SPLITS = ("train", "train", "train", "val", "test")


class Plain(NamedTuple):
    folder: Layout
    write_file: Callable[[Job], None]
    suffixes: Collection[str] = SUFFIXES
    least_points: int = 1  # in a file


def assets_path(scan: Path) -> Path:
    """Where a simulated scan's true assets are."""
    return scan.with_name(f"{scan.name}.assets.json")


def write_corridor(name: str, job: Job, records: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
    """A point file, and its true assets beside it."""
    scene, scanner = SURVEYS[name].scene(job.seed), SURVEYS[name].scanner
    truth = Truth(scene, scanner.speed)
    chunks = job.counted(truth.watching(scanner.scan(scene, job.points)))
    write_scan(job.path, map(records, chunks), SURVEYS[name].classes, CRS)
    write_bytes(assets_path(job.path), json.dumps({"simulated": True, "crs": CRS, **truth.assets()}).encode())


def _write_rooms(job: Job) -> None:
    write_scan(job.path, job.counted(rooms(job.points, job.seed)), ROOM_CLASSES)


def _write_objects(job: Job) -> None:
    count = job.points // OBJECT_POINTS
    with object_file(job.path, count) as file:
        for row, specimen in enumerate(specimens(count, job.seed)):
            put_object(file, row, specimen.label, *specimen.cut(Cut()))
            job.bar.update(OBJECT_POINTS)


def _write_object_splits(job: Job) -> None:
    for split, each in zip(
        ("train", "val", "test"), job.shared(["train.h5", "val.h5", "test.h5"]), strict=True
    ):
        _write_objects(each._replace(points=job.points * SPLITS.count(split) // len(SPLITS)))


def _scans(scene: str, write_file: Callable[[Job], None], classes: dict[int, str]) -> Plain:
    def write(job: Job) -> None:
        for each in job.shared([f"{split}/simulated_{n}.laz" for n, split in enumerate(SPLITS, 1)]):
            write_file(each)

    return Plain(Layout(scene, write, classes, DEFAULT_POINTS, len(SPLITS)), write_file)


PLAIN = {
    **{name: _scans(name, partial(write_corridor, name), survey.classes) for name, survey in SURVEYS.items()},
    "rooms": _scans("rooms", _write_rooms, ROOM_CLASSES),
    "objects": Plain(
        Layout("objects", _write_object_splits, OBJECT_CLASSES, DEFAULT_POINTS, len(SPLITS) * OBJECT_POINTS),
        _write_objects,
        OBJECT_SUFFIXES,
        OBJECT_POINTS,
    ),
}
