"""The height of the ground at places in plan."""

import numpy as np
from scipy.spatial import KDTree


def ground_heights(ground: np.ndarray, places: np.ndarray, reach: float, count: int = 5) -> np.ndarray:
    """The median of the nearest `count` points. NaN unless one is within `reach` and three within thrice."""
    tree = KDTree(ground[:, :2], balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(places[:, :2], count, distance_upper_bound=3 * reach)
    heights = np.sort(np.append(ground[:, 2], np.inf)[nearest], axis=1)
    medians = heights[np.arange(len(places)), np.isfinite(heights).sum(1) // 2]
    return np.where((distances[:, 0] <= reach) & np.isfinite(distances[:, 2]), medians, np.nan)
