import jax
import numpy as np
import pytest

from jaxpc import ops
from jaxpc.ops.neighbours import nearest_leading
from tests.ops.brute_force import assert_same, nearest
from tests.ops.clouds import KINDS, cloud


@pytest.mark.parametrize("kind", KINDS)
def test_equals_brute_force(form, kind):
    for count in (601, 433, 17, 16, 5, 1, 0):
        points = cloud(kind, 601, count, seed=count)
        assert_same(ops.knn(points, 16, count=count), nearest(points, 16, count))


@pytest.mark.parametrize("kind", KINDS)
def test_other_queries_equal_brute_force(form, kind):
    for count, query_count in [(150, 601), (97, 300), (2, 9), (0, 5), (150, 0)]:
        points, queries = cloud(kind, 150, count), cloud(kind, 601, query_count, seed=1)
        found = ops.knn(points, 3, count=count, queries=queries, query_count=query_count)
        assert_same(found, nearest(points, 3, count, queries, query_count))


@pytest.mark.parametrize("kind", KINDS)
def test_nearest_leading_point_equals_brute_force(form, kind):
    for count, leading in [(601, 150), (433, 9), (5, 2), (5, 0), (0, 0)]:
        points = cloud(kind, 601, count, seed=count)
        found = nearest_leading(points, ops.knn(points, 16, count=count), 150, leading, count)
        assert_same(found, nearest(points, 1, leading, points, count))


@pytest.mark.parametrize(("size", "k"), [(1, 1), (3, 7), (200, 1), (200, 37)])
def test_any_k_even_beyond_the_cloud(form, size, k):
    points = cloud("ties", size)
    assert_same(ops.knn(points, k), nearest(points, k))


def test_query_count_alone_limits_the_rows():
    points = cloud("lattice", 40)
    assert_same(ops.knn(points, 2, count=30, query_count=7), nearest(points, 2, 30, points, 7))


def test_count_is_clamped(form):
    points = cloud("lattice", 601)
    assert_same(ops.knn(points, 16, count=700), nearest(points, 16))
    assert_same(ops.knn(points, 16, count=-3), nearest(points, 16, 0))


def test_broken_real_points_leave_the_others_alone(form):
    points = cloud("lattice", 601) + 50
    points[-3:] = [[np.nan] * 3, [np.inf] * 3, [-3e38] * 3]
    index, mask = ops.knn(points, 16, count=601)
    np.testing.assert_array_equal(index[:-3], nearest(points[:-3], 16))
    assert mask.all() and index.max() == 600


def test_nested_vmap_over_some_arguments(form):
    clouds, queries = np.stack([cloud("ties", 90, seed=seed) for seed in range(3)]), cloud("ties", 20)
    counts = np.array([90, 2])
    over_counts = jax.vmap(lambda points, n: ops.knn(points, 4, count=n, queries=queries), (None, 0))
    found = jax.vmap(over_counts, (0, None))(clouds, counts)
    assert_same(found, np.array([[nearest(points, 4, n, queries) for n in counts] for points in clouds]))


@pytest.mark.parametrize("kind", ["lattice", "one_point"])
def test_cloud_large_enough_for_threads(kind):
    points = cloud(kind, 70_001)
    rows = np.arange(0, len(points), 1750)
    found = ops.knn(points, 5)
    assert found.mask.all()
    np.testing.assert_array_equal(found.index[rows], nearest(points, 5, queries=points[rows]))


@pytest.mark.parametrize(
    ("shape", "k", "count", "message"),
    [
        ((2, 9, 3), 2, None, "one cloud"),
        ((9, 2), 2, None, "one cloud"),
        ((0, 3), 2, None, "N > 0"),
        ((9, 3), 0, None, "at least 1"),
        ((9, 3), 2, np.array([4, 5]), "scalar count"),
    ],
)
def test_refuses_bad_arguments(shape, k, count, message):
    with pytest.raises(ValueError, match=message):
        ops.knn(np.zeros(shape), k, count=count)
