"""A recipe bound to its data and devices: it can take steps and be validated."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxpc import metrics, models, runtime
from jaxpc.block import ObjectLabels
from jaxpc.config import Config
from jaxpc.data.loader import batches
from jaxpc.inference.predictor import Predictor, default_batch
from jaxpc.training.dataset import Dataset
from jaxpc.training.losses import class_loss, class_weights
from jaxpc.training.schedule import Phase
from jaxpc.training.step import Moment, State, Stepper

VALIDATION_SHARE = 0.25  # at most, of the batches trained on since the last validation

_class_loss = jax.jit(class_loss, static_argnames="terms")


class Trainer:
    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.recipe, self.dataset = config, config.recipe, dataset
        recipe = config.recipe
        self.names = [each.name for each in config.benchmark.classes]
        self.network = models.build(recipe.network, len(self.names), recipe.settings)
        self.weights = class_weights(
            dataset.class_counts, recipe.class_weight_power, recipe.class_weight_offset
        )
        self.stepper = Stepper(self.network, recipe, self.weights, runtime.batch_mesh(recipe.batch))
        self.threads = 1 if runtime.on_cpu() else min(runtime.cores(), 8)

    def updates(self, state: State, phase: Phase, total: int) -> Iterator[tuple[State, Any]]:
        """The state and figures after each of a phase's steps, in a run of `total` steps."""
        recipe = dataclasses.replace(self.recipe, blocks=phase.blocks)
        sampler = self.dataset.sampler(recipe, range(recipe.batch), self.config.seed)
        update, before = self.stepper.update(phase.loss), None
        with batches(sampler, phase.steps, self.threads) as stream:
            for step, batch in zip(phase.steps, stream, strict=True):
                state, figures = update(state, Moment.of(step, total, self.config.seed), *batch)
                jax.block_until_ready(before)  # keeps one step queued, and no more
                before = figures
                yield state, figures

    def validate(self, variables: Any, interval: int) -> dict[str, float]:
        """Score the same blocks each time, cut and judged as in the last stage, so that figures compare."""
        recipe = self.recipe
        sampler, steps = self.dataset.validation(recipe)
        predictor = Predictor(self.network, variables, default_batch(recipe.blocks.points))
        losses, confusion = [], np.zeros((len(self.names),) * 2, np.int64)
        with batches(
            sampler, range(min(steps, math.ceil(VALIDATION_SHARE * interval))), self.threads
        ) as stream:
            for block, labels in stream:
                truth = labels.classes if isinstance(labels, ObjectLabels) else labels
                probabilities = predictor.probabilities(block)
                losses.append(_class_loss(np.log(probabilities + 1e-30), truth, recipe.loss, self.weights))
                confusion += metrics.confusion_matrix(truth, probabilities.argmax(-1), len(confusion))
        scores = metrics.scores(confusion, self.names)
        return {"val_loss": float(np.mean(losses)), "val_miou": scores["miou"], "val_oa": scores["oa"]}
