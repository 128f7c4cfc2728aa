"""From the points of a cut to a padded `Block`."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxpc.block import UNLABELLED, Block
from jaxpc.config import POSITION_CHANNELS, Blocks, Inputs
from jaxpc.data.tiles import FEATURES, LABEL

HEIGHT_SCALE = 20.0  # units; with the half diagonal below, as in the RICO-3D paper
HALF_DIAGONAL = 0.707


def make_block(
    clouds: Sequence[np.ndarray], batch: int, inputs: Inputs, blocks: Blocks
) -> tuple[Block, np.ndarray]:
    """Pad up to `batch` centred and levelled tables of thinned points into a block and its labels."""
    xyz = np.zeros((batch, blocks.points, 3), np.float32)
    features = np.zeros((batch, blocks.points, inputs.channels), np.float32)
    labels = np.full((batch, blocks.points), UNLABELLED, np.int32)
    counts, positions = np.zeros(batch, np.int32), POSITION_CHANNELS[inputs.position]
    for slot, points in enumerate(clouds):
        if blocks.fill and len(points):
            points = np.resize(points, (blocks.points, points.shape[1]))
        count = counts[slot] = len(points)
        xyz[slot, :count] = points[:, :3] * inputs.units_per_step
        labels[slot, :count] = points[:, LABEL]
        features[slot, :count, len(positions) :] = points[:, FEATURES:]
    side = blocks.side(inputs.grid) * inputs.units_per_step
    if blocks.solid and blocks.shape == "square":  # a cube is measured from its corner
        xyz[..., :2] += side / 2
    x, y, z = np.moveaxis(xyz, -1, 0)
    half_diagonal = HALF_DIAGONAL * side
    channels: dict[str, Callable[[], np.ndarray]] = {
        "x": lambda: x,
        "y": lambda: y,
        "z": lambda: z,
        "radius": lambda: np.sqrt(x * x + y * y) / half_diagonal,
        "angle": lambda: np.arctan2(y, x) / np.pi,
        "height": lambda: z / HEIGHT_SCALE,
        "one": lambda: np.ones_like(z),
    }
    for column, name in enumerate(positions):
        features[..., column] = channels[name]()
    return Block(xyz, features, counts), labels
