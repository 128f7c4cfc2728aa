"""The networks. Each is a Flax module that maps a `Block` to logits, with its last layer named `head`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxpc.block import Block
from jaxpc.config_files import parse
from jaxpc.errors import UserError
from jaxpc.models.corridor_net import CorridorNet
from jaxpc.models.ga_attention import GAAttention

__all__ = ["CorridorNet", "GAAttention", "build", "initialise", "parameter_count"]

NETWORKS: dict[str, type[nn.Module]] = {"corridor_net": CorridorNet, "ga_attention": GAAttention}


def build(name: str, num_classes: int, settings: Mapping[str, Any]) -> nn.Module:
    """The network called `name`, with `settings` checked against its arguments."""
    if name not in NETWORKS:
        raise UserError(f"no network is called {name!r}; there are {', '.join(NETWORKS)}")
    types: dict[str, Any] = {
        field.name: field.type
        for field in dataclasses.fields(NETWORKS[name])
        if field.name not in ("num_classes", "name", "parent")
    }
    if unknown := sorted(set(settings) - set(types)):
        raise UserError(f"{name} has no setting {unknown[0]!r}; it has {', '.join(types)}")
    checked = {key: parse(types[key], value, f"setting {key}") for key, value in settings.items()}
    return NETWORKS[name](num_classes=num_classes, **checked)  # type: ignore[call-arg]


def initialise(network: nn.Module, channels: int, seed: int = 0) -> Any:
    """Fresh variables, as NumPy arrays, for blocks with `channels` features."""
    run_once = {"xla_backend_optimization_level": 0}  # compiling takes far longer than running
    init = jax.jit(lambda key: network.init(key, _blank(channels)), compiler_options=run_once)
    return jax.device_get(init(jax.random.key(seed)))


def variable_shapes(network: nn.Module, channels: int) -> Any:
    return jax.eval_shape(lambda: network.init(jax.random.key(0), _blank(channels)))


def parameter_count(variables: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


def _blank(channels: int) -> Block:
    return Block(np.zeros((1, 64, 3), np.float32), np.zeros((1, 64, channels), np.float32), np.array([64]))
