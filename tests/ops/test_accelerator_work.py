"""The tree that large clouds use, and limits on the plain-JAX forms' work that need no accelerator."""

import jax
import laspy
import numpy as np
import pytest

from jaxpc import ops
from jaxpc.ops import device_grouping, device_knn
from jaxpc.ops.cloud import Cloud
from tests.ops.brute_force import nearest
from tests.ops.clouds import KINDS, cloud

SIZE = device_knn.LARGEST_SCAN + 77


def assert_rows_are_exact(found, points, count, queries, rows):
    expected = nearest(points, found.index.shape[1], count, queries[rows])
    np.testing.assert_array_equal(np.where(found.mask, found.index, -1)[rows], expected)


@pytest.mark.parametrize(("kind", "count"), [*((kind, SIZE) for kind in KINDS), ("ties", 3001), ("ties", 9)])
def test_tree_equals_brute_force(kind, count):
    points = cloud(kind, SIZE, count)
    with ops.accelerator_form():
        found = ops.knn(points, 16, count=count)
    assert_rows_are_exact(found, points, count, points, np.linspace(0, count - 1, 40, dtype=int))
    assert not found.mask[count:].any()


def test_queries_that_no_box_can_prune_are_repaired():
    points = cloud("shell", SIZE + 1)[1:]
    queries = cloud("lattice", 2 * device_knn.REPAIRS_AT_ONCE + 9) / 1e4
    with ops.accelerator_form():
        found = ops.knn(points, 3, queries=queries)
    assert_rows_are_exact(found, points, None, queries, np.arange(len(queries)))


def test_no_array_of_all_pairs():
    with ops.accelerator_form():
        memory = ops.knn.lower(cloud("lattice", 12_288), 3).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 12_288**2


@pytest.mark.parametrize("kind", ["lattice", "clusters"])
def test_grouping_a_shuffled_block_takes_few_passes(kind):
    assert group(cloud(kind, 12_288)).passes <= 150


@jax.jit
def group(points):
    return device_grouping.group(Cloud.of(points, None))


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("name", ["oakland", "kitti"])
def test_work_on_a_real_scan(shared, name):
    points = np.concatenate([laspy.read(file).xyz for file in sorted(shared.glob(f"data/{name}/*/*.laz"))])
    points = (points[:1_000_000] - points[500_000]).astype(np.float32)
    block = points[np.argsort(np.hypot(points[:, 0], points[:, 1]))[:12_288]]
    assert group(np.random.default_rng(0).permutation(block)).passes <= 150

    doubtful = jax.jit(lambda points: device_knn.search_tree(points, 16, None)[1])(points.T)
    in_tree = 4 * 256  # three levels of boxes and the leaves' points
    repaired = int(doubtful.sum()) + device_knn.REPAIRS_AT_ONCE  # each costs one distance per point
    assert in_tree + repaired <= 3000
