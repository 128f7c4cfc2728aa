"""Seeded clouds that are hard on a search."""

import numpy as np

KINDS = ["lattice", "ties", "duplicates", "one_point", "line", "clusters", "centimetres", "shell"]


def cloud(kind, size, count=None, seed=0):
    """[size,3] in float32, with NaN, infinity and tempting zeros after `count`."""
    rng = np.random.default_rng([seed, size])
    whole = rng.integers(-256, 256, (size, 3))
    direction = rng.normal(size=(size, 3))
    points = {
        "lattice": whole / 64,
        "ties": whole // 64 / 64,
        "duplicates": whole[rng.integers(min(size, 5), size=size)] / 64,
        "one_point": np.ones((size, 3)),
        "line": np.arange(size)[:, None] // 2 * [0, -1, 0] / 64,  # in scan order
        "clusters": direction * 10.0 ** rng.integers(-4, 5, (size, 1)) + whole // 256 * 100,
        "centimetres": whole // 16 * 0.01 + 7,  # near-ties that only rounding decides
        # Every box is nearer to the lone centre than its points are, so nothing can be pruned.
        "shell": direction
        / np.linalg.norm(direction, axis=1, keepdims=True)
        * (np.arange(size) > 0)[:, None],
    }[kind].astype(np.float32)
    if count is not None:
        points[count:] = rng.choice([np.nan, np.inf, -np.inf, 0], (size - count, 1))
    return points
