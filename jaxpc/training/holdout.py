"""Choose a part of the training files to validate on: apart in space, and with its share of every class."""

from collections.abc import Sequence

import numpy as np

from jaxpc.config import TILE, Region
from jaxpc.data.grid import CELL, CELLS
from jaxpc.data.store import Store

SHARE = 0.15
ENOUGH_FILES = 12  # to hold out whole files
ENOUGH_PATCHES = 30


def choose_holdout(store: Store, files: Sequence[str]) -> tuple[Region, ...]:
    """Whole files where there are many, and otherwise the largest squares of which there are enough."""
    if len(np.unique(store.tiles["place"][store.tile_counts.any(1), 0])) >= ENOUGH_FILES:
        regions, counts = _whole_files(store, files)
    else:
        cells = CELLS
        while len((patches := _patches(store, files, cells))[0]) < ENOUGH_PATCHES and cells > 1:
            cells //= 2
        regions, counts = patches
    return tuple(regions[index] for index in np.flatnonzero(_choose(counts)))


def _whole_files(store: Store, files: Sequence[str]) -> tuple[list[Region], np.ndarray]:
    regions, counts = [], []
    for file in np.unique(store.tiles["place"][:, 0]):
        tiles = store.tiles["place"][:, 0] == file
        corners = store.tiles["corner"][tiles]
        regions.append(Region(files[file], *corners.min(0), *corners.max(0) + TILE * store.step))
        counts.append(store.tile_counts[tiles].sum(0))
    return regions, np.array(counts)


def _patches(store: Store, files: Sequence[str], cells: int) -> tuple[list[Region], np.ndarray]:
    regions, counts = [], []
    across, side = CELLS // cells, cells * CELL * store.step
    for number, tile in enumerate(store.tiles):
        table = store.cell_counts(number).reshape(across, cells, across, cells, -1).sum((1, 3))
        for row, column in np.argwhere(table.any(-1)):
            corner = tile["corner"] + np.array([column, row]) * side
            regions.append(Region(files[tile["place"][0]], *corner, *corner + side))
            counts.append(table[row, column])
    return regions, np.array(counts)


def _choose(counts: np.ndarray) -> np.ndarray:
    """Flip one part in or out at a time while that brings the classes' held-out shares nearer to SHARE."""
    shares = (counts / np.maximum(counts.sum(0), 1))[:, counts.any(0)]
    held, excess = np.zeros(len(counts), bool), np.full(shares.shape[1], -SHARE)
    for part in np.tile(np.random.default_rng(0).permutation(len(counts)), 4):
        changed = excess + (-1 if held[part] else 1) * shares[part]
        if changed @ changed < excess @ excess:
            held[part], excess = not held[part], changed
    if not held.any():
        held[np.argmin(np.where(shares.any(1), shares.max(1), np.inf))] = True
    return held
