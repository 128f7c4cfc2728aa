"""The thinned points of a set of labelled files, memory-mapped for training."""

import copy
import functools
import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from jaxpc.atomic import atomic
from jaxpc.block import UNLABELLED
from jaxpc.config import TILE, Benchmark, Region
from jaxpc.data.features import FeatureRange, feature_scaler
from jaxpc.data.grid import CELL, CELL_PLACES, CELLS, Grid, TileId
from jaxpc.data.labels import class_of_code
from jaxpc.data.summary import Summary
from jaxpc.data.thinning import ThinnedFile
from jaxpc.data.tiles import FEATURES, LABEL, Tile, Window, cell_ranges

_LAYOUT = 1  # part of a store's name, so that a change of layout builds a new one


class Store:
    """Three arrays in a folder: the points, a row for each tile, and each cell's count of each class."""

    def __init__(self, folder: Path, features: int, classes: int, step: float) -> None:
        self.step, self._opened_with = step, (folder, features, classes, step)
        self.tiles = np.fromfile(folder / "tiles", _TILE)
        self.points = _mapped(folder / "points", np.float32, FEATURES + features)
        self._counts = _mapped(folder / "counts", np.int32, CELLS * CELLS, classes)
        self._numbers = {tuple(place): number for number, place in enumerate(self.tiles["place"].tolist())}
        self._visible = np.ones((len(self.tiles), CELLS * CELLS), bool)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process maps the same files, and does not get a copy of the points."""
        return Store, self._opened_with, {"_visible": self._visible}

    @classmethod
    def prepare(
        cls,
        summaries: Sequence[Summary],
        benchmark: Benchmark,
        ranges: Sequence[FeatureRange],
        step: float,
        cache: Path,
    ) -> "Store":
        """Open the store of these files and settings in `cache`, building it if it is not there."""
        classes = [class_of_code(benchmark, each.labels, each.source.path) for each in summaries]
        sources = [
            (each.fingerprint, each.label_field, each.source.path.stat().st_mtime_ns, sorted(table.items()))
            for each, table in zip(summaries, classes, strict=True)
        ]
        settings = repr((_LAYOUT, sources, ranges, step, len(benchmark.classes)))
        folder = cache / hashlib.sha256(settings.encode()).hexdigest()[:20]
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            for left in cache.glob(f".{folder.name}.*.partial"):  # by a process that was killed
                shutil.rmtree(left)
            if not folder.exists():
                with atomic(folder) as partial:
                    _build(partial, summaries, classes, ranges, step, len(benchmark.classes))
        return cls(folder, len(ranges), len(benchmark.classes), step)

    def view(self, regions: Sequence[Sequence[Region]], within: bool) -> "Store":
        """The same store with only the cells that are within, or outside, each file's `regions`."""
        view = copy.copy(self)
        files = self.tiles["place"][:, 0]
        cells = [inside(regions[file], self.cell_centres(number)) for number, file in enumerate(files)]
        view._visible = np.array(cells) == within
        return view

    def cell_centres(self, number: int) -> np.ndarray:
        """[CELLS * CELLS, 2] in metres."""
        return self.tiles["corner"][number] + (CELL_PLACES + 0.5) * (CELL * self.step)

    def cell_counts(self, number: int) -> np.ndarray:
        """[CELLS * CELLS, classes] labelled points."""
        return self._counts[number] * self._visible[number, :, None]

    @functools.cached_property
    def tile_counts(self) -> np.ndarray:
        """[tiles, classes] labelled points."""
        counts = [self.cell_counts(number).sum(0) for number in range(len(self.tiles))]
        return np.array(counts, np.int64).reshape(-1, self._counts.shape[-1])

    def occupied_squares(self, side: float) -> int:
        """How many squares of `side` grid steps hold labelled points, judged by their cells' centres."""
        squares = set()
        for number, (file, *tile) in enumerate(self.tiles["place"].tolist()):
            centres = np.array(tile) * TILE + (CELL_PLACES[self.cell_counts(number).any(1)] + 0.5) * CELL
            squares |= {(file, x, y) for x, y in (centres // side).tolist()}
        return len(squares)

    def draw_point(self, label: int, rng: np.random.Generator) -> tuple[Window, np.ndarray]:
        """One of a class's points, all equally likely: the window around its tile, and its position."""
        number = _draw(self.tile_counts[:, label], rng)
        cell = _draw(self._counts[number, :, label] * self._visible[number], rng)
        first, last = self.tiles["cells"][number, cell : cell + 2]
        row = first + _draw(self.points[first:last, LABEL] == label, rng)
        file, *tile = self.tiles["place"][number].tolist()

        def ranges(other: TileId) -> np.ndarray | None:
            found = self._numbers.get((file, *other))
            if found is None:
                return None
            return cell_ranges(self.tiles["cells"][found]) * self._visible[found, :, None]

        return Window.of(self.points, (tile[0], tile[1]), ranges), self.points[row, :3].astype(np.float64)


def inside(regions: Sequence[Region], xy: np.ndarray) -> np.ndarray:
    x, y, found = xy[:, 0], xy[:, 1], np.zeros(len(xy), bool)
    for region in regions:
        found |= (x >= region.west) & (x < region.east) & (y >= region.south) & (y < region.north)
    return found


_TILE = np.dtype(
    [
        ("place", np.int64, 3),  # file, column, row
        ("corner", np.float64, 2),
        ("cells", np.int64, CELLS * CELLS + 1),
    ]
)


def _build(
    folder: Path,
    summaries: Sequence[Summary],
    classes: Sequence[dict[int, int]],
    ranges: Sequence[FeatureRange],
    step: float,
    class_count: int,
) -> None:
    folder.mkdir()
    written = 0
    with (
        (folder / "points").open("wb") as points,
        (folder / "tiles").open("wb") as tiles,
        (folder / "counts").open("wb") as counts,
    ):
        for file, summary in enumerate(summaries):
            grid = Grid.around([summary], step)
            with tempfile.TemporaryFile(dir=folder) as scratch:
                thinned = ThinnedFile(summary, grid, feature_scaler(summary, ranges), classes[file], scratch)
                for place in thinned.tiles:
                    tile = Tile.merge(thinned.records(place))
                    assert tile is not None
                    points.write(tile.points.data)
                    tiles.write(
                        np.array([((file, *place), grid.corner(place)[:2], tile.cells + written)], _TILE)
                    )
                    counts.write(_class_counts(tile, class_count).data)
                    written += len(tile.points)


def _class_counts(tile: Tile, classes: int) -> np.ndarray:
    cell = np.repeat(np.arange(CELLS * CELLS), np.diff(tile.cells))
    labels = tile.points[:, LABEL].astype(np.int64)
    pairs = (cell * classes + labels)[labels != UNLABELLED]
    return np.bincount(pairs, minlength=CELLS * CELLS * classes).astype(np.int32)


def _mapped(path: Path, dtype: type, *shape: int) -> np.ndarray:
    flat = np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)
    return flat.reshape(-1, *shape)


def _draw(weights: np.ndarray, rng: np.random.Generator) -> int:
    """An index, with chances in proportion to whole-number `weights`."""
    totals = np.cumsum(weights)
    return int(np.searchsorted(totals, rng.integers(totals[-1]), side="right"))
