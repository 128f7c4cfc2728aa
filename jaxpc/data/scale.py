"""The grid size that suits a set of labelled files."""

from collections.abc import Sequence

from jaxpc.config import Benchmark
from jaxpc.data.summary import Summary


def choose_grid(summaries: Sequence[Summary], benchmark: Benchmark) -> float:
    return 0.1
