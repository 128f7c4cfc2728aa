"""What every part is given. scripts/benchmark.py --help describes the flags."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import SPREAD, Inputs


class Settings(NamedTuple):
    inputs: Inputs
    work: Path  # for outputs, and removed at the end
    points: int = 40_000_000
    repeats: int = 3
    peers: Path | None = None
    peer_python: str = sys.executable
    primitives: Sequence[str] = ()
    sizes: Sequence[int] = (1024, 12_288, 100_000, 1_000_000)
    networks: Sequence[str] = ("corridor_net", "ga_attention")
    dtypes: Sequence[str] = ("float32", "bfloat16")
    inference_only: bool = False
    block_points: int | None = None

    @property
    def plain_points(self) -> int:
        """As many as the dense survey was spread from."""
        return self.points // SPREAD
