"""Each search of `jaxpc.ops` on several clouds, beside pykdtree where that is installed and can do it."""

from collections.abc import Iterator
from importlib.util import find_spec

import jax
import numpy as np

from benchmarks.primitive_cases import CASES, Case
from benchmarks.results import Goal, Results, Row
from benchmarks.settings import Settings
from benchmarks.timing import median_seconds, timed
from jaxpc import io

SECONDS = 0.3  # for each timing, unless three calls take longer
KNN_GOAL_FROM = 12_000  # points


def measure(settings: Settings) -> Results:
    if unknown := set(settings.primitives) - set(CASES):
        raise SystemExit(f"No primitive is called {unknown.pop()}; there are {', '.join(CASES)}")
    clouds, ratios = list(_clouds(settings)), []
    for name in settings.primitives or CASES:
        case, most = CASES[name]
        for kind, points in [(kind, points) for kind, points in clouds if len(points) <= most]:
            row = {"primitive": name, "cloud": kind, "points": len(points), **_time(case(points))}
            if name == "knn" and len(points) >= KNN_GOAL_FROM and row["pykdtree ms"]:
                ratios.append((row["ms"] / row["pykdtree ms"], f"{len(points):,} points, {kind}"))
            yield row
    if ratios:
        ratio, cloud = max(ratios)
        yield Goal(f"kNN, k = 16, at its worst: {cloud}", ratio, "x pykdtree's time", most=1.3)


def _clouds(settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
    rng, most = np.random.default_rng(0), max(settings.sizes)
    scan = next(io.open_points(settings.inputs.survey(most)).chunks(size=most)).xyz
    scan = scan - scan[len(scan) // 2]
    scan = scan[np.argsort(np.hypot(scan[:, 0], scan[:, 1]))]
    for size in settings.sizes:
        centres, which = rng.uniform(-50, 50, (32, 3)), rng.integers(32, size=size)
        spread = np.geomspace(0.01, 5, 32)[which, None] * rng.normal(size=(size, 3))
        clouds = {
            f"{settings.inputs.origin} scan": rng.permutation(scan[:size]),
            "clustered": centres[which] + spread,
            "duplicated": rng.uniform(-50, 50, (size // 64 + 1, 3))[rng.permutation(size) // 64],
        }
        yield from ((kind, np.ascontiguousarray(points, np.float32)) for kind, points in clouds.items())


def _time(case: Case) -> Row:
    def run() -> object:
        return jax.block_until_ready(case.run())

    result, first = timed(run)
    row = {"ms": 1e3 * median_seconds(run, SECONDS), "pykdtree ms": None, "first call ms": 1e3 * first}
    if case.tree and find_spec("pykdtree"):
        from pykdtree.kdtree import KDTree

        points, queries, k = case.tree
        row["pykdtree ms"] = 1e3 * median_seconds(lambda: KDTree(points).query(queries, k), SECONDS)
    return row | {"correct": bool(case.check(jax.device_get(result)))}
