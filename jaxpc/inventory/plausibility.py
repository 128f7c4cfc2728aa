"""Refusing a class mapping that the geometry contradicts."""

import numpy as np

from jaxpc.inventory.cloud import Cell, Cloud
from jaxpc.inventory.roles import ASSET_ROLES, Role
from jaxpc.inventory.voxels import above_floor, count_in_voxels

ALOFT = 1.25  # metres above the low points of a square metre
SAMPLED_CELLS = 60
ENOUGH = 200  # points to judge by
# The share of each role's points that may be aloft.
_ALLOWED = {Role.GROUND: (0, 0.3), Role.POTHOLE: (0, 0.3), Role.POLE: (0.1, 1), Role.CABLE: (0.1, 1)}


def contradiction(cloud: Cloud) -> str | None:
    for role, (least, most) in _ALLOWED.items():
        cells = cloud.cells(role)
        sampled = cells[:: len(cells) // SAMPLED_CELLS + 1]
        aloft, judged = sum((_count_aloft(cloud, role, cell) for cell in sampled), np.zeros(2))
        if judged >= ENOUGH and aloft > most * judged:
            return f"{aloft / judged:.0%} of the {role} points are in the air"
        if judged >= ENOUGH and aloft < least * judged:
            return f"{1 - aloft / judged:.0%} of the {role} points lie on the ground"
    return None


def _count_aloft(cloud: Cloud, role: Role, cell: Cell) -> np.ndarray:
    """How many of a role's points are aloft, and how many could be judged."""
    own, others = cloud.cell([role], cell), cloud.cell(set(Role) - {role}, cell)
    if role in ASSET_ROLES:  # these are so rare that strays could outvote them
        own = own[count_in_voxels(own, own, 0.5) > 2 + count_in_voxels(own, others, 0.5)]
    if role in (Role.POLE, Role.CABLE):  # with nothing else seen there, a wire is its own floor
        own = own[count_in_voxels(own[:, :2], others[:, :2], 1.0) > 0]
    return np.array([(above_floor(own, others, 1.0) > ALOFT).sum(), len(own)])
