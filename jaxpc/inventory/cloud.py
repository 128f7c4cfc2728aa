"""A survey's points in one scratch file, fetched by role and place.

Files and chunks leave no borders in it, and memory holds only an index of its square cells.
"""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from jaxpc.inventory.roles import Role

CELL = 8.0  # metres
_BITS = 28  # for a cell's column or row, which covers the readers' limit of 1e9 m
_POINT_BYTES = 12

Cell = tuple[int, int]


class Cloud:
    def __init__(self, scratch: BinaryIO, chunks: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> None:
        """Each chunk is its file's number, its positions and their roles."""
        self._scratch = scratch
        runs = np.vstack([np.empty((0, 4), np.int64), *(self._append(*chunk) for chunk in chunks)])
        self._keys, self._starts, self._counts, self._files = runs[np.argsort(runs[:, 0])].T.copy()

    def _append(self, file: int, xyz: np.ndarray, roles: np.ndarray) -> np.ndarray:
        """Write points sorted by role and cell. Returns rows of key, first byte, count and file."""
        columns, rows = np.floor(xyz[:, 0] / CELL), np.floor(xyz[:, 1] / CELL)
        local = np.empty(xyz.shape, np.float32)
        local[:, 0], local[:, 1], local[:, 2] = xyz[:, 0] - CELL * columns, xyz[:, 1] - CELL * rows, xyz[:, 2]
        keys = _key(roles, columns.astype(np.int64), rows.astype(np.int64))
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        starts = self._scratch.tell() + _POINT_BYTES * firsts
        self._scratch.write(local.take(order, axis=0).ravel().data)
        counts = np.diff(firsts, append=len(keys))
        return np.column_stack([keys[firsts], starts, counts, np.full(len(firsts), file)])

    def count(self, role: Role) -> int:
        return int(self._counts[self._keys >> 2 * _BITS == role].sum())

    def cells(self, role: Role) -> list[Cell]:
        keys = np.unique(self._keys[self._keys >> 2 * _BITS == role])
        columns, rows = ((part % 2**_BITS - 2 ** (_BITS - 1)).tolist() for part in (keys >> _BITS, keys))
        return list(zip(columns, rows, strict=True))

    def file_of(self, role: Role, places: np.ndarray) -> int:
        """The file with the most points of a role in the cells of some places."""
        cells = {(column, row) for column, row in (places[:, :2] // CELL).astype(int).tolist()}
        around = (run for cell in cells_along(places[0], places[0], CELL) for run in self._runs(role, cell))
        runs = [run for cell in cells for run in self._runs(role, cell)] or list(around)
        return int(np.bincount(self._files[runs], self._counts[runs], minlength=1).argmax())

    def cell(self, roles: Iterable[Role], cell: Cell) -> np.ndarray:
        return self._local(roles, cell) + corner(cell)

    def along(self, roles: Iterable[Role], start: np.ndarray, end: np.ndarray, margin: float) -> np.ndarray:
        """The points in the rectangle that reaches `margin` beyond a line in plan, or around a place."""
        line = (end - start)[:2]
        length = float(np.hypot(*line))
        cos, sin = (line / length).tolist() if length else (1.0, 0.0)
        found = [np.empty((0, 3))]
        for cell in cells_along(start, end, margin):
            if len(local := self._local(roles, cell)):
                east, north = ((start + end)[:2] / 2 - corner(cell)[:2]).tolist()
                x, y = local[:, 0] - east, local[:, 1] - north
                near = (np.abs(y * cos - x * sin) <= margin) & (
                    np.abs(x * cos + y * sin) <= length / 2 + margin
                )
                found.append(local.compress(near, axis=0) + corner(cell))
        return np.concatenate(found)

    def _runs(self, role: Role, cell: Cell) -> range:
        key = _key(int(role), *cell)
        return range(self._keys.searchsorted(key), self._keys.searchsorted(key, "right"))

    def _local(self, roles: Iterable[Role], cell: Cell) -> np.ndarray:
        pieces = []
        for run in (run for role in roles for run in self._runs(role, cell)):
            self._scratch.seek(self._starts[run])
            pieces.append(self._scratch.read(_POINT_BYTES * self._counts[run]))
        return np.frombuffer(b"".join(pieces), np.float32).reshape(-1, 3)


def corner(cell: Cell) -> np.ndarray:
    return np.array([CELL * cell[0], CELL * cell[1], 0.0])


def cells_along(start: np.ndarray, end: np.ndarray, margin: float) -> list[Cell]:
    """At least the cells that `Cloud.along` needs."""
    start, end = start[:2], end[:2]
    line = end - start
    length = np.hypot(*line)
    heading = line / length if length else np.array([1.0, 0.0])
    spread = np.abs(heading).sum()
    low = np.floor((np.minimum(start, end) - spread * margin) / CELL).astype(int)
    high = np.floor((np.maximum(start, end) + spread * margin) / CELL).astype(int)
    cells = np.indices(high - low + 1).reshape(2, -1).T + low
    aside = np.abs(((cells + 0.5) * CELL - start) @ [-heading[1], heading[0]])
    return [(column, row) for column, row in cells[aside <= margin + spread * CELL / 2].tolist()]


def _key(role: np.ndarray | int, column: np.ndarray | int, row: np.ndarray | int) -> np.ndarray:
    half = 2 ** (_BITS - 1)
    return np.asarray((role << _BITS | column + half) << _BITS | row + half)
