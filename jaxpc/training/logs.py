"""A run's figures, as JSON lines and for TensorBoard."""

import json
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from jaxpc.atomic import atomic
from jaxpc.training.folder import METRICS, TENSORBOARD


class Log:
    def __init__(self, run: Path, step: int) -> None:
        """Continue from `step`: rows after it belong to work that was lost and is about to be redone."""
        self._path = run / METRICS
        kept = [row for row in read_history(run) if row["step"] <= step]
        with atomic(self._path) as partial:
            partial.write_text("".join(json.dumps(row) + "\n" for row in kept))
        self._board = SummaryWriter(str((run / TENSORBOARD).resolve()), purge_step=step + 1)

    def write(self, step: int, figures: dict[str, float]) -> None:
        with self._path.open("a") as lines:
            lines.write(json.dumps({"step": step, **figures}) + "\n")
        for name, value in figures.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._board.close()


def read_history(run: Path) -> list[dict[str, Any]]:
    """The rows of a run's log, without a last one that a crash cut short."""
    path = run / METRICS
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
