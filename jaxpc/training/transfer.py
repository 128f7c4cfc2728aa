"""Start a network from another's weights, when classes or features may differ."""

from typing import Any

import flax.linen as nn
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxpc import models
from jaxpc.config import Config
from jaxpc.console import say
from jaxpc.model_card import ModelCard


def transfer(card: ModelCard, trained: Any, config: Config, network: nn.Module, fresh: Any) -> Any:
    """Keep the backbone, the input layers if the features are the same, and the head of each known class."""
    old, new, inputs = flatten_dict(trained), flatten_dict(fresh), config.recipe.inputs
    same_inputs = (card.inputs.features, card.inputs.position) == (inputs.features, inputs.position)
    wider = flatten_dict(models.variable_shapes(network, inputs.channels + 1))
    known = {
        column: card.names.index(each.name)
        for column, each in enumerate(config.benchmark.classes)
        if each.name in card.names
    }
    kept = 0
    for path, value in new.items():
        reads_features = wider[path].shape != value.shape
        if path[-1] == "batches":  # batch norm starts fast again, on the new data
            continue
        if path[1].startswith(("head", "auxiliary")) and old[path].shape[:-1] == value.shape[:-1]:
            new[path] = np.array(value)
            new[path][..., list(known)] = old[path][..., list(known.values())]
            kept += value[..., list(known)].size
        elif path in old and old[path].shape == value.shape and (same_inputs or not reads_features):
            new[path] = old[path]
            kept += value.size if path[0] == "params" else 0
    names = [each.name for each in config.benchmark.classes]
    say(
        f"kept {kept:,} of {models.parameter_count(fresh):,} parameters: the backbone, "
        f"{'the input layers' if same_inputs else 'not the input layers (the features differ)'}, and the "
        f"outputs for {', '.join(names[column] for column in known) or 'no class'}. "
        f"New classes: {', '.join(name for name in names if name not in card.names) or 'none'}"
    )
    if dropped := [name for name in card.names if name not in names]:
        say(f"the new model will not have {', '.join(dropped)}: its training files have no such class")
    return unflatten_dict(new)
