"""The true assets of a scene, and how much of each a scan saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from jaxpc.simulation.materials import CABLE, POLE, POTHOLE, VEGETATION
from jaxpc.simulation.scene import Asset, Scene

# For each kind: its class, and how far outside its shape its points lie, at most.
KINDS = {"poles": (POLE, 1.0), "spans": (CABLE, 0.07), "potholes": (POTHOLE, 0.02)}
MARGIN = 3.0  # metres that the scanner must drive before and after an asset to have passed it
SAMPLES = 600  # along an asset's shape


class Truth:
    def __init__(self, scene: Scene, speed: float) -> None:
        self._scene, self._speed = scene, speed
        self._rows: dict[tuple[int, int], tuple[Asset, dict[str, Any]]] = {}
        self._times: list[float] = []

    def watching(self, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on a scan's chunks, one for each section."""
        for index, chunk in enumerate(chunks):
            self._times = [*(self._times[:1] or chunk["gps_time"][:1]), chunk["gps_time"][-1]]
            trees = {code: _tree(chunk, code) for code in (POLE, CABLE, POTHOLE, VEGETATION)}
            for near in range(index - 2, index + 2):
                for number, asset in enumerate(self._scene.section(near).assets):
                    _, row = self._rows.setdefault((near, number), (asset, {**asset.facts, "points": 0}))
                    _tally(asset, row, trees)
            yield chunk

    def assets(self) -> dict[str, list[dict[str, Any]]]:
        """Those that the scan hit or drove past, with the keys of `jaxpc inventory --json`."""
        driven = (self._times[1] - self._times[0]) * self._speed
        found: dict[str, list[dict[str, Any]]] = {kind: [] for kind in KINDS}
        for asset, row in self._rows.values():
            stations, _ = self._scene.route.locate(asset.shape)
            passed = bool(stations.min() > MARGIN and stations.max() < driven - MARGIN)
            if passed or row["points"]:
                found[asset.kind].append({**row, "passed": passed, "shape": asset.shape.round(4).tolist()})
        return found


def _tree(chunk: np.ndarray, code: int) -> KDTree:
    chosen = np.flatnonzero(chunk["classification"] == code)
    xyz = np.column_stack([chunk[axis][chosen] for axis in "xyz"])
    return KDTree(xyz, leafsize=64, balanced_tree=False, compact_nodes=False)


def _tally(asset: Asset, row: dict[str, Any], trees: dict[int, KDTree]) -> None:
    code, reach = KINDS[asset.kind]
    if asset.kind == "potholes":
        inside = shapely.contains_xy(shapely.Polygon(asset.shape).buffer(reach), trees[code].data[:, :2])
        row["points"] += int(inside.sum())
        return
    places = np.linspace(0, len(asset.shape) - 1, SAMPLES)
    line = np.column_stack([np.interp(places, np.arange(len(axis)), axis) for axis in asset.shape.T])
    distances, _ = KDTree(line).query(trees[code].data, distance_upper_bound=reach)
    row["points"] += int(np.isfinite(distances).sum())
    if asset.kind == "spans":
        known = row["vegetation_clearance"] or np.inf
        bound = min(known, trees[VEGETATION].query(line[::50])[0].min()) + 1e-9
        least = min(known, trees[VEGETATION].query(line, distance_upper_bound=bound)[0].min())
        row["vegetation_clearance"] = float(least) if np.isfinite(least) else None
