"""Each network's own recipe, scaled to a grid."""

from jaxpc.config import Augmentation, Blocks, Inputs, Loss, Optimiser, Recipe, Stage
from jaxpc.errors import UserError

DEFAULT_NETWORK = "corridor_net"
CORRIDOR_NET_LARGE = {"widths": (64, 96, 160, 256), "depths": (2, 2, 4, 2), "head_width": 64}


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
        optimiser=Optimiser(learning_rate=6e-3, weight_decay=0.2, warmup=0.05, clip=2.0),
        augmentation=Augmentation(
            rotate=True,
            scale=0.25,
            stretch=0.12,
            tilt=0.03,
            lift=2,
            jitter=0.15,
            thin=0.4,
            paste=0.15,
            feature_noise=0.2,
            feature_dropout=0.2,
        ),
        balance=0.5,
        class_weight_power=0.5,
        select="miou",
    )


def recipe_for(network: str, grid: float, features: tuple[str, ...], ample: bool = False) -> Recipe:
    """`ample` asks for the size that suits a GPU, where a network has more than one."""
    if network == "corridor_net":
        return corridor_net(grid, features, large=ample)
    if network == "ga_attention":
        return ga_attention(grid, features)
    raise UserError(f"no network is called {network!r}; there are corridor_net, ga_attention")
