"""The training loop: update, log, validate, keep the best, stop early, resume."""

import dataclasses
import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpc.checkpoints import Checkpoints
from jaxpc.console import progress, say
from jaxpc.errors import UserError
from jaxpc.inference.predictor import OverflowWarner
from jaxpc.training.logs import Log
from jaxpc.training.schedule import phases
from jaxpc.training.step import State
from jaxpc.training.trainer import Trainer

LOG_EVERY = 20  # steps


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


def fit(trainer: Trainer, variables: Any, run: Path, steps: int, validate_every: int) -> Progress:
    """Train from `variables`, or from the run's newest checkpoint."""
    recipe = trainer.recipe
    patience, last_stage = recipe.patience or math.inf, phases(recipe, steps)[-1].steps
    with closing(Checkpoints(run)) as checkpoints:
        first, best, done = trainer.stepper.initial_state(variables), None, Progress()
        if saved := checkpoints.restore(first):
            first, best, done = saved[0], saved[1], Progress(**saved[2])
            say(f"resuming after step {done.step:,}")
        if done.stale >= patience:
            return done
        with closing(Log(run, done.step)) as log:
            for step, state in _train(trainer, first, range(done.step, steps), validate_every, log):
                done.step = step
                figures = trainer.validate(state.variables, validate_every)
                _require_finite(figures["val_loss"], done.step, run)
                kept = jax.tree.map(np.array, state)  # a copy, as the next step reuses the buffers
                score = _merit(recipe.select, figures, done.step)
                if done.consider(score, done.step - 1 in last_stage):
                    best = kept.variables
                log.write(done.step, figures)
                checkpoints.save(done.step, kept, best, dataclasses.asdict(done))
                loss, miou = figures["val_loss"], 100 * figures["val_miou"]
                say(f"step {done.step:,}: validation loss {loss:.3f}, mIoU {miou:.1f} on a sample of blocks")
                if done.stale >= patience:
                    say(f"stopping early: {done.stale} validations without an improvement")
                    break
    return done


def _train(
    trainer: Trainer, first: State, steps: range, pause_every: int, log: Log
) -> Iterator[tuple[int, State]]:
    """Take the steps and log them, yielding the number done and the state at each pause and at the end."""
    recipe, state = trainer.recipe, trainer.stepper.to_devices(first)
    losses, since, overflow = [], time.perf_counter(), OverflowWarner()
    with progress("training", steps.stop, "steps", initial=steps.start) as bar:
        for phase in phases(recipe, steps.stop):
            start = max(steps.start, phase.steps.start)
            updates = trainer.updates(state, phase._replace(steps=range(start, phase.steps.stop)), steps.stop)
            for done, (state, figures) in enumerate(updates, start + 1):
                bar.update()
                losses.append(figures["loss"])
                pause = done % pause_every == 0 or done == steps.stop
                if pause or done % LOG_EVERY == 0:
                    loss, rate = float(np.mean(jax.device_get(losses))), float(figures["learning_rate"])
                    _require_finite(loss, done, log.run)
                    speed = len(losses) * recipe.batch * phase.blocks.points / (time.perf_counter() - since)
                    row = {"loss": loss, "learning_rate": rate, "points_per_second": round(speed)}
                    log.write(done, row | ({"overflow": lost} if (lost := int(figures["overflow"])) else {}))
                    overflow(lost)
                    bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                    if pause:
                        yield done, state
                    losses, since = [], time.perf_counter()


def _merit(select: str, figures: dict[str, float], step: int) -> float:
    return (
        step if select == "last" else -figures["val_loss"] if select == "loss" else figures[f"val_{select}"]
    )


def _require_finite(loss: float, step: int, run: Path) -> None:
    if not math.isfinite(loss):
        raise UserError(
            f"the loss is not finite by step {step:,}, so training stopped; any earlier checkpoint in {run} "
            "is intact. Start a new run with a lower --set recipe.optimiser.learning_rate=..."
        )
