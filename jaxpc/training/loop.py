"""The training loop: update, log, validate, save, stop early, resume."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpc import process
from jaxpc.console import progress, say
from jaxpc.data.feeding import WorkerDied
from jaxpc.errors import UserError
from jaxpc.inference.predictor import OverflowWarner
from jaxpc.training.ledger import Ledger, Progress
from jaxpc.training.schedule import phases
from jaxpc.training.step import State
from jaxpc.training.trainer import Stopping, Trainer

LOG_EVERY, LEAST_ROWS = 20, 10  # steps, or fewer in a run so short that it would log fewer rows


def fit(trainer: Trainer, variables: Any, run: Path, steps: int, validate_every: int) -> Progress:
    """Train from `variables`, or from the run's newest checkpoint. An interrupt saves the step it came in."""
    recipe, patience = trainer.recipe, trainer.recipe.patience or math.inf
    patient_until = max(phases(recipe, steps)[-1].steps.start, steps * recipe.patience_from // recipe.epochs)
    with Ledger(run, trainer.stepper.initial_state(variables)) as ledger, process.deferring_interrupts():
        done, state = ledger.progress, ledger.start
        left = range(done.step, steps) if done.stale < patience else range(steps, steps)
        try:
            for state in _logged_steps(trainer, ledger, left, validate_every):
                if validating := done.step % validate_every == 0 or done.step == steps:
                    _validate(trainer, ledger, state, validate_every, done.step > patient_until)
                if validating or done.step % trainer.config.checkpoint_every == 0:
                    ledger.save(state)
                if done.stale >= patience:
                    say(f"stopping early: {done.stale} validations without an improvement")
                    break
        except (Stopping, WorkerDied):  # both come between steps
            ledger.save(state)
            say(f"saving step {done.step:,}; the same command resumes from there")
            raise
    return done


def _logged_steps(trainer: Trainer, ledger: Ledger, steps: range, pause_every: int) -> Iterator[State]:
    """Take the steps, counting them in the ledger, and yield the state after each."""
    recipe, state, warn = trainer.recipe, trainer.stepper.to_devices(ledger.start), OverflowWarner()
    recent, timed, since = [], 0, time.perf_counter()
    log_every = min(LOG_EVERY, math.ceil(steps.stop / LEAST_ROWS))
    with progress("training", steps.stop, "steps", initial=steps.start) as bar:
        for phase in phases(recipe, steps.stop):
            start = max(steps.start, phase.steps.start)
            updates = trainer.updates(state, phase._replace(steps=range(start, phase.steps.stop)), steps.stop)
            for done, (state, figures) in enumerate(updates, start + 1):
                ledger.progress.step = done
                bar.update()
                recent.append(figures)
                timed += recipe.batch * phase.blocks.points
                logging = done % log_every == 0 or done % pause_every == 0 or done == steps.stop
                if done == start + 1 and not logging:  # this step compiled, which is no part of the rate
                    jax.block_until_ready(figures)
                    timed, since = 0, time.perf_counter()
                if logging:
                    row = _row(jax.device_get(recent), timed, since)
                    _require_finite(row["loss"], done)
                    ledger.log(row)
                    warn(int(row.get("overflow", 0)))
                    bar.set_postfix_str(f"loss {row['loss']:.3f}", refresh=False)
                yield state
                if logging:
                    recent, timed, since = [], 0, time.perf_counter()


def _row(recent: list[dict[str, Any]], points: int, since: float) -> dict[str, float]:
    row = {
        "loss": float(np.mean([each["loss"] for each in recent])),
        "accuracy": float(np.mean([each["accuracy"] for each in recent])),
        "learning_rate": float(recent[-1]["learning_rate"]),
        "points_per_second": round(points / (time.perf_counter() - since)),
    }
    return row | ({"overflow": lost} if (lost := max(int(each["overflow"]) for each in recent)) else {})


def _validate(trainer: Trainer, ledger: Ledger, state: State, interval: int, counts: bool) -> None:
    """`counts` says whether a validation without an improvement uses up patience."""
    step, variables = ledger.progress.step, jax.tree.map(np.array, state.variables)
    if not trainer.config.benchmark.validate:
        ledger.consider(variables, step, counts)
        return
    figures = trainer.validate(variables, interval)
    loss, miou = figures["val_loss"], figures["val_miou"]
    _require_finite(loss, step)
    merits = {"loss": -loss, "miou": miou, "oa": figures["val_oa"], "last": step}
    ledger.consider(variables, merits[trainer.recipe.select], counts)
    ledger.log(figures)
    say(f"step {step:,}: validation loss {loss:.3f}, mIoU {100 * miou:.1f} on a sample of blocks")


def _require_finite(loss: float, step: int) -> None:
    if not math.isfinite(loss):
        raise UserError(
            f"the loss is not finite by step {step:,}, so training stopped; any earlier checkpoint is "
            "intact. Start a new run with a lower --set recipe.optimiser.learning_rate=..."
        )
