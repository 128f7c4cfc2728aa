import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpc.ops import Neighbours
from jaxpc.ops.attention import attend

QUICK = {"xla_backend_optimization_level": 0}


def case(points, k, c, e, h, q):
    """Neighbours, with short rows and a run of empty ones, and the float arguments."""
    rng = np.random.default_rng(k)
    found = rng.integers(0, 2 * k, points) * (np.arange(points) < points // 2)
    found[-1] = k
    mask = np.arange(k) < found[:, None]
    shapes = (30, c), (30, c + h), (points, k, e), (e, h), (h,), (h + q, c + h), (points, k, q)
    arrays = [np.float32(rng.integers(-64, 65, shape) / 64) for shape in shapes]
    arrays[4] += 2**-13  # keeps the activation off its corner
    return Neighbours(np.int32(rng.integers(30, size=mask.shape) * mask), mask), arrays


def fast(near, slope, values, scores, edges, kernel, bias, weights, cues):
    return attend(values, scores, near, edges, (kernel, bias), weights, cues=cues, slope=slope)


def literal(near, slope, values, scores, edges, kernel, bias, weights, cues):
    out = np.zeros((len(edges), scores.shape[1]))
    for i in np.flatnonzero(near.mask[:, 0]):
        real = near.mask[i]
        g = edges[i, real] @ kernel + bias
        g, j = np.maximum(g, slope * g), near.index[i, real]
        score = scores[j] + np.hstack([g, cues[i, real]]) @ weights
        odds = np.exp(score - score.max(0))
        out[i] = (odds / odds.sum(0) * np.hstack([values[j], g])).sum(0)
    return out


@pytest.mark.parametrize(("sizes", "slope"), [((41, 21, 5, 10, 11, 2), 0.2), ((37, 8, 16, 8, 8, 0), 0)])
def test_values_and_gradients_equal_the_formula(form, sizes, slope):
    near, arrays = case(*sizes)
    rng = np.random.default_rng(0)
    expected = literal(near, slope, *map(np.float64, arrays))
    d_out = rng.normal(size=expected.shape).astype(np.float32)

    def both(*arrays):
        out, pullback = jax.vjp(lambda *arrays: fast(near, slope, *arrays), *arrays)
        return out, pullback(d_out)

    spoilt = [np.where(near.mask[..., None], x, np.nan) if x.ndim == 3 else x for x in arrays]
    with jax.default_matmul_precision("highest"):
        out, gradients = jax.jit(both, compiler_options=QUICK)(*spoilt)
    np.testing.assert_allclose(out, expected, atol=2e-5)
    for which, gradient in enumerate(gradients):
        moved, direction = list(map(np.float64, arrays)), rng.normal(size=gradient.shape)
        moved[which] += 1e-8 * direction
        change = ((literal(near, slope, *moved) - expected) * d_out).sum() / 1e-8
        np.testing.assert_allclose((np.asarray(gradient) * direction).sum(), change, rtol=1e-3, atol=1e-3)


def test_shared_weights_get_the_whole_gradient_under_vmap_and_shard_map(form):
    near, (values, *rest) = case(9, 4, 8, 3, 8, 0)
    clouds = np.stack([values, -values, 2 * values, values**2])

    def total(weights, clouds):
        return jnp.square(jax.vmap(lambda x: fast(near, 0.2, x, *rest[:4], weights, None))(clouds)).sum()

    shared = jax.shard_map(
        lambda *a: jax.lax.psum(total(*a), "batch"),
        mesh=jax.sharding.Mesh(jax.devices()[:2], ("batch",)),
        in_specs=(jax.P(), jax.P("batch")),
        out_specs=jax.P(),
    )
    found, expected = (jax.jit(jax.grad(f), compiler_options=QUICK)(rest[4], clouds) for f in (shared, total))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_huge_score_wins_and_a_nan_shows(form):
    near, (values, scores, *rest) = case(9, 4, 8, 3, 8, 0)
    winner = near.index[-1, 2]
    scores[winner, :2] = 1e20, np.nan
    out = fast(near, 0.2, values, scores, *rest)[-1]
    assert out[0] == pytest.approx(values[winner, 0], abs=1e-6) and np.isnan(out[1])


def test_shapes_that_disagree_are_refused():
    near, (values, scores, *rest) = case(9, 4, 8, 3, 8, 0)
    with pytest.raises(ValueError, match="expected scores"):
        fast(near, 0.2, values, scores[:-1], *rest)
