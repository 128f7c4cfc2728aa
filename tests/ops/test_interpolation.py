import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpc import ops
from tests.ops.brute_force import nearest
from tests.ops.clouds import cloud


def literal(points, features, queries, index):
    weights = 1 / (jnp.linalg.norm(queries[:, None] - points[index], axis=-1, keepdims=True) + 1e-8)
    return (weights * features[index]).sum(1) / weights.sum(1)


@jax.jit
def values_and_gradients(points, features, queries, count, query_count):
    out, back = jax.vjp(
        lambda *arrays: ops.interpolate(*arrays, count=count, query_count=query_count),
        points,
        features,
        queries,
    )
    return out, *back(jnp.ones_like(out))


@pytest.mark.parametrize("count", [30, 21, 2])
def test_values_and_gradients_follow_the_formula_whatever_the_padding(form, count):
    points, queries = cloud("lattice", 30, count), cloud("lattice", 80, 70)
    features = cloud("lattice", 30, count, seed=1)
    real = points[:count], features[:count], queries[:70]
    index = nearest(real[0], min(count, 3), queries=real[2])
    out, back = jax.vjp(lambda *arrays: literal(*arrays, index), *real)
    expected = out, *back(jnp.ones_like(out))
    for found, wanted in zip(
        values_and_gradients(points, features, queries, count, 70), expected, strict=True
    ):
        np.testing.assert_allclose(found[: len(wanted)], wanted, atol=2e-5, rtol=1e-4)
        np.testing.assert_array_equal(found[len(wanted) :], 0)


def test_a_query_on_a_point_takes_its_features(form):
    queries, features = cloud("lattice", 80), cloud("lattice", 30, seed=1)
    out, *gradients = values_and_gradients(queries[:30], features, queries, 30, 80)
    np.testing.assert_allclose(out[:30], features, atol=1e-5)
    assert all(np.abs(gradient).max() < 1e3 for gradient in gradients)


def test_no_real_point_gives_zeros(form):
    nothing = cloud("lattice", 30, 0)
    for array in values_and_gradients(nothing, nothing, cloud("lattice", 80), 0, 80):
        np.testing.assert_array_equal(array, 0)


def test_keeps_the_features_dtype():
    out = ops.interpolate(cloud("lattice", 30), jnp.full((30, 2), 3, jnp.bfloat16), cloud("lattice", 80))
    assert out.dtype == jnp.bfloat16 and (out == 3).all()


def test_refuses_features_of_another_cloud():
    with pytest.raises(ValueError, match="expected features"):
        ops.interpolate(cloud("lattice", 30), np.ones((29, 2)), cloud("lattice", 80))
