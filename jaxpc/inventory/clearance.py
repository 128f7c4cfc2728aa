"""How near a wire comes to the ground and to vegetation."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from jaxpc.inventory.assets import Clearance
from jaxpc.inventory.catenary import Catenary
from jaxpc.inventory.cloud import Cloud
from jaxpc.inventory.ground import ground_heights
from jaxpc.inventory.roles import Role
from jaxpc.inventory.strays import firm_ground

GROUND_REACH = 0.5  # metres in plan, within which ground counts as seen
# Unseen ground is taken to run straight across a gap, and from SHADOW metres into it to rise at UNSEEN_SLOPE.
SHADOW, UNSEEN_SLOPE = 3.0, 0.25
SEARCHES = (2.0, 8.0, 30.0)  # ever wider, for vegetation
COMPANY = 1.0  # a vegetation point needs two more within this distance


def ground_clearance(cloud: Cloud, curve: Catenary) -> tuple[Clearance | None, float]:
    """The least vertical clearance, unless it may be over unseen ground, and the share of ground seen."""
    stations = curve.spaced(0.25)
    line, (start, end) = curve.at(stations), curve.ends
    ground = firm_ground(
        cloud.along([Role.GROUND, Role.POTHOLE], start, end, 3 * GROUND_REACH),
        cloud.along([Role.VEGETATION, Role.OTHER], start, end, 3 * GROUND_REACH),
    )
    ground = ground[curve.locate(ground)[2] < -curve.tolerance]  # not a bridge above, nor the wire itself
    heights = ground_heights(ground, line, GROUND_REACH)
    seen = np.isfinite(heights)
    if not seen.any():
        return None, 0.0
    # The median of five stations leaves out the foot of a pole or a wheel that is labelled as ground.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(heights[seen], 2, "reflect"), 5)
    clearances = line[:, 2] - np.interp(stations, stations[seen], np.median(windows, axis=1))
    into_gap, _ = KDTree(stations[seen, None]).query(stations[:, None])
    feared = clearances - UNSEEN_SLOPE * np.maximum(into_gap - SHADOW, 0)
    least = np.where(seen, clearances, np.inf).argmin()
    known = feared.min() > clearances[least] - 0.02
    return Clearance(float(clearances[least]), line[least]) if known else None, float(seen.mean())


def vegetation_clearance(cloud: Cloud, curve: Catenary, wires: Sequence[Catenary]) -> Clearance | None:
    """The least distance in 3-D. Lone points do not count, nor do bare stretches of any of `wires`."""
    line, (start, end) = curve.at(curve.spaced(0.04)), curve.ends
    tree = KDTree(line)
    for search in SEARCHES:
        leaves = cloud.along([Role.VEGETATION], start, end, search + COMPANY)
        stations, aside, above = curve.locate(leaves)
        past = np.maximum(np.maximum(curve.start - stations, stations - curve.end), 0)
        steepest = abs(curve.slope) + curve.bend * (curve.end - curve.start + 2 * search)
        at_least = np.sqrt(past**2 + aside**2 + above**2 / (1 + steepest**2))
        within = at_least.min(initial=np.inf) + 0.25
        while within < 2 * search:
            near = leaves[at_least < within + COMPANY]
            near = near[_in_company(near, wires)]
            distances, places = tree.query(near, distance_upper_bound=min(within, search))
            if np.isfinite(distances).any():
                return Clearance(float(distances.min()), line[places[distances.argmin()]])
            within += max(0.25, within / 4)
    return None


def _in_company(leaves: np.ndarray, wires: Sequence[Catenary]) -> np.ndarray:
    on_wire = np.zeros(len(leaves), bool)
    for wire in wires:
        stations, aside, above = wire.locate(leaves)
        on_wire |= (np.hypot(aside, above) < wire.tolerance) & (stations > wire.start) & (stations < wire.end)
    tree = KDTree(leaves[~on_wire], balanced_tree=False)
    distances, _ = tree.query(leaves, 3, distance_upper_bound=COMPANY)
    # A point on a wire is the wire's own, unless foliage is right beside it.
    return np.where(on_wire, distances[:, 1] < COMPANY / 3, np.isfinite(distances[:, 2]))
