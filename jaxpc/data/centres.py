"""Where training blocks are cut. Each way gives the centre of a block from its place in the run alone."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpc.block import UNLABELLED
from jaxpc.config import Recipe
from jaxpc.data.store import Store, draw_index
from jaxpc.data.tiles import LABEL, Window
from jaxpc.errors import UserError

ROUND_COVER = 4  # blocks' worth of points that a round of potentials draws, for each point
PROBES = 64  # potentials are kept on a sample of the points, of which a block holds this many


class Centre(NamedTuple):
    window: Window
    point: np.ndarray  # [3], in grid steps from the corner of the window's middle tile
    replica: bool = False


class AtRandom:
    """Any labelled point, with the weight (its class's share) ** -balance."""

    def __init__(self, store: Store, balance: float = 0.0) -> None:
        self._store, self._counts = store, store.tile_counts.sum(0)
        self._weights = np.maximum(self._counts / self._counts.sum(), 1e-12) ** -balance

    def __call__(self, step: int, slot: int, rng: np.random.Generator) -> Centre:
        label = draw_index(self._counts * self._weights, rng)
        return Centre(*self._store.draw_point(label, rng))


class InEachFile(AtRandom):
    """RailCloud-HdF's: a pass has a random point of each file, and a replica from each with a rare class."""

    def __init__(self, store: Store, recipe: Recipe, rare: Sequence[int], seed: int) -> None:
        super().__init__(store, recipe.balance)
        self._batch, self._side, self._seed = recipe.batch, recipe.blocks.side(store.step), seed
        self._rare = np.isin(np.arange(len(self._counts)), rare)
        self._starts = np.flatnonzero(np.diff(store.tiles["place"][:, 0], prepend=-1, append=-1))
        self._file_counts = np.add.reduceat(store.tile_counts, self._starts[:-1])
        # Rows of whether it is a replica, and the file.
        self.draws = np.argwhere([self._file_counts.any(1), self._file_counts[:, self._rare].any(1)])

    def __call__(self, step: int, slot: int, rng: np.random.Generator) -> Centre:
        _, place = shuffled_place(step * self._batch + slot, len(self.draws), self._seed)
        replica, file = self.draws[place]
        counts, tiles = self._file_counts[file], slice(*self._starts[file : file + 2])
        label = draw_index((counts > 0) & self._rare if replica else counts * self._weights, rng)
        window, point = self._store.draw_point(label, rng, tiles)
        if not replica:
            return Centre(window, point)
        near = window.cube(point, self._side).points
        return Centre(window, near[near[:, LABEL] == label, :3].mean(0) + point * [1, 1, 0], replica=True)


class LeastPotential(AtRandom):
    """RandLA-Net's: the point that blocks have covered least so far.

    A round gives each tile blocks in proportion to its points, in random order, with new potentials.
    """

    def __init__(self, store: Store, recipe: Recipe, seed: int) -> None:
        super().__init__(store, recipe.balance)
        self._batch, self._blocks, self._seed = recipe.batch, recipe.blocks, seed
        points = np.concatenate([[0], np.cumsum(store.tile_counts.sum(1))])
        self._count = math.ceil(points[-1] * ROUND_COVER / recipe.blocks.points)  # blocks in a round
        self._bounds = points / points[-1] * self._count
        self._round, self._starts, self._lists = -1, points, dict[int, np.ndarray]()

    def __call__(self, step: int, slot: int, rng: np.random.Generator) -> Centre:
        round_, place = shuffled_place(step * self._batch + slot, self._count, self._seed)
        if round_ != self._round:  # shares are rounded at random, so that a tile of strays seldom has a block
            shift = np.random.default_rng([self._seed, round_, 0, 2]).uniform(0, 0.999)
            self._round, self._starts, self._lists = round_, (self._bounds + shift).astype(np.int64), {}
        tile = int(np.searchsorted(self._starts, place, side="right")) - 1
        if tile not in self._lists:
            self._lists[tile] = self._centres(tile, np.random.default_rng([self._seed, round_, tile, 1]))
        point = self._store.points[self._lists[tile][place - self._starts[tile]], :3]
        return Centre(self._store.window(tile), point.astype(np.float64))

    def _centres(self, tile: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of the store, in the order in which they are the least covered."""
        from scipy.spatial import KDTree  # slow to import

        blocks, rows = self._blocks, self._store.visible_rows(tile)
        rows = rows[self._store.points[rows, LABEL] != UNLABELLED]
        share = min(max(PROBES / blocks.points, PROBES / len(rows)), 1)
        rows = rng.choice(rows, math.ceil(len(rows) * share), replace=False)
        points = self._store.points[rows]
        tree = KDTree(points[:, : 3 if blocks.solid else 2])
        gains = 1 / self._weights[points[:, LABEL].astype(int)]
        potentials = rng.uniform(0, 1e-3, len(rows)) * gains
        count, radius = math.ceil(blocks.points * share), blocks.side(self._store.step) / 2
        chosen = np.empty(self._starts[tile + 1] - self._starts[tile], np.int64)
        for number in range(len(chosen)):
            chosen[number] = potentials.argmin()
            distances, near = tree.query(tree.data[chosen[number]], count + 1, distance_upper_bound=radius)
            distances, near = distances[near < len(rows)], near[near < len(rows)]
            potentials[near] += gains[near] * (1 - distances**2 / (distances[-1] ** 2 + 1)) ** 2
        return rows[chosen]


def centres_for(store: Store, recipe: Recipe, names: Sequence[str], seed: int) -> AtRandom:
    """`names` are the classes'."""
    if recipe.centres == "potentials":
        return LeastPotential(store, recipe, seed)
    if recipe.centres == "random":
        return AtRandom(store, recipe.balance)
    if unknown := sorted(set(recipe.replicate) - set(names)):
        raise UserError(f"recipe.replicate names {unknown[0]!r}, which is not among {', '.join(names)}")
    return InEachFile(store, recipe, [names.index(name) for name in recipe.replicate], seed)


def shuffled_place(number: int, count: int, seed: int) -> tuple[int, int]:
    """The pass and the item of draw `number`, where each pass takes `count` items in a new order."""
    passes, place = divmod(number, count)
    return passes, int(_order(seed, passes, count)[place])


@functools.lru_cache(2)
def _order(seed: int, passes: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, passes]).permutation(count)
