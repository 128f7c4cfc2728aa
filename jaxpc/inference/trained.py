"""A network with its weights and its card."""

import functools
import hashlib
from typing import Any, Self

import jax
import numpy as np

from jaxpc import models
from jaxpc.data.blocks import make_block
from jaxpc.inference.predictor import Predictor, default_batch
from jaxpc.model_card import ModelCard


class Trained:
    def __init__(self, card: ModelCard, variables: Any) -> None:
        self.card, self.variables = card, variables
        self.network = models.build(card.network, len(card.names), card.settings)

    @property
    def classes(self) -> dict[int, str]:
        """The name of each code that `predict` can return."""
        return self.card.legend

    def on_grid(self, grid: float) -> Self:
        return type(self)(self.card.on_grid(grid), self.variables)

    def codes(self, labels: np.ndarray, unlabelled: int) -> np.ndarray:
        return np.array([*self.classes, unlabelled], np.int32).take(labels)

    @functools.cached_property
    def digest(self) -> str:
        """Equal for a run and its export, and different for any other model."""
        card = self.card
        parts = card.network, card.settings, card.legend, card.inputs, card.blocks, card.feature_ranges
        digest = hashlib.sha256(repr(parts).encode())
        for leaf in jax.tree.leaves(self.variables):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.network, self.variables, default_batch(self.card.blocks.points))

    def warm_up(self) -> None:
        """Compile the network now, or load it from the compilation cache."""
        self.predictor(make_block([], self.predictor.batch, self.card.inputs, self.card.blocks)[0])
