import jax
import numpy as np
import pytest

from jaxpc.ops.cells import grid_pool, windows
from jaxpc.ops.feature_knn import feature_knn
from tests.ops.clouds import cloud

KINDS = ["lattice", "ties", "duplicates", "one_point", "line"]


def cubes(points, side, shift=0.0):
    return np.floor(points / np.float32(side) + np.float32(shift))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("side", "shift"), [(3 / 64, 0.0), (41 / 64, 0.0), (2.0, 0.5)])
def test_windows_equal_brute_force(kind, side, shift):
    for count, query_count in [(90, 120), (31, 50), (0, 7), (9, 0)]:
        points, queries = cloud(kind, 90, count), cloud(kind, 120, query_count, seed=1)
        own = windows(points, side, shift=shift, count=count)
        other = windows(points, side, shift=shift, count=count, queries=queries, query_count=query_count)
        for found, asking in [(own, points[:count]), (other, queries[:query_count])]:
            order, start, length = jax.device_get(found)
            same = (cubes(asking, side, shift)[:, None] == cubes(points[:count], side, shift)).all(-1)
            for row, at, size in zip(same, start, length, strict=False):
                np.testing.assert_array_equal(order[at : at + size], np.flatnonzero(row))
            assert not length[len(asking) :].any()


def test_points_on_a_face_stay_there_when_the_side_is_a_constant():
    points = np.arange(200, dtype=np.float32)[:, None] * np.float32([41 / 64, 0, 0])
    assert (jax.jit(lambda points: windows(points, 41 / 64))(points).length == 1).all()


@pytest.mark.parametrize("kind", KINDS)
def test_grid_pool_equals_brute_force(kind):
    for count in (90, 31, 1, 0):
        points, members = cloud(kind, 90, count), {}
        for number, cube in enumerate(cubes(points[:count], 1.5)):
            members.setdefault(tuple(cube), []).append(number)
        centres, cell = np.zeros((90, 3)), np.full(90, -1)
        for number, inside in enumerate(members.values()):
            centres[number], cell[inside] = points[inside].mean(0), number
        found = grid_pool(points, 1.5, 40, count=count)
        np.testing.assert_allclose(found.points, centres[:40], atol=1e-5)
        np.testing.assert_array_equal(found.cell, cell)
        assert found.occupied == len(members)


def test_a_barycentre_shares_its_gradient_among_its_points():
    points = np.float32([[[0.25] * 3, [5, 5, 5], [0.5] * 3, [np.nan] * 3]])
    gradient = jax.jit(jax.vmap(jax.grad(lambda p: grid_pool(p, 1.0, 2, count=3).points.sum())))(points)
    np.testing.assert_array_equal(gradient[0, :, 0], [0.5, 1, 0.5, 0])


def test_cells_and_feature_knn_under_shard_map():
    def search(points):
        return windows(points, 2.0, queries=points[:9]), grid_pool(points, 2.0, 9), feature_knn(points, 3)

    clouds, spec = np.stack([cloud("lattice", 30, seed=seed) for seed in range(2)]), jax.P("clouds")
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:2]), ("clouds",))
    shared = jax.jit(jax.shard_map(jax.vmap(search), mesh=mesh, in_specs=spec, out_specs=spec))(clouds)
    jax.tree.map(
        lambda both, one: np.testing.assert_allclose(np.asarray(both)[1], one), shared, search(clouds[1])
    )
