"""Thin a file on a grid, in bounded memory, whatever order it stores its points in.

Each chunk's points are summed into records, one for each voxel and class, which go to a scratch
file sorted by tile. A tile is the sum of its records from all chunks. The sums are integers, so
the result does not depend on the order. Labels return along the same road: tile, record, point.
"""

import os
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import IO, NamedTuple

import numba
import numpy as np

from jaxpc import io
from jaxpc.block import UNLABELLED
from jaxpc.config import TILE
from jaxpc.data.features import FeatureScaler
from jaxpc.data.grid import Grid, TileId, pack
from jaxpc.data.labels import label_codes, look_up
from jaxpc.data.prefetch import map_ahead
from jaxpc.data.summary import Summary, read
from jaxpc.errors import UserError

LEVELS = 4096  # of a position within its voxel, and of a feature; sums over a chunk fit 32 bits
RESULT = np.dtype([("label", np.int16), ("confidence", np.float16)])
_THREADS = min(os.cpu_count() or 1, 4)  # each holds a chunk


class Records(NamedTuple):
    keys: np.ndarray  # [R], see grid.py
    sums: np.ndarray  # [R, 4 + F]: the number of points, then their positions and features in LEVELS

    def subset(self, keep: np.ndarray) -> "Records":
        return self if keep.all() else Records(self.keys[keep], self.sums.compress(keep, 0))


class _Chunk(NamedTuple):
    """Where one chunk lies in the scratch file: its records, their results, each point's record."""

    records_at: int
    results_at: int
    points_at: int
    records: int
    points: int


