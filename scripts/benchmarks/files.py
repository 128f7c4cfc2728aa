"""Whole processes on scans at their own density: predict on three layouts, and a training store."""

from pathlib import Path

from benchmarks.inputs import SPARSE, TILE_SIDE
from benchmarks.labelled import checked, fill_caches, predict
from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.timing import run_python
from jaxpc.data.files import files_in

PREPARE_STORE = """
import sys
from pathlib import Path
sys.path.append(sys.argv[1])
from jaxpc import process
process.keep_freed_memory()
from benchmarks.stores import store_of
sys.exit(not store_of(Path(sys.argv[2]), (), Path(sys.argv[3])).tile_counts.any())
"""


def measure(settings: Settings) -> Results:
    fill_caches(settings)
    inputs, points = settings.inputs, settings.plain_points
    whole, tiles, sparse = inputs.survey(points), inputs.tiles(points), inputs.sparse(points)

    row = {"job": f"predict, one file of {inputs.origin} scans", **predict(settings, whole).row()}
    expected = checked(settings, whole)
    yield row | expected
    row = {
        "job": f"the same in {len(files_in(tiles))} tiles of {TILE_SIDE:g} m",
        **predict(settings, tiles).row(),
    }
    found = checked(settings, tiles)
    yield (
        row
        | found
        | {"correct": found["correct"] and abs(found["accuracy %"] - expected["accuracy %"]) < 0.1}
    )
    row = {"job": f"one point in {SPARSE} of it", **predict(settings, sparse).row()}
    found = checked(settings, sparse)  # far sparser than the training data, so any accuracy will do
    yield row | found | {"correct": found["points"] == -(-points // SPARSE)}

    cost = run_python("-c", PREPARE_STORE, Path(__file__).parents[1], whole, settings.work / "store")
    yield {"job": "prepare a training store from the one file", **cost.row(), "points": points}
