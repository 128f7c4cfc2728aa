"""Random changes to a training block."""

import numpy as np

from jaxpc.config import Augmentation
from jaxpc.data.tiles import FEATURES
from jaxpc.io.names import COLOURS


def augment(
    points: np.ndarray, names: tuple[str, ...], settings: Augmentation, rng: np.random.Generator
) -> None:
    """Change a centred and levelled table of thinned points, whose features are `names`, in place."""
    if settings == Augmentation():
        return
    sizes = (1 + rng.uniform(-1, 1) * settings.scale) * (1 + rng.uniform(-1, 1, 3) * settings.stretch)
    transform = np.diag(sizes)
    transform[:2, 2] = rng.uniform(-1, 1, 2) * settings.tilt
    if settings.rotate:
        angle, mirror = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]) if settings.mirror else 1
        cos, sin = np.cos(angle), np.sin(angle)
        transform = transform @ [[cos, sin, 0], [-sin * mirror, cos * mirror, 0], [0, 0, 1]]
    noise = (rng.random((len(points), 3), np.float32) - 0.5) * (12**0.5 * rng.uniform() * settings.jitter)
    points[:, :3] = points[:, :3] @ transform.astype(np.float32) + noise
    points[:, 2] += rng.normal() * settings.lift
    if settings.shift:
        points[:, :3] += rng.uniform(-1, 1, 3) * settings.shift

    features = points[:, FEATURES:]
    colour = [column for column, name in enumerate(names) if name in COLOURS]
    for columns in [colour, *([column] for column in range(len(names)) if column not in colour)]:
        change = rng.uniform(-1, 1) + rng.uniform(-0.3, 0.3, len(columns))
        changed = features[:, columns] * (1 + change * settings.feature_noise).astype(np.float32)
        flat = rng.uniform() < settings.feature_dropout
        features[:, columns] = rng.uniform() if flat else changed.clip(0, 1)
