"""From the points of a cut to a padded `Block`."""

from collections.abc import Sequence

import numpy as np

from jaxpc.block import UNLABELLED, Block
from jaxpc.config import Blocks, Inputs
from jaxpc.data.grid import lowest_of_bulk
from jaxpc.data.tiles import FEATURES, LABEL

HEIGHT_SCALE = 20.0  # units; with the half diagonal below, as in the RICO-3D paper
HALF_DIAGONAL = 0.707


def level_floor(points: np.ndarray) -> None:
    """Measure heights from the lowest point, strays among the lowest hundredth aside."""
    if len(points):
        few = min(len(points) // 100 + 1, len(points) - 1)
        points[:, 2] -= lowest_of_bulk(np.sort(np.partition(points[:, 2], few)[: few + 1]))


def make_block(
    clouds: Sequence[np.ndarray], batch: int, inputs: Inputs, blocks: Blocks
) -> tuple[Block, np.ndarray]:
    """Pad up to `batch` centred and levelled tables of thinned points into a block and its labels."""
    xyz = np.zeros((batch, blocks.points, 3), np.float32)
    features = np.zeros((batch, blocks.points, inputs.channels), np.float32)
    labels = np.full((batch, blocks.points), UNLABELLED, np.int32)
    counts = np.zeros(batch, np.int32)
    for slot, points in enumerate(clouds):
        count = counts[slot] = len(points)
        xyz[slot, :count] = points[:, :3] * inputs.units_per_step
        labels[slot, :count] = points[:, LABEL]
        features[slot, :count, : len(inputs.features)] = points[:, FEATURES:]
    x, y, z = np.moveaxis(xyz, -1, 0)
    if inputs.position == "polar":
        features[..., -3] = np.sqrt(x * x + y * y) / (
            HALF_DIAGONAL * blocks.side(inputs.grid) * inputs.units_per_step
        )
        features[..., -2] = np.arctan2(y, x) / np.pi
    features[..., -1] = z / HEIGHT_SCALE
    return Block(xyz, features, counts), labels
