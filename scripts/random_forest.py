"""The classical baseline: a random forest on eigenvalue and height features at five scales.

Usage: python scripts/random_forest.py RUN. It trains and scores on the classes, features and split of
a jaxpc run, on every original test point. Needs scikit-learn, and holds whole files in memory.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

from jaxpc import io, metrics
from jaxpc.block import UNLABELLED
from jaxpc.checkpoints import RunRecord, read_run
from jaxpc.data.files import read_options
from jaxpc.data.labels import class_index
from jaxpc.data.layouts import Download

NEIGHBOURS, SCALES, TREES, POINTS_PER_CLASS = 20, 5, 100, 20_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = read_run(parser.parse_args().run)
    if run is None:
        parser.error("that folder is not a run")
    features, labels, _ = zip(*_split(run, "train"), strict=True)
    x, y = np.concatenate(features), np.concatenate(labels)
    rng, classes = np.random.default_rng(0), len(run.model.names)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(y == c))[:POINTS_PER_CLASS] for c in range(classes)]
    )
    # Common classes are capped to save time, and weighted back up by the root of what was left out.
    weights = np.sqrt(np.maximum(np.bincount(y[y != UNLABELLED], minlength=classes) / POINTS_PER_CLASS, 1))
    forest = RandomForestClassifier(TREES, n_jobs=-1, random_state=0).fit(x[rows], y[rows], weights[y[rows]])

    confusion = np.zeros((classes, classes), np.int64)
    for x, _, (truth, voxel) in _split(run, "test"):
        confusion += metrics.confusion_matrix(truth, forest.predict(x)[voxel], classes)
    print(metrics.score_table(metrics.scores(confusion, run.model.names)))


def _split(run: RunRecord, split: str) -> list[tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]]:
    """For each file: the features and class of one point per voxel, and every point's class and voxel."""
    benchmark, inputs = run.config.benchmark, run.config.recipe.inputs
    index, files = class_index(benchmark.classes, benchmark.ignore), []
    for path in Download(benchmark, Path(run.data)).files(split):
        source = io.open_points(path, read_options(benchmark))
        (points,) = source.chunks([benchmark.label_field, *inputs.features], size=10**9)
        truth = np.array(
            [index.get(code, UNLABELLED) for code in points.fields[benchmark.label_field].tolist()]
        )
        kept, voxel = _thin(points.xyz, inputs.grid / 2)
        columns = [points.fields[name][kept, None] for name in inputs.features]
        columns += [_shape(points.xyz[kept], inputs.grid / 2 * 2**scale) for scale in range(SCALES)]
        files.append((np.hstack(columns, dtype=np.float32), truth[kept], (truth, voxel)))
    return files


def _thin(xyz: np.ndarray, grid: float) -> tuple[np.ndarray, np.ndarray]:
    cells = ((xyz - xyz.min(0)) // grid).astype(np.int64)
    _, kept, voxel = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), True, True)
    return kept, voxel


def _shape(xyz: np.ndarray, grid: float) -> np.ndarray:
    """Shape and height in the neighbourhood of each point's voxel, among the cloud thinned to `grid`."""
    kept, voxel = _thin(xyz, grid)
    cloud = xyz[kept]
    near = cloud[KDTree(cloud).query(cloud, min(NEIGHBOURS, len(cloud)), workers=-1)[1]]
    centred = near - near.mean(1, keepdims=True)
    values, vectors = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)
    small, middle, large = values.clip(1e-12).T
    ratios = [
        (large - middle) / large,
        (middle - small) / large,
        small / large,
        small / (small + middle + large),
    ]
    shape = np.column_stack(
        [*ratios, large, np.abs(vectors[:, 2, 0]), np.abs(vectors[:, 2, 2]), near[..., 2].std(1)]
    )
    column = cloud[KDTree(cloud[:, :2]).query(cloud[:, :2], near.shape[1], workers=-1)[1], 2]
    levels = np.column_stack(
        [pick(z, axis=1) for z in (near[..., 2], column) for pick in (np.min, np.mean, np.max)]
    )
    return np.hstack([shape[voxel], xyz[:, 2:] - levels[voxel]])


if __name__ == "__main__":
    main()
