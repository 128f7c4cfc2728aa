"""What a run remembers between steps: its progress, best weights, log and checkpoints."""

import dataclasses
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxpc import cluster
from jaxpc.checkpoints import Checkpoint, Checkpoints
from jaxpc.console import say
from jaxpc.training.logs import Log
from jaxpc.training.step import State


@dataclasses.dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_score: float | None = None  # higher is better
    stale: int = 0  # validations since the best that count against the patience


class Ledger(ExitStack):
    """Every process of a job keeps the same progress; the leader alone reads and writes the run."""

    def __init__(self, run: Path, first: State) -> None:
        """`start` is the state of the newest sound checkpoint, or else `first`."""
        super().__init__()
        self._checkpoints = self.enter_context(closing(Checkpoints(run))) if cluster.leading() else None
        saved = self._checkpoints.restore(first) if self._checkpoints else None
        self.start, self._best, progress = saved or Checkpoint(first, None, {})
        self.progress = Progress(**cluster.from_leader(progress))
        self._saved_step = self.progress.step
        if self.progress.step:
            say(f"resuming after step {self.progress.step:,}")
            if cluster.size() > 1:
                self.start = multihost_utils.broadcast_one_to_all(self.start)
        self._log = self.enter_context(closing(Log(run, self.progress.step))) if cluster.leading() else None

    def log(self, figures: dict[str, float]) -> None:
        if self._log and self._checkpoints:
            self._checkpoints.raise_failure()
            self._log.write(self.progress.step, figures)

    def consider(self, variables: Any, score: float, counts: bool) -> None:
        """Keep NumPy `variables` if they beat the best."""
        done = self.progress
        better = done.best_score is None or score > done.best_score
        if better:
            self._best, done.best_step, done.best_score = variables, done.step, score
        done.stale = 0 if better or not counts else done.stale + 1

    def save(self, state: State) -> None:
        """Save the state after the present step, unless that is done or training has broken down."""
        done = self.progress
        if not self._checkpoints or done.step == self._saved_step:
            return
        state = jax.tree.map(np.array, state)  # a copy, as the next step reuses the buffers
        if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            if done.best_score is None:
                self._best, done.best_step = state.variables, done.step
            self._checkpoints.save(done.step, Checkpoint(state, self._best, dataclasses.asdict(done)))
            self._saved_step = done.step
