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
from jaxpc.models.adaptconv import AdaptConv
from jaxpc.models.convpoint import ConvPoint
from jaxpc.models.corridor_net import CorridorNet
from jaxpc.models.dgcnn import DGCNN
from jaxpc.models.eyenet import EyeNet
from jaxpc.models.ga_attention import GAAttention
from jaxpc.models.kpconv import KPConv
from jaxpc.models.point_transformer import PointTransformer
from jaxpc.models.pointnet import PointNet
from jaxpc.models.pointnet2 import BGAPointNet2, PointNet2
from jaxpc.models.potholeguard import PotholeGuard
from jaxpc.models.randla_net import RandLANet
from jaxpc.models.scf_net import SCFNet
from jaxpc.models.stratified_transformer import StratifiedTransformer
from jaxpc.models.u_next import UNext
from jaxpc.models.umamba import UMamba

# Each name's module, and the settings that make it that variant.
NETWORKS: dict[str, tuple[type[nn.Module], dict[str, Any]]] = {
    "corridor_net": (CorridorNet, {}),
    "ga_attention": (GAAttention, {}),
    "randla_net": (RandLANet, {}),
    "randla_net_open3d": (RandLANet, {"form": "open3d"}),
    "randla_net_railcloud": (
        RandLANet,
        {"form": "railcloud", "widths": (16, 64, 128, 256), "ratios": (5, 5, 5, 5), "neighbours": 32},
    ),
    "u_next": (UNext, {}),
    "eyenet": (EyeNet, {}),
    "umamba": (UMamba, {}),
    "pointnet": (PointNet, {}),
    "pointnet_vanilla": (PointNet, {"feature_transform": False}),
    "pointnet2": (PointNet2, {}),
    "pointnet2_msg": (PointNet2, {"multi_scale": True}),
    "convpoint": (ConvPoint, {}),
    "scf_net": (SCFNet, {}),
    "potholeguard": (PotholeGuard, {}),
    "kpconv": (KPConv, {}),
    "point_transformer": (PointTransformer, {}),
    "stratified_transformer": (StratifiedTransformer, {}),
    "bga_pointnet2": (BGAPointNet2, {}),
    "dgcnn": (DGCNN, {}),
    "adaptconv": (AdaptConv, {}),
}


def build(name: str, num_classes: int, settings: Mapping[str, Any]) -> nn.Module:
    """The network called `name`, with `settings` checked against its arguments."""
    if name not in NETWORKS:
        raise UserError(
            f"no network is called {name!r}; there are {', '.join(NETWORKS)}. If it is your own, name its "
            "file with --plugin, or import it before loading the model"
        )
    module, variant = NETWORKS[name]
    types: dict[str, Any] = {
        field.name: field.type
        for field in dataclasses.fields(module)
        if field.name not in ("num_classes", "name", "parent")
    }
    if unknown := sorted(set(settings) - set(types)):
        raise UserError(f"{name} has no setting {unknown[0]!r}; it has {', '.join(types)}")
    checked = {key: parse(types[key], value, f"setting {key}") for key, value in settings.items()}
    return module(num_classes=num_classes, **variant | checked)  # type: ignore[call-arg]


def initialise(network: nn.Module, channels: int, seed: int = 0) -> Any:
    """Fresh variables, as NumPy arrays, for blocks with `channels` features."""
    run_once = {"xla_backend_optimization_level": 0}  # compiling takes far longer than running
    init = jax.jit(lambda key: network.init(key, _blank(channels)), compiler_options=run_once)
    variables = jax.device_get(init(jax.random.key(seed)))
    if "bias" not in variables["params"].get("head", {}):
        raise UserError(f"{type(network).__name__} must end in a dense layer named `head`, with a bias")
    return variables


def variable_shapes(network: nn.Module, channels: int) -> Any:
    return jax.eval_shape(lambda: network.init(jax.random.key(0), _blank(channels)))


def parameter_count(variables: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


def _blank(channels: int) -> Block:
    return Block(np.zeros((1, 64, 3), np.float32), np.zeros((1, 64, channels), np.float32), np.array([64]))
