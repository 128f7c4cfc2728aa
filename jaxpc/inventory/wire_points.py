"""The cable points that no wire has claimed yet, and short straight runs of them to start wires from."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
from scipy.spatial import KDTree

from jaxpc.inventory.catenary import Catenary
from jaxpc.inventory.cloud import Cell, Cloud, cells_along
from jaxpc.inventory.roles import Role
from jaxpc.inventory.strays import without_strays
from jaxpc.inventory.voxels import thinned, voxel_keys

BLOCK = 8  # cells along the side of a block, whose seeds are ranked together
NEIGHBOURS, NEIGHBOURHOOD = 32, 8.0
SEED_POINTS, SEED_LENGTH, SEED_RADIUS = 5, 0.8, 0.06
STEEPEST = 0.6  # the sine of a seed's slope; stay wires are steeper


class WirePoints:
    def __init__(self, cloud: Cloud) -> None:
        self._cells = set(cloud.cells(Role.CABLE))
        self._claimed: dict[Cell, np.ndarray] = {}

        @lru_cache(1024)
        def load(cell: Cell) -> np.ndarray:
            points = thinned(without_strays(cloud, Role.CABLE, cell), 0.08)
            self._claimed.setdefault(cell, np.zeros(len(points), bool))
            return points

        self._load = load

    def along(self, curve: Catenary, margin: float) -> np.ndarray:
        return self._free(self._cells_along(curve, margin))

    def claim(self, curve: Catenary, radius: float) -> None:
        for cell in self._cells_along(curve, radius):
            stations, aside, above = curve.locate(self._load(cell))
            between = (stations > curve.start - 0.01) & (stations < curve.end + 0.01)
            self._claimed[cell] |= between & (np.hypot(aside, above) < radius)

    def seeds(self) -> Iterator[np.ndarray]:
        """Runs of free points, the fullest of each block first."""

        def block(cell: Cell) -> Cell:
            return cell[0] // BLOCK, cell[1] // BLOCK

        for _, members in groupby(sorted(self._cells, key=lambda cell: (block(cell), cell)), block):
            cells = list(members)
            points = self._free(cells)
            points = points[np.unique(voxel_keys(points, 0.25), return_index=True)[1]]
            spent, keys = np.zeros(len(points), bool), voxel_keys(points, 0.08)
            for run in _straight_runs(points):
                if spent[run].mean() < 0.3:
                    yield points[run[~spent[run]]]
                    spent |= ~np.isin(keys, voxel_keys(self._free(cells), 0.08))
                    spent[run] = True

    def _cells_along(self, curve: Catenary, margin: float) -> list[Cell]:
        start, end = curve.ends
        return [cell for cell in cells_along(start, end, margin) if cell in self._cells]

    def _free(self, cells: list[Cell]) -> np.ndarray:
        return np.vstack([np.empty((0, 3)), *(self._load(cell)[~self._claimed[cell]] for cell in cells)])


def _straight_runs(points: np.ndarray) -> list[np.ndarray]:
    """For each point, the indices of the most neighbours that lie on one line through it."""
    if len(points) < SEED_POINTS:
        return []
    _, neighbours = KDTree(points).query(points, NEIGHBOURS, distance_upper_bound=NEIGHBOURHOOD)
    padded, runs = np.vstack([points, np.full(3, np.nan)]), []
    for near in np.array_split(neighbours, len(points) // 512 + 1):
        offsets = (padded[near] - padded[near[:, :1]]).astype(np.float32)
        lengths = np.linalg.norm(offsets, axis=2)
        directions = offsets / np.maximum(lengths, 1e-6)[..., None]
        on_line = lengths[:, None] ** 2 - (directions @ offsets.mT) ** 2 < SEED_RADIUS**2
        on_line &= ((lengths > SEED_LENGTH) & (np.abs(directions[..., 2]) < STEEPEST))[..., None]
        best = on_line[np.arange(len(near)), on_line.sum(2).argmax(1)]
        runs += [row[chosen] for row, chosen in zip(near, best, strict=True) if chosen.sum() >= SEED_POINTS]
    return sorted(runs, key=len, reverse=True)
