"""Simulated scans on disk: one file, a folder of splits, or a benchmark's own layout."""

import json
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from jaxpc.atomic import atomic, refuse_existing
from jaxpc.console import progress
from jaxpc.errors import UserError
from jaxpc.io import SUFFIXES, write_points
from jaxpc.simulation.route import CRS
from jaxpc.simulation.surveys import SURVEYS, check_request
from jaxpc.simulation.truth import Truth

DEFAULT_POINTS = 1_000_000
RICO_TRACKS = (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 13, 14, 15, 16, 71, 72, 820)
RICO_POINT = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "z")],
        *[(name, "u1") for name in ("red", "green", "blue")],
        *[(f"scalar_{name}", "f4") for name in ("Intensity", "GPSTime", "ScanAngleRank", "Label")],
    ]
)


def rico_records(points: np.ndarray) -> np.ndarray:
    columns = [
        *(points[name] for name in ("x", "y", "z")),
        *(points[name] >> 8 for name in ("red", "green", "blue", "intensity")),
        points["gps_time"] % (7 * 24 * 3600),  # seconds of the week, since float32 cannot hold more
        points["scan_angle_rank"],
        points["classification"],
    ]
    return np.rec.fromarrays(columns, RICO_POINT).view(RICO_POINT, np.ndarray)


class Layout(NamedTuple):
    files: list[str]  # they share the points equally
    records: Callable[[np.ndarray], np.ndarray] = np.asarray


SPLITS = Layout(
    [f"{split}/simulated_{n}.laz" for n, split in enumerate(["train", "train", "train", "val", "test"], 1)]
)
BENCHMARKS = {"rico": Layout([f"L00{track}.ply" for track in RICO_TRACKS], rico_records)}


def assets_path(scan: Path) -> Path:
    """Where a simulated scan's true assets are."""
    return scan.with_name(f"{scan.name}.assets.json")


def write_survey(
    name: str, out: Path, points: int | None, seed: int, layout: str | None = None, overwrite: bool = False
) -> None:
    """Write one file if `out` has a point file's extension, and otherwise a folder of different scenes."""
    if layout and name != "street":
        raise UserError(f"--layout goes with a street, not with {name}")
    points = DEFAULT_POINTS if points is None else points
    if out.suffix.lower() in SUFFIXES:
        if layout:
            raise UserError(f"{out}: --layout {layout} writes a folder; name one with no file extension")
        if out.is_dir():
            raise UserError(f"{out} is a folder, but its name is that of a point file")
        refuse_existing(out, overwrite)
        refuse_existing(assets_path(out), overwrite)
        check_request(points, seed)
        with progress("Simulating", points) as bar:
            _write_file(name, out, points, seed, np.asarray, bar)
        return
    if layout and layout not in BENCHMARKS:
        raise UserError(f"there is no layout '{layout}'; choose from {', '.join(BENCHMARKS)}")
    if out.suffix[1:2].isalpha() and not out.is_dir():
        raise UserError(f"{out}: cannot write {out.suffix}; name a folder or end in {' '.join(SUFFIXES)}")
    if out.is_file():
        raise UserError(f"{out} is a file, not a folder")
    if out.is_dir() and any(out.iterdir()):
        refuse_existing(out, overwrite)
    chosen = BENCHMARKS[layout] if layout else SPLITS
    check_request(points, seed, len(chosen.files))
    # A folder that exists is written into, never replaced: it may hold files that are not ours.
    with nullcontext(out) if out.exists() else atomic(out) as folder:
        _write_folder(name, folder, chosen, points, seed)


def _write_folder(name: str, folder: Path, layout: Layout, points: int, seed: int) -> None:
    count = len(layout.files)
    seeds = np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist()
    with progress("Simulating", points) as bar:
        for index, file in enumerate(layout.files):
            _write_file(name, folder / file, (points + index) // count, seeds[index], layout.records, bar)
    legend = ", ".join(f"{code} {label}" for code, label in SURVEYS[name].classes.items())
    (folder / "SIMULATED.md").write_text(
        f"These scans are simulated, by `jaxpc simulate {name}` with seed {seed}.\n\nClasses: {legend}.\n"
    )


def _write_file(
    name: str, path: Path, points: int, seed: int, records: Callable[[np.ndarray], np.ndarray], bar: tqdm
) -> None:
    scene, scanner = SURVEYS[name].scene(seed), SURVEYS[name].scanner
    truth = Truth(scene, scanner.speed)
    write_points(path, map(records, _counted(truth.watching(scanner.scan(scene, points)), bar)), CRS)
    with atomic(assets_path(path)) as partial:
        partial.write_text(json.dumps({"simulated": True, "crs": CRS, **truth.assets()}))


def _counted(chunks: Iterator[np.ndarray], bar: tqdm) -> Iterator[np.ndarray]:
    for chunk in chunks:
        yield chunk
        bar.update(len(chunk))
