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

Batch = tuple[Block, np.ndarray | ObjectLabels]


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
    def _chances(self) -> np.ndarray:
        """Of each class, to be at the centre of a block."""
        counts = self.store.tile_counts.sum(0)
        weights = np.where(counts > 0, counts ** (1.0 - self.balance), 0)
        return weights / weights.sum()

    def _cloud(self, rng: np.random.Generator) -> np.ndarray:
        label = int(rng.choice(len(self._chances), p=self._chances))
        kept = 1 - rng.uniform() * self.augmentation.thin
        cut = cut_for(self.blocks, self.inputs.grid)
        points = cut.draw(*self.store.draw_point(label, rng), kept, rng)
        level_floor(points)
        augment(points, self.inputs.features, self.augmentation, rng)
        return points
