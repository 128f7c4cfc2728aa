"""Files as one survey: those that adjoin share a grid and lend each other their margins."""

import functools
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxpc.config import TILE
from jaxpc.data.grid import CELL, Grid, TileId
from jaxpc.data.summary import Summary
from jaxpc.data.thinning import ThinnedFile
from jaxpc.data.tiles import Tile, Window, cell_ranges

MAX_OVERLAP = 0.3  # of the smaller extent; files that share more are other scans of the same ground


class Place(NamedTuple):
    """One tile of one file, ready to be covered with blocks."""

    id: TileId
    tile: Tile  # with the points that other files have in it
    window: Window  # whose first rows are the tile's
    own: np.ndarray  # which of the tile's points the file has a share in


class Layout:
    """The grid of each file, the files it borrows from, and an order that keeps few of them open."""

    def __init__(self, summaries: Sequence[Summary], step: float) -> None:
        self.summaries = summaries
        self._low = np.array([each.low[:2] for each in summaries]).reshape(-1, 2)
        self._high = np.array([each.high[:2] for each in summaries]).reshape(-1, 2)
        self._crs = np.array([each.source.crs or "" for each in summaries])
        self.grids: dict[int, Grid] = {}
        self.lenders: dict[int, list[int]] = {}
        self.order: list[int] = []
        for start in range(len(summaries)):
            if start not in self.grids:
                self._add_group(self._group(start, CELL * step), step)

    def thinned(
        self, wanted: Container[int], thin: Callable[[int, Grid], ThinnedFile]
    ) -> Iterator[tuple[int, ThinnedFile, list[ThinnedFile]]]:
        """Each wanted file with its lenders. A file is thinned once, and dropped after its last use."""
        order = [file for file in self.order if file in wanted]
        last_use = {other: file for file in order for other in (file, *self.lenders[file])}
        held: dict[int, ThinnedFile] = {}
        for file in order:
            for other in {file, *self.lenders[file]} - set(held):
                held[other] = thin(other, self.grids[other])
            yield file, held[file], [held[other] for other in self.lenders[file]]
            held = {other: thinned for other, thinned in held.items() if last_use[other] != file}

    def _add_group(self, group: set[int], step: float) -> None:
        grid = Grid.around([self.summaries[file] for file in group], step)
        for file in group:
            self.grids[file] = grid
            self.lenders[file] = [other for other in self._near(file, 2 * TILE * step) if other in group]
        members = list(group)
        along = np.argmax(np.ptp(self._low[members], axis=0)) if len(group) > 1 else 0
        self.order += sorted(members, key=lambda file: (self._low[file, along], file))

    def _group(self, start: int, gap: float) -> set[int]:
        group, frontier = {start}, [start]
        while frontier:
            fresh = set(self._near(frontier.pop(), gap)) - group
            group |= fresh
            frontier += fresh
        return group

    def _near(self, file: int, gap: float) -> list[int]:
        """The other files within `gap` metres that lie beside this one rather than over it."""
        if not self.summaries[file].usable:
            return []
        shared = np.minimum(self._high, self._high[file]) - np.maximum(self._low, self._low[file])
        areas = (self._high - self._low).clip(0).prod(1)
        beside = shared.clip(0).prod(1) <= MAX_OVERLAP * np.minimum(areas, areas[file])
        return np.flatnonzero((shared > -gap).all(1) & beside & (self._crs == self._crs[file])).tolist()


def places(own: ThinnedFile, lenders: Sequence[ThinnedFile]) -> Iterator[Place]:
    """Every tile in which `own` has points."""

    @functools.lru_cache(12)
    def merged(place: TileId) -> Tile | None:
        return Tile.merge(run for file in (own, *lenders) for run in file.records(place))

    for place in own.tiles:
        tile = merged(place)
        assert tile is not None
        mine = np.full(len(tile.points), not lenders)
        for run in own.records(place) if lenders else ():
            mine[tile.rows(run)] = True
        yield Place(place, tile, _window(place, merged), mine)


def _window(centre: TileId, merged: Callable[[TileId], Tile | None]) -> Window:
    tables, ranges, rows = [], {}, 0
    for place in [(centre[0] + dx, centre[1] + dy) for dx in (0, -1, 1) for dy in (0, -1, 1)]:
        if (tile := merged(place)) is not None:
            tables.append(tile.points)
            ranges[place] = cell_ranges(tile.cells + rows)
            rows += len(tile.points)
    return Window.of(np.concatenate(tables), centre, ranges.get)
