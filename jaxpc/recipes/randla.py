"""Recipes of the RandLA-Net family, from each network's authors."""

from dataclasses import replace
from typing import Literal

from jaxpc.config import TILE, Blocks, Inputs, Loss, Optimiser, Recipe, Voting


def randla_net(grid: float, features: tuple[str, ...]) -> Recipe:
    """For S3DIS, on a 4 cm grid."""
    return Recipe(
        network="randla_net",
        inputs=Inputs(grid, features, position="xyz", unit=grid / 0.04),
        blocks=_blocks("nearest", 40_960, grid),
        centres="potentials",
        batch=6,
        epochs=100,
        epoch_steps=500,
        loss=Loss(per_point=True),
        optimiser=_adam(0.01, 0.95),
        select="miou",
    )


def randla_net_open3d(grid: float, features: tuple[str, ...]) -> Recipe:
    """Open3D-ML's for Toronto-3D, on a 5 cm grid. It shrinks each block to a width of about 1."""
    return Recipe(
        network="randla_net_open3d",
        inputs=Inputs(grid, features, position="xyz", unit=20 * grid / 0.05),
        blocks=_blocks("nearest", 65_536, grid),
        batch=2,
        epochs=200,
        epoch_steps=50,
        optimiser=_adam(0.001, 0.99),
        select="miou",
    )


def u_next(grid: float, features: tuple[str, ...]) -> Recipe:
    """For Toronto-3D, on a 6 cm grid."""
    return replace(
        randla_net(grid, features),
        network="u_next",
        inputs=Inputs(grid, features, position="xyz", unit=grid / 0.06),
        batch=4,
        epoch_steps=750,
        optimiser=_adam(0.01, 0.98),
        class_weight_power=0.5,
        class_weight_offset=0,
    )


def eyenet(grid: float, features: tuple[str, ...]) -> Recipe:
    """For Toronto-3D, on a 6 cm grid."""
    return replace(
        u_next(grid, features),
        network="eyenet",
        blocks=_blocks("rings", 28_672, grid),
        batch=16,
        epoch_steps=500,
        loss=Loss(lovasz=1, per_point=True),
        optimiser=_adam(0.005, 0.95),
    )


def scf_net(grid: float, features: tuple[str, ...]) -> Recipe:
    return replace(randla_net(grid, features), network="scf_net", batch=4, epoch_steps=750)


def potholeguard(grid: float, features: tuple[str, ...]) -> Recipe:
    """SCF-Net's, with the paper's optimiser and batch, and as many blocks an epoch."""
    return replace(
        scf_net(grid, features),
        network="potholeguard",
        batch=1,
        epoch_steps=3_000,
        optimiser=_adam(0.02, 0.95),
    )


def _blocks(shape: Literal["nearest", "rings"], points: int, grid: float) -> Blocks:
    return Blocks(shape, points, size=TILE * grid, solid=True, voting=Voting())


def _adam(rate: float, each_epoch: float) -> Optimiser:
    return Optimiser(rate, weight_decay=0, method="adam", schedule="steps", decay=each_epoch, decay_every=1)
