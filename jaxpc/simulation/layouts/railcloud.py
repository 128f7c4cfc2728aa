"""RailCloud-HdF: LAZ tiles of eight acquisitions, a report on each, the split files and the manifest."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from jaxpc.io.files import writing
from jaxpc.simulation import materials
from jaxpc.simulation.layouts.files import STATEMENT, write_bytes
from jaxpc.simulation.layouts.layout import Job, Labels, Layout
from jaxpc.simulation.railway import Railway
from jaxpc.simulation.sampling import coordinates, moved, thinned
from jaxpc.simulation.surveys import SURVEYS

# Each acquisition's first level crossing, in metres, and the splits of its first two tiles.
# A first tile with a crossing has every class.
ACQUISITIONS = {
    "ACQ_242_Aulnoye_Busigny": (17, "train", "train"),
    "ACQ_272_Lille_Douai": (17, "valid", "train"),
    "ACQ_284_Lens_Ostricourt": (17, "test", "train"),
    "ACQ_286_Don_Lens": (17, "train", "train"),
    "ACQ_289_Don_Bethune": (117, "train", "valid"),
    "ACQ_289_Lille_Don": (167, "train", "test"),
    "ACQ_295_Hazebrouck_Calais": (217, "train", "train"),
    "ACQ_301_Hazebrouck_Dunkerque": (267, "train", "train"),
}
SHARES = {"train": 0.76, "valid": 0.19, "test": 0.05}  # of the later tiles
LABELS = Labels(
    {
        materials.UNCLASSIFIED: (0, "unclassified"),
        materials.GROUND: (1, "ground"),
        materials.VEGETATION: (2, "vegetation"),
        materials.BUILDING: (3, "building"),
        materials.POLE: (4, "catenary pole"),
        materials.RAIL: (5, "rail"),
        materials.STRUCTURE: (6, "structure"),
        materials.CABLE: (7, "catenary wire"),
        materials.GATE: (8, "level crossing gate"),
    }
)
SCANNER = replace(SURVEYS["railway"].scanner, reach=16.0)
TILE_LENGTH = 25  # metres of travel, which is half a section
TILE_POINTS = 40_000  # at most
LABELLED_WIDTH = 12.0  # points further from the line are unclassified
STRAYS = (-30.0, 80.0)  # metres above the points that they were


def write(job: Job) -> None:
    rng = np.random.default_rng(job.seed)
    rows: list[dict[str, Any]] = []
    for index, acquisition in enumerate(job.shared([f"data/{name}" for name in ACQUISITIONS])):
        name = acquisition.path.name
        crossing, *first_splits = ACQUISITIONS[name]
        starts = [TILE_LENGTH * n for n in range(max(2, -(-acquisition.points // TILE_POINTS)))]
        tiles = acquisition.shared(
            [f"cloud/{name}_F_{_post(at)}_{_post(at + TILE_LENGTH)}.laz" for at in starts]
        )
        splits = [*first_splits, *rng.choice(list(SHARES), len(tiles) - 2, p=list(SHARES.values()))]
        origin = np.array([1_640_000.0 + 14_000 * index, 9_220_000 + 11_000 * index, 45])
        scene = Railway(acquisition.seed, crossing)
        for tile, split, points in zip(tiles, splits, _stretches(scene), strict=False):
            points = moved(_surveyed(points, tile.points, scene, rng), origin - scene.route.origin)
            path = tile.path.relative_to(job.path).as_posix()
            row = {"scan_index": len(rows), "acquisition": name, "split": split, "laz_relative_path": path}
            rows.append(row | _write_tile(tile.path, points))
            job.bar.update(len(points))
    _write_lists(job.path, rows, rng)


def _post(metres: int) -> str:
    return f"{metres // 1000}+{metres % 1000:03d}"


def _stretches(scene: Railway) -> Iterator[np.ndarray]:
    for section in SCANNER.drive(scene):
        times = section["gps_time"]
        yield from np.split(section, [np.searchsorted(times, times[0] + TILE_LENGTH / SCANNER.speed)])


def _surveyed(points: np.ndarray, count: int, scene: Railway, rng: np.random.Generator) -> np.ndarray:
    """`count` of the points, of which those far from the line and a few strays have no class."""
    middle = scene.route.locate(coordinates(points[:: len(points) // 100]))[0].mean()
    offsets = (coordinates(points) - scene.route.at(middle)) @ scene.route.frame(middle)[1]
    points["classification"][np.abs(offsets) > LABELLED_WIDTH] = materials.UNCLASSIFIED
    points = thinned(points, count, rng)
    strays = rng.choice(
        np.flatnonzero(points["classification"] == materials.GROUND), len(STRAYS), replace=False
    )
    points["z"][strays] += np.multiply(STRAYS, rng.uniform(0.6, 1.1, len(STRAYS)))
    points["classification"][strays] = materials.UNCLASSIFIED
    return points


def _write_tile(path: Path, points: np.ndarray) -> dict[str, Any]:
    """Write it and its report, and return what the manifest says of it."""
    header = laspy.LasHeader(version="1.2", point_format=3)
    header.system_identifier, header.generating_software = STATEMENT, "jaxpc"
    header.scales, header.offsets = np.full(3, 0.001), coordinates(points[:1])[0].round(-3)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    for name in ("x", "y", "z", "intensity", "gps_time", "red", "green", "blue"):
        setattr(las, name, points[name])
    las.scan_angle_rank = np.clip(points["scan_angle_rank"], -90, 90)
    las.return_number = las.number_of_returns = np.ones(len(points), np.uint8)
    las.classification = labels = LABELS.of(points).astype(np.uint8)
    las.update_header()
    with writing(path) as stream:
        las.write(stream, do_compress=True)
    histogram = {str(label): count for label, count in enumerate(np.bincount(labels).tolist()) if count}
    facts: dict[str, Any] = {"point_count": len(points)}
    for end, corner in (("min", las.header.mins), ("max", las.header.maxs)):
        facts |= {f"{end}_{axis}": f"{value:.3f}" for axis, value in zip("xyz", corner, strict=True)}
    lines = [f"{path.name}: {STATEMENT}", *(f"{key}: {value}" for key, value in facts.items())]
    lines += [
        "histogram of classification of points:",
        *(f"{n:>12} ({label})" for label, n in histogram.items()),
    ]
    write_bytes(path.parent.with_name("info") / f"{path.stem}_info.txt", "\n".join([*lines, ""]).encode())
    return facts | {"classification_histogram": json.dumps(histogram)}


def _write_lists(folder: Path, rows: list[dict[str, Any]], rng: np.random.Generator) -> None:
    manifest = io.StringIO()
    writer = csv.DictWriter(manifest, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(folder / "scan_manifest.csv", manifest.getvalue().encode("utf-8-sig"))
    old_paths = (f"{row['acquisition']}\\Nuage\\{Path(row['laz_relative_path']).name}\n" for row in rows)
    write_bytes(folder / "splits/laz_files.csv", "".join(old_paths).encode())
    for split in SHARES:
        numbers = rng.permutation([row["scan_index"] for row in rows if row["split"] == split])
        write_bytes(folder / f"splits/{split}_ds.csv", "".join(f"{number}\n" for number in numbers).encode())


LAYOUT = Layout("railway", write, LABELS.classes, 50_000 * len(ACQUISITIONS), 200 * len(ACQUISITIONS))
