"""Time and check each search of `jaxpc.ops` on the current device, beside pykdtree if it is installed.

python scripts/benchmarks/primitives.py [--scan FILE] [--sizes N ...] [--json]
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpc import ops

SIZES = (1024, 4096, 12_288, 100_000, 1_000_000)
CHECKED_ROWS = 16


def measure(sizes: Sequence[int] = SIZES, scan: Path | None = None) -> list[dict]:
    """One record for each primitive, kind of cloud and size. `scan` is a LAS, LAZ or [N,3] .npy file."""
    records = []
    for kind, points in _clouds(sizes, scan):
        for record in _measure_cloud(points):
            records.append(
                {"device": jax.devices()[0].device_kind, "cloud": kind, "points": len(points), **record}
            )
    return records


def _clouds(sizes: Sequence[int], scan: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    real = _read_from_the_middle_out(scan) if scan else np.empty((0, 3), np.float32)
    for size in sizes:
        centres, which = rng.uniform(-50, 50, (32, 3)), rng.integers(32, size=size)
        spread = np.geomspace(0.01, 5, 32)[which, None] * rng.normal(size=(size, 3))
        yield "clustered", (centres[which] + spread).astype(np.float32)
        yield (
            "duplicated",
            rng.uniform(-50, 50, (size // 64 + 1, 3))[rng.permutation(size) // 64].astype(np.float32),
        )
        if size <= len(real):
            yield "scan", rng.permutation(real[:size])


def _read_from_the_middle_out(scan: Path) -> np.ndarray:
    """The scan's points, recentred on one of them and sorted by distance from it in plan."""
    if scan.suffix == ".npy":
        points = np.load(scan)
    else:
        import laspy

        points = laspy.read(scan).xyz
    points = (points - points[len(points) // 2]).astype(np.float32)
    return points[np.argsort(np.hypot(points[:, 0], points[:, 1]))]


def _measure_cloud(points: np.ndarray) -> Iterator[dict]:
    coarse = points[: len(points) // 4]
    rows = np.linspace(0, len(points) - 1, CHECKED_ROWS, dtype=int)
    on_device, coarse_on_device = jax.device_put((points, coarse))

    near, timing = _time(partial(ops.knn, on_device, 16))
    correct = np.array_equal(near.index[rows], [_nearest(points, points[row], 16) for row in rows])
    yield {"primitive": "knn", **timing, "correct": correct, "pykdtree_ms": _pykdtree_ms(points, points, 16)}

    groups, timing = _time(partial(ops.group_in_fours, on_device, neighbours=near))
    yield {"primitive": "group_in_fours", **timing, "correct": _are_greedy(points, jax.device_get(groups))}

    out, timing = _time(partial(ops.interpolate, coarse_on_device, coarse_on_device, on_device))
    three = coarse[np.array([_nearest(coarse, points[row], 3) for row in rows])]
    weights = 1 / (np.linalg.norm(three - points[rows, None], axis=-1, keepdims=True) + 1e-8)
    correct = np.allclose(out[rows], (weights * three).sum(1) / weights.sum(1), atol=1e-3)
    yield {
        "primitive": "interpolate",
        **timing,
        "correct": correct,
        "pykdtree_ms": _pykdtree_ms(coarse, points, 3),
    }


def _time(job: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    """The job's result, with the time of its first call and the median of the next few."""
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 12 and sum(seconds[1:]) < 0.5):
        start = time.perf_counter()
        result = jax.block_until_ready(job())
        seconds.append(time.perf_counter() - start)
    return result, {"first_call_ms": 1e3 * seconds[0], "ms": 1e3 * statistics.median(seconds[1:])}


def _pykdtree_ms(points: np.ndarray, queries: np.ndarray, k: int) -> float | None:
    if not find_spec("pykdtree"):
        return None
    from pykdtree.kdtree import KDTree

    return _time(lambda: KDTree(points).query(queries, k))[1]["ms"]


def _nearest(points: np.ndarray, query: np.ndarray, k: int) -> np.ndarray:
    distance = sum(np.square(points - query).T, np.zeros(len(points), np.float32))
    within = np.flatnonzero(distance <= np.partition(distance, k - 1)[k - 1])
    return within[np.argsort(distance[within], kind="stable")[:k]]


def _are_greedy(points: np.ndarray, groups: ops.Neighbours) -> bool:
    """Whether the groups hold each point once, and a sample of them follows the rule."""
    members = groups.index[groups.mask]
    if not np.array_equal(np.sort(members), np.arange(len(points))):
        return False
    for row in np.linspace(0, len(points) // 4 - 1, CHECKED_ROWS, dtype=int):
        free = np.sort(members[4 * row :])
        if not np.array_equal(groups.index[row], free[_nearest(points[free], points[free[0]], 4)]):
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="a real scan: LAS, LAZ or an [N,3] .npy file")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="point counts, 16 or more")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    records = measure(arguments.sizes, arguments.scan)
    print(json.dumps(records) if arguments.json else _table(records))
    if not all(record["correct"] for record in records):
        raise SystemExit("Some results differ from brute force.")


def _table(records: list[dict]) -> str:
    columns = ["primitive", "cloud", "points", "ms", "pykdtree_ms", "first_call_ms", "correct"]
    rows: list[list] = [columns, *([record.get(column) for column in columns] for record in records)]
    cells = [
        [f"{v:.2f}" if isinstance(v, float) else "" if v is None else str(v) for v in row] for row in rows
    ]
    return "\n".join([records[0]["device"], *("".join(cell.rjust(15) for cell in row) for row in cells)])


if __name__ == "__main__":
    main()
