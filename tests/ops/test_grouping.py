import jax
import numpy as np
import pytest

from jaxpc import ops
from tests.ops.brute_force import assert_same, groups, nearest
from tests.ops.clouds import KINDS, cloud


@pytest.mark.parametrize("kind", KINDS)
def test_equals_the_serial_rule(form, kind):
    for count in (1203, 602, 17, 4, 1, 0):
        points = cloud(kind, 1203, count, seed=count)
        assert_same(ops.group_in_fours(points, count=count), groups(points, count))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [2, 16])
def test_neighbour_lists_change_nothing(kind, k):
    for count in (301, 202, 7):
        points = cloud(kind, 301, count)
        lists = ops.Neighbours.from_signed(nearest(points, k, count))
        assert_same(ops.group_in_fours(points, count=count, neighbours=lists), groups(points, count))


def test_cloud_smaller_than_a_group(form):
    assert_same(ops.group_in_fours(np.float32([[0, 0, 0], [2, 0, 0], [1, 0, 0]])), np.array([[0, 2, 1, -1]]))


def test_vmap_over_counts(form):
    points, counts = cloud("ties", 90), np.array([90, 33, 0])
    found = jax.vmap(lambda n: ops.group_in_fours(points, count=n))(counts)
    assert_same(found, np.array([groups(points, n) for n in counts]))


def test_refuses_another_clouds_neighbours():
    points = cloud("lattice", 40)
    with pytest.raises(ValueError, match="of these points"):
        ops.group_in_fours(points, neighbours=ops.Neighbours.from_signed(nearest(points[:20], 4)))
