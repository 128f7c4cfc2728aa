"""Recipes of the RICO-3D paper's networks, other than the RandLA-Net family."""

from jaxpc.config import Augmentation, Blocks, Inputs, Loss, Optimiser, Recipe, Stage


def ga_attention(grid: float, features: tuple[str, ...]) -> Recipe:
    """The RICO-3D paper's recipe. On its 5 cm grid, blocks are 3, 5 and then 10 m wide."""
    metre = grid / 0.05
    combined = Loss(cross_entropy=0.5, focal=0.3, lovasz=0.2)
    return Recipe(
        network="ga_attention",
        inputs=Inputs(grid, features, position="polar", unit=metre),
        blocks=Blocks("square", size=10 * metre, points=12_288),
        batch=16,
        epochs=750,
        loss=combined,
        curriculum=(
            Stage(until_epoch=40, size=3 * metre, points=4_096, loss=Loss(cross_entropy=1.0)),
            Stage(until_epoch=60, size=5 * metre, points=8_192, loss=combined),
        ),
        optimiser=Optimiser(learning_rate=1e-3, weight_decay=1e-4),
        select="loss",
        patience=100,
    )


def umamba(grid: float, features: tuple[str, ...]) -> Recipe:
    """The authors' DALES recipe. On its 10 cm grid, blocks are 20 m wide and span -1 to 1."""
    metre = grid / 0.1
    return Recipe(
        network="umamba",
        inputs=Inputs(grid, features, position="xyz", unit=10 * metre),
        blocks=Blocks("square", size=20 * metre, points=8_192, cover=1),
        batch=4,
        epochs=120,
        optimiser=Optimiser(0.01, 1e-4, method="sgd", least_rate=1e-4),
        augmentation=Augmentation(rotate=True, scale=0.22),
        class_weight_power=1 / 3,
        class_weight_offset=0,
        select="miou",
    )
