"""Telling an asset's points from points of something else that carry its label by mistake."""

import numpy as np

from jaxpc.inventory.cloud import Cell, Cloud
from jaxpc.inventory.roles import Role
from jaxpc.inventory.voxels import above_floor, count_in_voxels

OUTNUMBERED = 4  # other points for each of its own class, at which a point is a stray
_VOXELS = {Role.POLE: 0.25, Role.CABLE: 0.25, Role.POTHOLE: 0.08}


def without_strays(cloud: Cloud, role: Role, cell: Cell) -> np.ndarray:
    own = cloud.cell([role], cell)
    if not len(own):
        return own
    others = cloud.cell(set(Role) - {role}, cell)
    others = others[(others[:, 2] > own[:, 2].min() - 0.25) & (others[:, 2] < own[:, 2].max() + 0.25)]
    size = _VOXELS[role]
    return own[count_in_voxels(own, others, size) < OUTNUMBERED * count_in_voxels(own, own, size)]


def firm_ground(ground: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Without scattered points that are lost among others or have something beneath them. A bridge stays."""
    own, rivals = count_in_voxels(ground, ground, 0.5), count_in_voxels(ground, others, 0.5)
    aloft = (own <= np.maximum(2, rivals)) & (above_floor(ground, others, 0.5) > 0.3)
    return ground[~aloft & ((own > 3) | (rivals < 8 * own))]


def stands_out(own: np.ndarray, others: np.ndarray, step: float) -> bool:
    """Whether a line's own points hold their ground in half of its steps, given all points' places on it."""
    _, firsts, counts = np.unique(np.floor(own / step), return_index=True, return_counts=True)
    rivals = count_in_voxels(own[firsts, None], others[:, None], step)
    return bool(len(own) and np.mean(rivals <= 2 * counts) >= 0.5)
