"""Time and peak memory of `jaxpc inventory` on shifted copies of a simulated street. Not on Windows.

python scripts/time_inventory.py FOLDER 100000000
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmarks.timing import run_python

from jaxpc import io
from jaxpc.simulation import street
from jaxpc.simulation.route import CRS

PIECE = 4_000_000


def copies(points: int) -> Iterator[np.ndarray]:
    """Each copy starts 40 m beyond the end of the one before."""
    chunks = list(street(PIECE, seed=9))
    step = np.array([chunks[-1][axis][-1000:].mean() - chunks[0][axis][:1000].mean() for axis in "xy"])
    step *= 1 + 40 / np.hypot(*step)
    for _ in range(points // PIECE):
        for chunk in chunks:
            yield chunk.copy()
            chunk["x"] += step[0]
            chunk["y"] += step[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as name:
        scan, package = Path(name, "scan.las"), Path(name, "assets.gpkg")
        io.write_points(scan, copies(int(sys.argv[2])), CRS)
        seconds, megabytes = run_python("-m", "jaxpc.inventory", scan, "--output", package)
        rows = {sheet.name: len(sheet.read_bytes().splitlines()) - 1 for sheet in Path(name).glob("*.csv")}
        print(f"{seconds:.1f} s, {megabytes} MB at most, {rows}")
