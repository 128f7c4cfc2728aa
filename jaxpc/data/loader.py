"""Batches of training blocks. Each is a pure function of the seed and the step."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxpc.block import Block, ObjectLabels
from jaxpc.config import Augmentation, Blocks, Inputs
from jaxpc.data.augmentation import augment
from jaxpc.data.blocks import level_floor, make_block
from jaxpc.data.cutting import cut_for
from jaxpc.data.store import Store
from jaxpc.data.tiles import LABEL

Batch = tuple[Block, np.ndarray | ObjectLabels]
RARE = 0.05  # of the labelled points: classes below this share are pasted


@dataclass(frozen=True)
class Sampler:
    store: Store
    inputs: Inputs
    blocks: Blocks
    slots: Sequence[int]  # the part of each batch to make
    seed: int
    balance: float = 0.0
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __call__(self, step: int) -> Batch:
        clouds = [self._cloud(np.random.default_rng([self.seed, step, slot])) for slot in self.slots]
        return make_block(clouds, len(clouds), self.inputs, self.blocks)

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return self.store.tile_counts.sum(0) / self.store.tile_counts.sum()

    def _cloud(self, rng: np.random.Generator) -> np.ndarray:
        shares = self._shares
        points = self._draw(_choose(np.where(shares > 0, shares ** (1.0 - self.balance), 0), rng), rng)
        rare = (shares > 0) & (shares < RARE)
        if rare.any() and rng.uniform() < self.augmentation.paste:
            other = self._draw(_choose(rare * shares**0.5, rng), rng)
            both = np.concatenate([points, other[np.append(rare, False)[other[:, LABEL].astype(int)]]])
            points = both.take(rng.permutation(len(both))[: self.blocks.points], 0)
        return points

    def _draw(self, label: int, rng: np.random.Generator) -> np.ndarray:
        kept = 1 - rng.uniform() * self.augmentation.thin
        cut = cut_for(self.blocks, self.inputs.grid)
        points = cut.draw(*self.store.draw_point(label, rng), kept, rng)
        level_floor(points)
        augment(points, self.inputs.features, self.augmentation, rng)
        return points


def _choose(weights: np.ndarray, rng: np.random.Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))
