"""The training loop: update, validate, keep the best, stop early, resume."""

import dataclasses
import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpc import metrics, models, runtime
from jaxpc.checkpoints import Checkpoints
from jaxpc.config import Config
from jaxpc.console import progress, say
from jaxpc.data.loader import Sampler, batches
from jaxpc.errors import UserError
from jaxpc.training.dataset import Dataset
from jaxpc.training.logs import Log
from jaxpc.training.losses import class_weights
from jaxpc.training.schedule import Phase, phases
from jaxpc.training.step import State, Stepper

LOG_EVERY = 20  # steps
VALIDATION_POINTS = 2**22  # at most, drawn once from the validation files


@dataclasses.dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_score: float | None = None  # higher is better
    stale: int = 0  # validations in the last stage since the best

    def consider(self, score: float, last_stage: bool) -> bool:
        better = self.best_score is None or score > self.best_score
        if better:
            self.best_step, self.best_score = self.step, score
        self.stale = 0 if better or not last_stage else self.stale + 1
        return better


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
            return math.ceil(store.occupied_squares(blocks.size / store.step) / self.recipe.batch)
        return math.ceil(store.tile_counts.sum() / (blocks.points * self.recipe.batch))

    @property
    def validation_steps(self) -> int:
        points = min(1.5 * self.dataset.val.tile_counts.sum(), VALIDATION_POINTS)
        return math.ceil(points / (self.recipe.blocks.points * self.recipe.batch))

    def updates(self, state: State, phase: Phase, start: int, total: int) -> Iterator[tuple[State, Any]]:
        """The state and figures after each of a phase's steps from `start`. Each state replaces the last."""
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
        steps, before = range(max(start, phase.steps.start), phase.steps.stop), None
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

    def fit(self, variables: Any, run: Path, steps: int, validate_every: int) -> Progress:
        """Train from `variables`, or from the run's newest checkpoint."""
        with closing(Checkpoints(run)) as checkpoints:
            state, best, done = self.stepper.initial_state(variables), None, Progress()
            if saved := checkpoints.restore(state):
                state, best, done = saved[0], saved[1], Progress(**saved[2])
                say(f"resuming after step {done.step:,}")
            with closing(Log(run, done.step)) as log:
                for state, last_stage in self._intervals(state, done, steps, validate_every, log):  # noqa: B020
                    figures = self.validate(state.variables)
                    _require_finite(figures["val_loss"], done.step, run)
                    score = figures["val_miou"] if self.recipe.select == "miou" else -figures["val_loss"]
                    if done.consider(score, last_stage):
                        best = jax.tree.map(np.array, state.variables)
                    log.write(done.step, figures)
                    checkpoints.save(done.step, jax.tree.map(np.array, state), best, dataclasses.asdict(done))
                    say(
                        f"step {done.step:,}: validation loss {figures['val_loss']:.3f}, "
                        f"mIoU {100 * figures['val_miou']:.1f} on thinned blocks"
                    )
        return done

    def _intervals(
        self, state: State, done: Progress, steps: int, validate_every: int, log: Log
    ) -> Iterator[tuple[State, bool]]:
        """Train and log, pausing with the state, and whether the last stage has begun, when a validation is due."""
        state, recent, since = self.stepper.to_devices(state), [], time.perf_counter()
        with progress("training", steps, "steps", initial=done.step) as bar:
            for phase in phases(self.recipe, steps):
                if done.step >= phase.steps.stop or self._out_of_patience(done):
                    continue
                for state, figures in self.updates(state, phase, done.step, steps):  # noqa: B020
                    done.step += 1
                    bar.update()
                    recent.append(figures)
                    due = done.step % validate_every == 0 or done.step == steps
                    if due or done.step % LOG_EVERY == 0:
                        loss = float(np.mean(jax.device_get([each["loss"] for each in recent])))
                        _require_finite(loss, done.step, log.run)
                        rate = (
                            len(recent)
                            * self.recipe.batch
                            * phase.blocks.points
                            / (time.perf_counter() - since)
                        )
                        row = {"loss": loss, "learning_rate": float(figures["learning_rate"])}
                        log.write(done.step, {**row, "points_per_second": round(rate)})
                        bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                        if due:
                            yield state, phase.steps.stop == steps
                        if self._out_of_patience(done):
                            say(f"stopping early: {done.stale} validations without an improvement")
                            return
                        recent, since = [], time.perf_counter()

    def _out_of_patience(self, done: Progress) -> bool:
        return self.recipe.patience is not None and done.stale >= self.recipe.patience


def _require_finite(loss: float, step: int, run: Path) -> None:
    if not math.isfinite(loss):
        raise UserError(
            f"the loss is not finite by step {step:,}, so training stopped; any earlier checkpoint in {run} is "
            "intact. Start a new run with a lower --set recipe.optimiser.learning_rate=..."
        )
