"""What a scanner drives through: an endless corridor, built a section at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jaxpc.simulation.hollows import Hollow
from jaxpc.simulation.route import Route

PLAN, SCAN, SECTION, POLE, EXTRAS = range(5)  # independent random streams


def random_stream(seed: int, stream: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index % 2**32)))


class Asset(NamedTuple):
    kind: str  # poles, spans or potholes
    facts: dict[str, Any]
    shape: np.ndarray  # [n, 3]: a pole's foot and top, a wire's vertices, or a pothole's rim


class Section(NamedTuple):
    solids: np.ndarray
    assets: Sequence[Asset] = ()
    hollows: Sequence[Hollow] = ()


class Scene(ABC):
    """A section depends on the seed and its index alone, so any length streams."""

    section_length: float

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.plan = self.random(PLAN)
        self.route = Route.random(self.plan)
        self.section = lru_cache(4)(self.build)

    def random(self, stream: int, index: int = 0) -> np.random.Generator:
        return random_stream(self.seed, stream, index)

    @abstractmethod
    def build(self, index: int) -> Section: ...
