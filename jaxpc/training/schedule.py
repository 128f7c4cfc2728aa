"""A recipe's curriculum, fitted into a number of steps."""

import dataclasses
import math
from typing import NamedTuple

from jaxpc.config import Blocks, Loss, Recipe

BUDGET_VALIDATIONS = 5  # in a run of --steps or --minutes, unless it is long
LONG_INTERVAL = 2_000  # steps


class Phase(NamedTuple):
    steps: range
    blocks: Blocks
    loss: Loss


def phases(recipe: Recipe, steps: int) -> list[Phase]:
    """The stages that get any steps. Each keeps its share of the run, and the last is never empty."""
    found, start = [], 0
    for stage in recipe.curriculum:
        stop = steps * stage.until_epoch // recipe.epochs
        blocks = dataclasses.replace(recipe.blocks, size=stage.size, points=stage.points)
        found.append(Phase(range(start, stop), blocks, stage.loss))
        start = stop
    return [
        phase for phase in [*found, Phase(range(start, steps), recipe.blocks, recipe.loss)] if phase.steps
    ]


def budget_interval(steps: int, epoch_steps: int) -> int:
    """Steps between validations when a budget, not the recipe's epochs, sets the length of the run."""
    return min(max(math.ceil(steps / BUDGET_VALIDATIONS), 20), max(epoch_steps, LONG_INTERVAL))
