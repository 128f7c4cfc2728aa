"""Batches of training blocks. Each is a pure function of the seed and the step."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxpc.block import Block, ObjectLabels
from jaxpc.config import Augmentation, Blocks, Inputs
from jaxpc.data.augmentation import augment
from jaxpc.data.blocks import make_block
from jaxpc.data.centres import AtRandom
from jaxpc.data.cutting import cut_for
from jaxpc.data.store import Store
from jaxpc.data.tiles import FEATURES

Batch = tuple[Block, np.ndarray | ObjectLabels]


@dataclass
class Sampler:
    store: Store
    inputs: Inputs
    blocks: Blocks
    slots: Sequence[int]  # the part of each batch to make
    seed: int
    centres: AtRandom | None = None  # by default, every labelled point is as likely
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        self._centres = self.centres or AtRandom(self.store)

    def __call__(self, step: int) -> Batch:
        clouds = [self._cloud(step, slot) for slot in self.slots]
        return make_block(clouds, len(clouds), self.inputs, self.blocks)

    def _cloud(self, step: int, slot: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, step, slot])
        window, centre, replica = self._centres(step, slot, rng)
        kept = 1 - rng.uniform() * self.augmentation.thin
        points = cut_for(self.blocks, self.inputs.grid).draw(window, centre, kept, rng)
        augment(points, self.inputs.features, self.augmentation, rng)
        if replica:
            noise = rng.normal(0, self.augmentation.replica_noise, points.shape)
            points[:, :3] += noise[:, :3] / self.inputs.units_per_step
            points[:, FEATURES:] += noise[:, FEATURES:]
        return points
