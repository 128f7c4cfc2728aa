"""Files as one survey: those that adjoin share a grid and lend each other their margins."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxpc.config import TILE
from jaxpc.data.grid import CELL, CELL_PLACES, CELLS, Grid, TileId, cell_of, lowest_of_bulk
from jaxpc.data.summary import Summary
from jaxpc.data.thinning import ThinnedFile
from jaxpc.data.tiles import Tile, Window, cell_ranges

MAX_OVERLAP = 0.3  # of the smaller extent; files that share more are other scans of the same ground
_AROUND = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]


class Place(NamedTuple):
    """One tile of one file, ready to be covered with blocks."""

    id: TileId
    tile: Tile  # with the points that other files have in it
    window: Window  # whose first rows are the tile's
    owners: list[ThinnedFile]  # the file, and any partners that still need this tile
    own: np.ndarray  # which of the tile's points they have a share in

    def xyz(self, grid: Grid) -> np.ndarray:
        """The tile's points in metres."""
        return self.tile.points[:, :3] * np.float64(grid.step) + grid.corner(self.id)

    def keep(self, results: np.ndarray) -> None:
        """Give the owners a `thinning.RESULT` for each of the tile's points."""
        for file in self.owners:
            file.keep_results(self.id, (results.take(self.tile.rows(run)) for run in file.records(self.id)))


class Neighbourhood(NamedTuple):
    """A thinned file, by its number in the survey, among the files that adjoin it."""

    file: int
    own: ThinnedFile
    lenders: list[ThinnedFile]
    partners: list[ThinnedFile]  # wanted lenders that see the same points as `own` around any tile they share


class Layout:
    """The grid of each file, the files it borrows from, and an order that keeps few of them open."""

    def __init__(self, summaries: Sequence[Summary], step: float) -> None:
        self.summaries = summaries
        self._low = np.array([each.low[:2] for each in summaries]).reshape(-1, 2)
        self._high = np.array([each.high[:2] for each in summaries]).reshape(-1, 2)
        self._bulks = np.array([_bulk(each, step) for each in summaries]).reshape(-1, 2, 2)
        self._crs = np.array([each.source.crs or "" for each in summaries])
        reach = 1.5 * TILE * step  # a tile that a file has a corner of, and the margin around it
        self._sociable = np.array([not each.alone for each in summaries], bool)
        self.lenders: dict[int, list[int]] = {file: [] for file in range(len(summaries))}
        self._overlapped: set[int] = set()  # files that have a neighbour they do not borrow from
        for file in np.flatnonzero(self._sociable).tolist():
            self._add_lenders(file, reach)
        self.grids: dict[int, Grid] = {}
        self.order: list[int] = []
        for start in range(len(summaries)):
            if start not in self.grids:
                self._add_group(self._group(start), step)

    def thinned(
        self, wanted: Container[int], thin: Callable[[int, Grid], ThinnedFile | None]
    ) -> Iterator[Neighbourhood]:
        """Each wanted file with its lenders. A file is thinned once, and dropped after its last use.

        One for which `thin` gives None is passed over.
        """
        order = [file for file in self.order if file in wanted]
        last_use = {other: file for file in order for other in (file, *self.lenders[file])}
        held: dict[int, ThinnedFile | None] = {}
        for file in order:
            for other in {file, *self.lenders[file]} - set(held):
                held[other] = thin(other, self.grids[other])
            if own := held[file]:
                lenders = {other: lender for other in self.lenders[file] if (lender := held[other])}
                partners = [
                    lender
                    for other, lender in lenders.items()
                    if other in wanted and self._overlapped.isdisjoint({file, other})
                ]
                yield Neighbourhood(file, own, list(lenders.values()), partners)
            held = {other: thinned for other, thinned in held.items() if last_use[other] != file}

    def _add_group(self, group: set[int], step: float) -> None:
        self.grids |= dict.fromkeys(group, Grid.around([self.summaries[file] for file in group], step))
        members = list(group)
        along = np.argmax(np.ptp(self._low[members], axis=0)) if len(group) > 1 else 0
        self.order += sorted(members, key=lambda file: (self._low[file, along], file))

    def _group(self, start: int) -> set[int]:
        group, frontier = {start}, [start]
        while frontier:
            fresh = set(self.lenders[frontier.pop()]) - group
            group |= fresh
            frontier += fresh
        return group

    def _add_lenders(self, file: int, gap: float) -> None:
        """Find the other files within `gap` metres that lie beside this one rather than over it."""
        apart = np.maximum(self._low, self._low[file]) - np.minimum(self._high, self._high[file])
        near = (apart < gap).all(1) & (self._crs == self._crs[file])  # an empty file is infinitely far
        near &= self._sociable
        near[file] = False
        low, high = self._bulks[:, 0], self._bulks[:, 1]
        shared = (np.minimum(high, high[file]) - np.maximum(low, low[file])).clip(0).prod(1)
        areas = (high - low).clip(0).prod(1)
        beside = shared <= MAX_OVERLAP * np.minimum(areas, areas[file])
        self.lenders[file] = np.flatnonzero(near & beside).tolist()
        if (near & ~beside).any():
            self._overlapped.add(file)


def _bulk(summary: Summary, step: float) -> np.ndarray:
    """The low and high corners of a file in plan, strays among the outermost twentieth aside."""
    if not summary.usable:
        return np.zeros((2, 2))
    ends = np.stack([summary.lowest, summary.highest])[:, :2, : summary.usable // 20 + 1] / step
    return np.apply_along_axis(lowest_of_bulk, -1, ends) * [[step], [-step]]


def places(
    own: ThinnedFile, lenders: Sequence[ThinnedFile], margin: float, partners: Sequence[ThinnedFile] = ()
) -> Iterator[Place]:
    """Every unfinished tile in which `own` has points, with `margin` grid steps of the tiles around it."""
    column, row = CELL_PLACES.T
    width = math.ceil(margin / CELL)

    def merged(place: TileId, dx: int, dy: int) -> Tile | None:
        x, y = column + dx * CELLS, row + dy * CELLS
        wanted = (np.minimum(x, y) >= -width) & (np.maximum(x, y) < CELLS + width)
        runs = (run for file in (own, *lenders) for run in file.records((place[0] + dx, place[1] + dy)))
        return Tile.merge(run.subset(wanted[cell_of(run.keys)]) for run in runs)

    for place in [place for place in own.tiles if place not in own.finished]:
        tile = merged(place, 0, 0)
        assert tile is not None
        owners = [own, *(file for file in partners if file.tile_points[place] and place not in file.finished)]
        mine = np.full(len(tile.points), not lenders)
        for run in (run for file in owners for run in file.records(place)) if lenders else ():
            mine[tile.rows(run)] = True
        tables, ranges = [tile.points], {place: cell_ranges(tile.cells)}
        for dx, dy in _AROUND:
            if (other := merged(place, dx, dy)) is not None:
                ranges[place[0] + dx, place[1] + dy] = cell_ranges(other.cells + sum(map(len, tables)))
                tables.append(other.points)
        yield Place(place, tile, Window.of(np.concatenate(tables), place, ranges.get), owners, mine)
