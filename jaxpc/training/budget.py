"""How many steps fit into `--minutes`, from a short trial whose results are thrown away."""

import time
from typing import Any

import jax

from jaxpc import cluster
from jaxpc.training.schedule import phases
from jaxpc.training.trainer import VALIDATION_SHARE, Trainer

TRIAL_SHARE, TRIAL_SECONDS = 0.02, 10.0  # of the budget, and at most
SAFETY = 0.95  # the share of the remaining time that is planned
LEAST_SHARE = 0.25  # of the budget, which training gets however long the rest takes
CLOSING_SECONDS = 10.0  # to compile the predictor and write the report


def steps_within(seconds: float, started: float, trainer: Trainer, variables: Any) -> int:
    """`started` is the `time.perf_counter()` from which the budget counts."""
    recipe = trainer.recipe
    state = trainer.stepper.to_devices(trainer.stepper.initial_state(variables))
    stages = phases(recipe, recipe.epochs)
    trial = min(TRIAL_SHARE * seconds, TRIAL_SECONDS)
    step_seconds = 0.0
    for phase in stages:
        share, times = len(phase.steps) / recipe.epochs, []
        for state, figures in trainer.updates(state, phase._replace(steps=range(10**6)), 10**9):  # noqa: B007, B020
            times.append(time.perf_counter())
            # The first steps compile.
            if cluster.from_leader(len(times) > 3 and times[-1] - times[2] > trial * share):
                break
        jax.block_until_ready(figures)
        half = (len(times) + 1) // 2  # the earlier steps are slower, while memory and caches warm up
        step_seconds += share * (times[-1] - times[half]) / (len(times) - 1 - half)
    # A forward pass takes under a third of a step.
    closing = trainer.dataset.closing_batches(recipe) / 3
    left = seconds - (time.perf_counter() - started) - CLOSING_SECONDS
    steps = (SAFETY * left / step_seconds - closing) / (1 + VALIDATION_SHARE / 3)
    return cluster.from_leader(int(max(steps, LEAST_SHARE * seconds / step_seconds, 1)))
