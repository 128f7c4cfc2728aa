"""The S3DIS recipes of networks' authors, where they are not RandLA-Net's."""

from dataclasses import replace

from jaxpc.config import TILE, Augmentation, Blocks, Inputs, Optimiser, Recipe, Voting
from jaxpc.recipes import randla


def kpconv(grid: float, features: tuple[str, ...]) -> Recipe:
    """On the authors' 3 cm grid, blocks are balls 2.4 m across."""
    return Recipe(
        network="kpconv",
        inputs=Inputs(grid, features, position="constant_height", unit=grid / 0.03),
        blocks=Blocks("nearest", points=20_480, size=80 * grid, solid=True, voting=Voting()),
        centres="potentials",
        batch=6,
        epochs=500,
        epoch_steps=500,
        optimiser=Optimiser(
            0.01,
            weight_decay=1e-3,
            clip_values=100,
            method="sgd",
            momentum=0.98,
            schedule="steps",
            decay=0.1 ** (1 / 150),
            decay_every=1,
            rate_factors={"offsets": 0.1},
        ),
        augmentation=Augmentation(rotate=True, stretch=0.1, jitter=0.03, feature_dropout=0.2),
        class_weight_power=0,
        select="miou",
    )


def point_transformer(grid: float, features: tuple[str, ...]) -> Recipe:
    """For a 4 cm grid."""
    optimiser = Optimiser(0.5, 1e-4, method="sgd", schedule="steps", decay=0.1, decay_at=(60, 80))
    augmentation = Augmentation(scale=0.1, feature_noise=0.2)
    return _rooms("point_transformer", grid, features, 16, optimiser, augmentation)


def stratified_transformer(grid: float, features: tuple[str, ...]) -> Recipe:
    """For a 4 cm grid."""
    optimiser = Optimiser(
        0.006, 0.01, schedule="steps", decay=0.1, decay_at=(60, 80), rate_factors={"block": 0.1}
    )
    augmentation = Augmentation(rotate=True, scale=0.2, jitter=0.125, feature_dropout=0.2)
    return _rooms("stratified_transformer", grid, features, 8, optimiser, augmentation)


def columns(network: str, features: tuple[str, ...]) -> Recipe:
    """For the PointNets: 1 m columns. Their reference does not thin, so the grid is a fine one."""
    return Recipe(
        network=network,
        inputs=Inputs(0.02, features, position="xyz", unit=1),
        blocks=Blocks("square", points=4_096, size=1, cover=4, fill=True),
        batch=16,
        epochs=32,
        passes=10,  # the reference's epoch is all raw points, and a column has some ten blocks' worth
        optimiser=Optimiser(method="adam", schedule="steps", decay=0.7, decay_every=10, least_rate=1e-5),
        augmentation=Augmentation(rotate=True, mirror=False),
        class_weight_power=1 / 3,
        class_weight_offset=0,
        select="miou",
    )


def convpoint(features: tuple[str, ...]) -> Recipe:
    """2 m columns. Its authors do not thin either."""
    return replace(
        columns("convpoint", features),
        blocks=Blocks("square", points=8_192, size=2, cover=4, fill=True),
        epochs=50,
        epoch_steps=1_000,
        optimiser=Optimiser(weight_decay=0, method="adam", schedule="steps"),
        augmentation=Augmentation(rotate=True, mirror=False, feature_noise=0.4),
        class_weight_power=0,
    )


def u_next(features: tuple[str, ...]) -> Recipe:
    return replace(randla.randla_net(0.04, features), network="u_next", batch=3, epoch_steps=1_000)


def randla_net_open3d(features: tuple[str, ...]) -> Recipe:
    rooms = randla.randla_net(0.04, features)
    return replace(
        randla.randla_net_open3d(0.04, features),
        inputs=rooms.inputs,
        blocks=rooms.blocks,
        augmentation=Augmentation(rotate=True, mirror=False, scale=0.1, jitter=0.025),
    )


def _rooms(
    network: str,
    grid: float,
    features: tuple[str, ...],
    batch: int,
    optimiser: Optimiser,
    augmentation: Augmentation,
) -> Recipe:
    return Recipe(
        network=network,
        inputs=Inputs(grid, features, position="xyz", unit=grid / 0.04),
        blocks=Blocks("nearest", points=80_000, size=TILE * grid, solid=True),
        batch=batch,
        epochs=100,
        optimiser=optimiser,
        augmentation=augmentation,
        class_weight_power=0,
        select="miou",
    )
