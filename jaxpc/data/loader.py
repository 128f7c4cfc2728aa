"""Batches of training blocks. Each is a pure function of the seed and the step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import grain
import numpy as np

from jaxpc.block import Block
from jaxpc.config import Augmentation, Blocks, Inputs
from jaxpc.data.augmentation import augment
from jaxpc.data.blocks import level_floor, make_block
from jaxpc.data.cutting import cut_for
from jaxpc.data.store import Store

Batch = tuple[Block, np.ndarray]  # with class indices [B, N]


@dataclass(frozen=True)
class Sampler:
    store: Store
    inputs: Inputs
    blocks: Blocks
    batch: int
    seed: int
    balance: float = 0.0
    augmentation: Augmentation = Augmentation()

    def __call__(self, step: int) -> Batch:
        counts = self.store.tile_counts.sum(0)
        chances = np.where(counts > 0, counts ** (1.0 - self.balance), 0)
        rng = np.random.default_rng([self.seed, step])
        labels = rng.choice(len(counts), self.batch, p=chances / chances.sum())
        return make_block([self._draw(label, rng) for label in labels], self.batch, self.inputs, self.blocks)

    def _draw(self, label: int, rng: np.random.Generator) -> np.ndarray:
        kept = 1 - rng.uniform() * self.augmentation.thin
        cut = cut_for(self.blocks, self.inputs.grid)
        found = cut.draw(*self.store.draw_point(label, rng), round(cut.points / kept), rng).points
        points = found.take(rng.permutation(len(found))[: min(cut.points, round(len(found) * kept))], 0)
        level_floor(points)
        augment(points, self.inputs.features, self.augmentation, rng)
        return points


@contextmanager
def batches(sampler: Sampler, steps: range, threads: int) -> Iterator[Iterator[Batch]]:
    """The batches of `steps`, made ahead on threads."""
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    iterator = iter(grain.MapDataset.range(steps.start, steps.stop).map(sampler).to_iter_dataset(options))
    try:
        yield iterator
    finally:
        iterator.close()
