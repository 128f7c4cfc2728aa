"""Exact geometry on fixed shapes. Each function takes one cloud and works under `jit`, `vmap` and `grad`.

Axes: N points, M queries, C channels, k neighbours. The first `count` points of a cloud are real,
and the padding after them may hold anything.
"""

from jaxpc.ops.attention import attend
from jaxpc.ops.ball import ball_query
from jaxpc.ops.cells import grid_pool, windows
from jaxpc.ops.counters import least_counted
from jaxpc.ops.farthest import farthest_points
from jaxpc.ops.feature_knn import feature_knn
from jaxpc.ops.forms import accelerator_form, on_host
from jaxpc.ops.grouping import group_in_fours
from jaxpc.ops.interpolation import interpolate
from jaxpc.ops.neighbours import Neighbours, knn
from jaxpc.ops.selection import select_best

__all__ = [
    "Neighbours",
    "accelerator_form",
    "attend",
    "ball_query",
    "farthest_points",
    "feature_knn",
    "grid_pool",
    "group_in_fours",
    "interpolate",
    "knn",
    "least_counted",
    "on_host",
    "select_best",
    "windows",
]
