"""What a layout is, and what it is asked to write."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm


class Job(NamedTuple):
    path: Path
    points: int
    seed: int
    bar: tqdm

    def shared(self, names: Sequence[str]) -> list["Job"]:
        """A job for each of these paths below this one, with its share of the points and its own seed."""
        seeds = np.random.SeedSequence(self.seed).generate_state(len(names), np.uint64).tolist()
        return [
            Job(self.path / name, (self.points + index) // len(names), seeds[index], self.bar)
            for index, name in enumerate(names)
        ]

    def counted(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for chunk in chunks:
            yield chunk
            self.bar.update(len(chunk))


class Layout(NamedTuple):
    scene: str
    write: Callable[[Job], None]  # into a folder that exists
    classes: dict[int, str]  # as the files have them
    default_points: int
    least_points: int
    most_points: int | None = None


class Labels:
    """A benchmark's label and name for each of our class codes."""

    def __init__(self, labels: dict[int, tuple[int, str]]) -> None:
        self.classes = dict(labels.values())
        self._table = np.zeros(256, np.uint16)
        self._table[list(labels)] = [label for label, _ in labels.values()]

    def of(self, points: np.ndarray) -> np.ndarray:
        return self._table[points["classification"]]
