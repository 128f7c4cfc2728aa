"""Run the predict command, and check what it wrote."""

from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.results import Row
from benchmarks.settings import Settings
from benchmarks.timing import Cost, run_python
from jaxpc import io
from jaxpc.data.files import files_in


def predict(settings: Settings, source: Path, repeats: int = 1) -> Cost:
    words = settings.inputs.model, source, "--output", _output(settings, source), "--overwrite"
    return run_python("-m", "jaxpc.predict", *words, repeats=repeats)


def fill_caches(settings: Settings) -> None:
    """Let Python, Numba and XLA compile what they keep between runs."""
    if not _output(settings, source := settings.inputs.survey(10_000)).exists():
        predict(settings, source)


def checked(settings: Settings, source: Path) -> Row:
    """Correct means that no point moved, and that the labels beat always naming the commonest class."""
    output = _output(settings, source)
    pairs = (
        [(each, output / each.name) for each in files_in(source)] if source.is_dir() else [(source, output)]
    )
    in_place, tally = True, Tally()
    for pair in pairs:
        chunks = (io.open_points(path).chunks(["classification"]) for path in pair)
        for before, after in zip(*chunks, strict=True):
            in_place &= np.array_equal(before.xyz, after.xyz)
            tally.add(before.fields["classification"], after.fields["classification"])
    return {
        "points": tally.points,
        "accuracy %": tally.accuracy,
        "correct": in_place and tally.beats_guessing,
    }


class Tally:
    """Labels against the truth, in which 0 is no class."""

    def __init__(self) -> None:
        self.points, self._right, self._classes = 0, 0, Counter[int]()

    def add(self, truth: np.ndarray, labels: np.ndarray) -> "Tally":
        self.points += len(truth)
        self._right += int(np.count_nonzero((truth == labels) & (truth != 0)))
        self._classes.update(dict(enumerate(np.bincount(truth)[1:].tolist())))
        return self

    @property
    def accuracy(self) -> float:
        return 100 * self._right / max(self._classes.total(), 1)

    @property
    def beats_guessing(self) -> bool:
        return self._right > max(self._classes.values(), default=0)


def _output(settings: Settings, source: Path) -> Path:
    return settings.work / f"labelled-{source.name}"
