"""The RailCloud-HdF paper trains all its networks by one recipe."""

from jaxpc.config import Augmentation, Blocks, Inputs, Optimiser, Recipe


def _recipe(network: str, grid: float, features: tuple[str, ...]) -> Recipe:
    """On the paper's 15 cm grid, blocks are 10 m cubes, which the network sees from 0 to 1."""
    side = 10 * grid / 0.15
    return Recipe(
        network=network,
        inputs=Inputs(grid, features, position="xyz", unit=side),
        blocks=Blocks("square", points=8_192, size=side, cover=1, solid=True, fill=True),
        batch=8,
        epochs=300,
        optimiser=Optimiser(1e-3, weight_decay=0, warmup=5 / 300, method="adam"),
        augmentation=Augmentation(rotate=True, mirror=False, replica_noise=2e-3),
        class_weight_power=0.4,
        class_weight_offset=0,
        patience=20,
        patience_from=50,
    )


def pointnet(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("pointnet", grid, features)


def pointnet_vanilla(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("pointnet_vanilla", grid, features)


def pointnet2(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("pointnet2", grid, features)


def pointnet2_msg(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("pointnet2_msg", grid, features)


def randla_net_railcloud(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("randla_net_railcloud", grid, features)


def convpoint(grid: float, features: tuple[str, ...]) -> Recipe:
    return _recipe("convpoint", grid, features)
