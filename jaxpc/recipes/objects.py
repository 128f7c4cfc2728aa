"""Recipes for classifying objects. An object fills the unit ball, which is 100 grid steps in radius."""

from dataclasses import replace

from jaxpc.config import Augmentation, Blocks, Inputs, Loss, Optimiser, Recipe

# ScanObjectNN's own. The rate falls every 200,000 objects, which is 17.5 epochs of its hardest variant.
_POINTNET2 = Recipe(
    network="pointnet2",
    inputs=Inputs(grid=0.01, position="xyz", unit=1),
    blocks=Blocks("nearest", points=1_024),
    batch=16,
    epochs=250,
    settings={"classify": True},
    optimiser=Optimiser(
        1e-3, weight_decay=0, method="adam", schedule="steps", decay=0.7, decay_every=17.5, least_rate=1e-5
    ),
    augmentation=Augmentation(rotate=True, jitter=1),
    class_weight_power=0,
    select="oa",
)
_DGCNN = replace(
    _POINTNET2,
    network="dgcnn",
    batch=32,
    settings={},
    loss=Loss(smoothing=0.2),
    optimiser=Optimiser(0.1, 1e-4, method="sgd", least_rate=1e-3),
    augmentation=Augmentation(stretch=0.4, shift=20),
)

RECIPES = (
    _POINTNET2,
    replace(_POINTNET2, network="bga_pointnet2", settings={}, loss=Loss(cross_entropy=0.5)),
    _DGCNN,
    replace(_DGCNN, network="adaptconv"),
    # The paper's optimiser, but not its batch of 1: the head's batch norm needs several objects.
    replace(
        _POINTNET2,
        network="potholeguard",
        epochs=100,
        optimiser=Optimiser(0.02, weight_decay=0, method="adam", schedule="steps", decay=0.95, decay_every=1),
    ),
)
