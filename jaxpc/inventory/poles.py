"""Poles: shafts that stand on the ground and out from their surroundings."""

from collections.abc import Iterator

import numpy as np
import shapely

from jaxpc.inventory.assets import Pole
from jaxpc.inventory.cloud import Cloud
from jaxpc.inventory.clusters import clusters
from jaxpc.inventory.ground import ground_heights
from jaxpc.inventory.roles import Role
from jaxpc.inventory.shafts import LEAST_POINTS, LONGEST_ARM, SPARSE, STEP, Shaft, find_shafts
from jaxpc.inventory.strays import stands_out
from jaxpc.inventory.voxels import occupied, thinned

LEAST_HEIGHT = 2.0
LEAST_SEEN = 0.2
TALLEST_TRUNK = 5.0  # a lower shaft that ends in leaves and is partly labelled as vegetation is a tree
LEAST_REACH = 2.0


def find_poles(cloud: Cloud) -> Iterator[Pole]:
    for points in clusters(cloud, Role.POLE, LEAST_POINTS):
        if shafts := find_shafts(points):
            owners = np.argmin([shaft.off_axis(points) for shaft in shafts], axis=0)
            for number, shaft in enumerate(shafts):
                own = (owners == number) & (shaft.off_axis(points) < LONGEST_ARM + 3 * shaft.radius)
                if pole := _pole(cloud, shaft, points[own]):
                    yield pole


def _pole(cloud: Cloud, shaft: Shaft, points: np.ndarray) -> Pole | None:
    top, heights = shaft.at(shaft.top), points[shaft.holds(points), 2]
    leaves, others = (
        cloud.along(roles, shaft.base, top, shaft.radius + 0.5)
        for roles in ([Role.VEGETATION], [Role.OTHER, Role.GROUND])
    )
    rivals = np.append(leaves[shaft.holds(leaves, 0.05), 2], others[shaft.holds(others), 2])
    if not stands_out(heights, rivals, STEP):
        return None

    ground = cloud.along([Role.GROUND], shaft.base, shaft.base, 5 + shaft.radius)
    # The bottom of a pole is often labelled as ground.
    ground = ground[
        (shaft.off_axis(ground) > min(shaft.radius, 0.5) + 0.1) & (ground[:, 2] < shaft.base[2] + 1)
    ]
    level = shaft.base[2]
    for _ in range(2):  # a leaning pole's foot moves with the level
        level = ground_heights(ground, shaft.at(level)[None], 1.5, count=11)[0]
        if np.isnan(level):
            break
    foot = shaft.base if np.isnan(level) else shaft.at(level)
    height = shaft.top - foot[2]
    if height < LEAST_HEIGHT:
        return None
    seen = min(
        1.0, occupied(shaft.top - heights[heights <= shaft.top], 2 * STEP) / np.ceil(height / 2 / STEP)
    )
    if seen < LEAST_SEEN:
        return None
    in_leaves = np.sum(np.linalg.norm(leaves - top, axis=1) < 0.7) >= 3
    bark = shaft._replace(base=foot, top=shaft.top + 0.5).holds(leaves, 0.05).sum()
    if in_leaves and height < TALLEST_TRUNK and bark > 0.2 * len(heights):
        return None
    doubts = {
        "no ground at its foot": np.isnan(level),
        "top in vegetation": in_leaves,
        "few points at its top": shaft.spacing > SPARSE,
        "mostly unseen": seen < 0.5,
    }
    body = thinned(points, 0.25)
    return Pole(
        geometry=shapely.Point(foot),
        points=len(points),
        fit_error=shaft.error,
        seen=seen,
        doubts=[doubt for doubt, holds in doubts.items() if holds],
        foot=foot,
        top=top,
        body=body,
        reach=max(LEAST_REACH, shaft.off_axis(body).max() + 0.5),
    )
