"""Label LiDAR scans of roads and railways. Names load on first use, so the commands start without JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpc import models, ops
    from jaxpc.block import Block
    from jaxpc.errors import UserError
    from jaxpc.inference.loading import load
    from jaxpc.inference.model import Model
    from jaxpc.plugins import register_network, register_reader

__version__ = "0.1.0"
__all__ = ["Block", "Model", "UserError", "load", "models", "ops", "register_network", "register_reader"]

_HOMES = {
    "Block": "block",
    "UserError": "errors",
    "Model": "inference.model",
    "load": "inference.loading",
    "register_network": "plugins",
    "register_reader": "plugins",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxpc.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"jaxpc.{name}")
    raise AttributeError(f"module 'jaxpc' has no attribute {name!r}")
