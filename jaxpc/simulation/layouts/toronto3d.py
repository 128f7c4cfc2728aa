"""Toronto-3D's four PLY tiles, its class file and its palette."""

from functools import partial

import numpy as np

from jaxpc.simulation import materials
from jaxpc.simulation.layouts.files import STATEMENT, write_bytes, write_scan
from jaxpc.simulation.layouts.layout import Job, Labels, Layout
from jaxpc.simulation.layouts.street_tiles import ply_records, street_tile

TILES = ("L001.ply", "L002.ply", "L003.ply", "L004.ply")
LABELS = Labels(
    {
        materials.UNCLASSIFIED: (0, "Unclassified"),
        materials.ROAD: (1, "Ground"),
        materials.MARKING: (2, "Road_markings"),
        materials.VEGETATION: (3, "Natural"),
        materials.BUILDING: (4, "Building"),
        materials.CABLE: (5, "Utility_line"),
        materials.POLE: (6, "Pole"),
        materials.VEHICLE: (7, "Car"),
        materials.FENCE: (8, "Fence"),
    }
)
NOT_FINITE = 500  # one intensity of L003 in so many


def write(job: Job) -> None:
    for index, tile in enumerate(job.shared(TILES)):
        chunks = street_tile(tile, np.array([627_300.0, 4_841_950 + 250 * index, 140]))
        write_scan(tile.path, map(partial(_records, damaged=tile.path.stem == "L003"), chunks), classes={})
    names = "".join(f"{name} {label}\n" for label, name in LABELS.classes.items())
    write_bytes(job.path / "Mavericks_classes_9.txt", names.encode())
    steps = "".join(
        f'  <step r="{30 * n}" g="{90 * n % 256}" b="{240 - 30 * n}" pos="{n / 8}"/>\n'
        for n in LABELS.classes
    )
    write_bytes(
        job.path / "Colors.xml", f"<!-- {STATEMENT} -->\n<ColorScale>\n{steps}</ColorScale>\n".encode()
    )


def _records(points: np.ndarray, damaged: bool) -> np.ndarray:
    records = ply_records(points)
    records["scalar_Label"] = LABELS.of(points)
    if damaged:
        records["scalar_Intensity"][::NOT_FINITE] = np.nan
        records["scalar_Intensity"][1 :: 10 * NOT_FINITE] = np.inf
    return records


LAYOUT = Layout("street", write, LABELS.classes, 60_000 * len(TILES), 100 * len(TILES))
