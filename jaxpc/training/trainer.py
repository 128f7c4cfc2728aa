"""A recipe bound to its data and devices: it can take steps and be validated."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxpc import metrics, models, runtime
from jaxpc.config import Config
from jaxpc.data.loader import Sampler, batches
from jaxpc.training.dataset import Dataset
from jaxpc.training.losses import class_weights
from jaxpc.training.schedule import Phase
from jaxpc.training.step import State, Stepper

VALIDATION_POINTS = 2**22  # at most, in the blocks drawn from the validation files


class Trainer:
    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.recipe, self.dataset = config, config.recipe, dataset
        self.names = [each.name for each in config.benchmark.classes]
        self.network = models.build(self.recipe.network, len(self.names), self.recipe.settings)
        self.weights = class_weights(dataset.train.tile_counts.sum(0), self.recipe.class_weight_power)
        mesh = runtime.batch_mesh(self.recipe.batch)
        self.stepper = Stepper(self.network, self.recipe.optimiser, self.weights, mesh)
        self.threads = 1 if runtime.on_cpu() else min(runtime.cores(), 8)

    @property
    def epoch_steps(self) -> int:
        """An epoch has a block for each occupied square, or for each block's worth of points."""
        store, blocks = self.dataset.train, self.recipe.blocks
        if blocks.shape == "square":
            return math.ceil(store.occupied_squares(blocks.side(store.step)) / self.recipe.batch)
        return math.ceil(store.tile_counts.sum() / (blocks.points * self.recipe.batch))

    @property
    def validation_steps(self) -> int:
        points = min(1.5 * self.dataset.val.tile_counts.sum(), VALIDATION_POINTS)
        return math.ceil(points / (self.recipe.blocks.points * self.recipe.batch))

    def updates(self, state: State, phase: Phase, total: int) -> Iterator[tuple[State, Any]]:
        """The state and figures after each of a phase's steps, in a run of `total` steps."""
        recipe, update = self.recipe, self.stepper.update(phase.loss)
        sampler = Sampler(
            self.dataset.train,
            recipe.inputs,
            phase.blocks,
            recipe.batch,
            self.config.seed,
            recipe.balance,
            recipe.augmentation,
        )
        steps, before = phase.steps, None
        with batches(sampler, steps, self.threads) as stream:
            for step, batch in zip(steps, stream, strict=True):
                state, figures = update(state, np.float32((step + 0.5) / total), *batch)
                jax.block_until_ready(before)  # keeps one step queued, and no more
                before = figures
                yield state, figures

    def validate(self, variables: Any) -> dict[str, float]:
        """Score the same blocks each time, cut and judged as in the last stage, so that figures compare."""
        recipe, store = self.recipe, self.dataset.val
        steps, score = range(self.validation_steps), self.stepper.score(recipe.loss)
        with batches(
            Sampler(store, recipe.inputs, recipe.blocks, recipe.batch, 0), steps, self.threads
        ) as stream:
            losses, confusions = zip(
                *(jax.device_get(score(variables, *batch)) for batch in stream), strict=True
            )
        scores = metrics.scores(np.sum(confusions, 0, dtype=np.int64), self.names)
        return {"val_loss": float(np.mean(losses)), "val_miou": scores["miou"], "val_oa": scores["oa"]}
