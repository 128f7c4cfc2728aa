"""Each network's own recipe. One for scans is a function of the grid, with its lengths scaled to it."""

import dataclasses
from collections.abc import Callable

from jaxpc.config import Recipe
from jaxpc.errors import UserError
from jaxpc.recipes import indoor, objects, railcloud, randla
from jaxpc.recipes.corridor import corridor_net
from jaxpc.recipes.rico import ga_attention, umamba

DEFAULT_NETWORK, DEFAULT_CLASSIFIER = "corridor_net", "pointnet2"

FOR_SCANS: dict[str, Callable[[float, tuple[str, ...]], Recipe]] = {
    recipe.__name__: recipe
    for recipe in (
        corridor_net,
        ga_attention,
        umamba,
        randla.randla_net,
        randla.randla_net_open3d,
        randla.u_next,
        randla.eyenet,
        randla.scf_net,
        randla.potholeguard,
        railcloud.randla_net_railcloud,
        railcloud.pointnet,
        railcloud.pointnet_vanilla,
        railcloud.pointnet2,
        railcloud.pointnet2_msg,
        railcloud.convpoint,
        indoor.kpconv,
        indoor.point_transformer,
        indoor.stratified_transformer,
    )
}
FOR_OBJECTS = {recipe.network: recipe for recipe in objects.RECIPES}


def recipe_for(network: str, grid: float, features: tuple[str, ...], ample: bool = False) -> Recipe:
    if network not in FOR_SCANS:
        raise _unfit(network, "label scans", list(FOR_SCANS))
    recipe = FOR_SCANS[network](grid, features)
    return enlarged(recipe) if ample else recipe


def enlarged(recipe: Recipe) -> Recipe:
    """At the size that suits a GPU, where a network has more than one."""
    if recipe.network != "corridor_net":
        return recipe
    large = corridor_net(recipe.inputs.grid, recipe.inputs.features, large=True)
    return dataclasses.replace(recipe, settings=large.settings, blocks=large.blocks, batch=large.batch)


def street_baselines(features: tuple[str, ...]) -> list[Recipe]:
    """The networks that the RICO-3D paper compares with, each on its authors' grid."""
    grids = {"randla_net_open3d": 0.05, "u_next": 0.06, "eyenet": 0.06, "umamba": 0.1}
    return [recipe_for(network, grid, features) for network, grid in grids.items()]


def object_recipe_for(network: str) -> Recipe:
    if network not in FOR_OBJECTS:
        raise _unfit(network, "classify objects", list(FOR_OBJECTS))
    return FOR_OBJECTS[network]


def lend(lent: Recipe, own: Recipe) -> Recipe:
    """`lent` for the network of `own`, which keeps what it is built around: its channels, scale and rings."""
    if "rings" in (own.blocks.shape, lent.blocks.shape):
        voting = None if own.blocks.shape == "square" else lent.blocks.voting
        blocks = dataclasses.replace(lent.blocks, shape=own.blocks.shape, voting=voting, fill=False)
        lent = dataclasses.replace(lent, blocks=blocks)
    grid, unit = lent.inputs.grid, own.inputs.unit
    inputs = dataclasses.replace(own.inputs, grid=grid, unit=unit and unit * (grid / own.inputs.grid))
    return dataclasses.replace(lent, network=own.network, settings=own.settings, inputs=inputs)


def _unfit(network: str, job: str, fit: list[str]) -> UserError:
    known = network in FOR_SCANS or network in FOR_OBJECTS
    problem = f"{network} does not {job}" if known else f"no network is called {network!r}"
    return UserError(f"{problem}; those that {job} are {', '.join(fit)}")
