"""Trained models from disk."""

import os
from pathlib import Path

from jaxpc import checkpoints, runtime
from jaxpc.errors import UserError
from jaxpc.inference.classifier import Classifier
from jaxpc.inference.model import Model


def load(path: str | os.PathLike[str]) -> Model | Classifier:
    """Load an exported model, or the best checkpoint of a run. One trained on objects is a `Classifier`."""
    runtime.start()
    card, variables = checkpoints.read_model(Path(path))
    model = (Classifier if card.benchmark.objects else Model)(card, variables)
    head = variables["params"]["head"]["bias"]
    if len(head) != len(card.names):
        raise UserError(f"{path}: the weights have {len(head)} classes, the description {len(card.names)}")
    return model
