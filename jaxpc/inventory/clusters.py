"""A role's points in groups that touch in plan."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxpc.inventory.cloud import CELL, Cloud
from jaxpc.inventory.roles import Role
from jaxpc.inventory.strays import without_strays
from jaxpc.inventory.voxels import voxel_keys

SQUARE = 0.5  # metres; points in squares that touch are one group


def clusters(cloud: Cloud, role: Role, least: int) -> Iterator[np.ndarray]:
    """Each group of `least` points or more, without strays. Only the occupied squares are held at once."""
    found = []
    for cell in cloud.cells(role):
        squares = np.floor(without_strays(cloud, role, cell)[:, :2] / SQUARE)
        _, firsts, counts = np.unique(voxel_keys(squares, 1), return_index=True, return_counts=True)
        found.append(np.column_stack([squares[firsts], counts]))
    table = np.vstack([np.empty((0, 3)), *found])
    squares = table[:, :2]
    groups = linked(squares, 1.5)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups)))
    for group in np.flatnonzero(np.bincount(groups, table[:, 2]) >= least):
        own = squares[members[group]]
        cells = np.unique(own // (CELL / SQUARE), axis=0).astype(int).tolist()
        points = np.vstack([without_strays(cloud, role, (column, row)) for column, row in cells])
        yield points[np.isin(voxel_keys(np.floor(points[:, :2] / SQUARE), 1), voxel_keys(own, 1))]


def linked(points: np.ndarray, distance: float) -> np.ndarray:
    """A group number for each point, shared by those within `distance` of each other."""
    pairs = KDTree(points).query_pairs(distance, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(points), len(points)))
    return connected_components(links, directed=False)[1]