class ThinnedFile:
    def __init__(
        self,
        summary: Summary,
        grid: Grid,
        scaler: FeatureScaler,
        classes: Mapping[int, int],
        scratch: IO[bytes],
    ) -> None:
        """Thin a summary's source into `scratch`, and close that when done with. `classes` indexes codes."""
        self._scratch, self._lock = scratch, threading.Lock()
        self.summary, self.grid = summary, grid
        weakref.finalize(self, scratch.close)
        self._record = np.dtype([("key", np.int64), ("sums", np.uint32, 4 + len(scaler.ranges))])
        self._chunks: list[_Chunk] = []
        self._runs: dict[TileId, list[tuple[int, int, int]]] = defaultdict(list)  # chunk, first, count
        self.tile_points: Counter[TileId] = Counter()
        self.finished: set[TileId] = set()  # the tiles whose results are stored
        path, end = summary.source.path, 0

        def sum_chunk(chunk: io.Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            count = len(chunk.xyz)
            labels = np.full(count, UNLABELLED, np.int16)
            if name := summary.label_field:
                codes = label_codes(np.where(chunk.usable, chunk.fields[name], 0), path, name)
                labels[:] = look_up(codes, classes)
            axes, features = np.ascontiguousarray(chunk.xyz.T), scaler(chunk.fields, count)
            return _sum_voxels(axes, chunk.usable, labels, features, grid.origin, grid.step)

        for summed in map_ahead(sum_chunk, read(summary.source, summary.fields, "thinning"), _THREADS):
            end = self._add(end, *summed)
        if sum(chunk.points for chunk in self._chunks) != summary.points:
            raise UserError(f"{path} changed while it was being read")

    @property
    def tiles(self) -> list[TileId]:
        return sorted(self._runs)

    def records(self, tile: TileId) -> Iterator[Records]:
        """The records of a tile, a run at a time."""
        for chunk, first, count in self._runs.get(tile, ()):
            run = self._read(self._chunks[chunk].records_at, self._record, first, count)
            yield Records(run["key"], run["sums"])

    def keep_results(self, tile: TileId, results: Iterator[np.ndarray]) -> None:
        """Store a RESULT for each record, in the runs that `records` yields."""
        for (chunk, first, _), run in zip(self._runs[tile], results, strict=True):
            self._write(self._chunks[chunk].results_at + first * RESULT.itemsize, run)
        self.finished.add(tile)

    def point_results(self) -> Iterator[np.ndarray]:
        """The RESULT of every point, in the file's order. Unusable points are UNLABELLED."""
        for chunk in self._chunks:
            results = self._read(chunk.results_at, RESULT, 0, chunk.records)
            record = self._read(chunk.points_at, np.dtype(np.int32), 0, chunk.points)
            yield np.append(results, np.array((UNLABELLED, 0), RESULT)).take(record)

    def _add(self, at: int, places: np.ndarray, sums: np.ndarray, record_of_point: np.ndarray) -> int:
        """Write a chunk's records from the offset `at`, and return where they end."""
        order = np.argsort(places[:, 0], kind="stable")
        records = np.empty(len(order), self._record)
        records["key"], records["sums"] = places[order, 1], sums.take(order, 0)
        moved_to = np.full(len(order) + 1, -1, np.int32)
        moved_to[order] = np.arange(len(order))
        tiles = places[order, 0]
        bounds = np.append(np.flatnonzero(np.diff(tiles, prepend=-1)), len(tiles))
        for tile, first, count in zip(tiles[bounds[:-1]].tolist(), bounds, np.diff(bounds), strict=False):
            column, row = (tile >> 31) - 2**30, tile % 2**31 - 2**30
            self._runs[column, row].append((len(self._chunks), int(first), int(count)))
            self.tile_points[column, row] += int(records["sums"][first : first + count, 0].sum())
        results_at = at + records.nbytes
        points_at = results_at + len(records) * RESULT.itemsize
        self._chunks.append(_Chunk(at, results_at, points_at, len(records), len(record_of_point)))
        self._write(at, records)
        self._write(points_at, moved_to.take(record_of_point))
        return points_at + 4 * len(record_of_point)

    def _write(self, at: int, values: np.ndarray) -> None:
        with self._lock:
            self._scratch.seek(at)
            self._scratch.write(values.view(np.uint8).data)

    def _read(self, at: int, dtype: np.dtype, first: int, count: int) -> np.ndarray:
        with self._lock:
            self._scratch.seek(at + first * dtype.itemsize)
            return np.frombuffer(self._scratch.read(count * dtype.itemsize), dtype)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sum_voxels(
    axes: np.ndarray,
    usable: np.ndarray,
    labels: np.ndarray,
    features: np.ndarray,
    origin: np.ndarray,
    step: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's (tile, key) and sums, and each point's record or -1, through a hash table."""
    points = axes.shape[1]
    bits = int(np.log2(points + 1)) + 2
    table = np.full(1 << bits, -1, np.int32)
    places = np.empty((points, 2), np.int64)
    sums = np.empty((points, 4 + features.shape[1]), np.uint32)
    record_of_point = np.full(points, -1, np.int32)
    records = 0
    for point in range(points):
        if not usable[point]:
            continue
        fine = (
            _in_levels(axes[0, point] - origin[0], step),
            _in_levels(axes[1, point] - origin[1], step),
            _in_levels(axes[2, point] - origin[2], step),
        )
        x, y, z = fine[0] // LEVELS, fine[1] // LEVELS, fine[2] // LEVELS
        tile, key = (x // TILE + 2**30) << 31 | y // TILE + 2**30, pack(x, y, z, labels[point])
        mixed = (key + tile * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D
        slot = ((mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D) >> (64 - bits) & len(table) - 1
        record = table[slot]
        while record >= 0 and (places[record, 1] != key or places[record, 0] != tile):
            slot = (slot + 1) & len(table) - 1
            record = table[slot]
        if record < 0:
            record = table[slot] = records
            places[record, 0], places[record, 1] = tile, key
            for column in range(sums.shape[1]):
                sums[record, column] = 0
            records += 1
        record_of_point[point] = record
        sums[record, 0] += 1
        for axis in range(3):
            sums[record, 1 + axis] += fine[axis] % LEVELS
        for column in range(features.shape[1]):
            sums[record, 4 + column] += int(features[point, column] * (LEVELS - 1) + 0.5)
    return places[:records], sums[:records], record_of_point


@numba.njit(inline="always")
def _in_levels(length: float, step: float) -> int:
    return int(np.floor(min(max(length / step, -5e11), 5e11) * LEVELS))
