"""The training store of one labelled file."""

from collections.abc import Sequence
from pathlib import Path

from jaxpc import io
from jaxpc.config import Benchmark, PointClass
from jaxpc.data.features import fit_ranges
from jaxpc.data.store import Store
from jaxpc.data.summary import summarise
from jaxpc.io.names import COLOURS

GRID = 0.05
FEATURES = (*COLOURS, "intensity")  # of the simulated street


def store_of(path: Path, features: Sequence[str], cache: Path) -> Store:
    summary = summarise(io.open_points(path), features, "classification")
    classes = tuple(PointClass(str(code), code) for code in sorted(summary.labels))
    benchmark = Benchmark("benchmark", classes, (path.name,))
    return Store.prepare([summary], benchmark, fit_ranges([summary], features), GRID, cache)
