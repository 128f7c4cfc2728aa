"""Networks and file readers that live outside the package.

A stored model holds only its network's name, so loading one never runs code that the user did not name.
"""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from jaxpc.errors import UserError

if TYPE_CHECKING:
    import flax.linen as nn

    from jaxpc.io.custom_reader import Reader

N = TypeVar("N", bound="type[nn.Module]")
R = TypeVar("R", bound="Reader")


def register_network(name: str) -> Callable[[N], N]:
    """Decorate a Flax module, to choose it by `name`. Its own recipe is CorridorNet's."""
    from jaxpc import models, recipes

    def register(module: N) -> N:
        if name in models.NETWORKS and models.NETWORKS[name][0].__module__.startswith("jaxpc."):
            raise UserError(f"jaxpc has a network called {name} already")
        models.NETWORKS[name] = module, {}
        recipes.FOR_SCANS[name] = lambda *inputs: dataclasses.replace(
            recipes.corridor_net(*inputs), network=name
        )
        return module

    return register


def register_reader(suffix: str) -> Callable[[R], R]:
    """Decorate a function from a path to structured arrays, to read the files that end in `suffix`."""
    from jaxpc.io.formats import add_reader

    def register(reader: R) -> R:
        add_reader(suffix.lower(), reader)
        return reader

    return register
