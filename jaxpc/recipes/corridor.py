"""CorridorNet's recipe."""

from jaxpc.config import Augmentation, Blocks, Inputs, Loss, Optimiser, Recipe

CORRIDOR_NET_LARGE = {"widths": (64, 96, 160, 256), "depths": (2, 2, 4, 2), "head_width": 64}


def corridor_net(grid: float, features: tuple[str, ...], large: bool = False) -> Recipe:
    """Small blocks around rare classes, heavily augmented: made for few labels and short budgets."""
    return Recipe(
        network="corridor_net",
        inputs=Inputs(grid, features, position="height"),
        settings=dict(CORRIDOR_NET_LARGE) if large else {},
        blocks=Blocks("nearest", points=4_096 if large else 2_048, cover=3),
        batch=32 if large else 8,
        epochs=200,
        loss=Loss(cross_entropy=1.0, lovasz=1.0),
        optimiser=Optimiser(learning_rate=0.012, weight_decay=0.2, warmup=0.05, clip=2.0, method="muon"),
        augmentation=Augmentation(
            rotate=True,
            scale=0.3,
            stretch=0.18,
            tilt=0.03,
            lift=2,
            jitter=0.15,
            thin=0.4,
            feature_noise=0.2,
            feature_dropout=0.2,
        ),
        balance=0.35,
        class_weight_power=0.5,
        select="last",
    )
