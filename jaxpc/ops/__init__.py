"""Exact geometry on fixed shapes. Each function takes one cloud and works under `jit`, `vmap` and `grad`.

Axes: N points, M queries, C channels, k neighbours. The first `count` points of a cloud are real,
and the padding after them may hold anything.
"""

from jaxpc.ops.forms import accelerator_form, on_host
from jaxpc.ops.grouping import group_in_fours
from jaxpc.ops.interpolation import interpolate
from jaxpc.ops.neighbours import Neighbours, knn
from jaxpc.ops.selection import select_best

__all__ = ["Neighbours", "accelerator_form", "group_in_fours", "interpolate", "knn", "on_host", "select_best"]
