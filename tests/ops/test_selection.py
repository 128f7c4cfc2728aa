import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpc import ops


def test_picks_the_first_of_the_best_unmasked_scores():
    scores = jnp.array([[1, 3, 3, 2], [9, np.nan, -5, -4], [1, 2, 3, 4]], jnp.bfloat16)
    mask = np.array([[1, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0]], bool)
    chosen = ops.select_best(scores, mask)
    assert chosen.dtype == jnp.bfloat16
    assert chosen.tolist() == [[0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]]


@pytest.mark.parametrize("temperature", [1.0, 0.3])
def test_gradient_is_the_masked_softmaxs(temperature):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=(2, 5, 20, 4)).astype(np.float32)
    mask = rng.random(scores.shape) < 0.5
    assert not mask.any(-1).all()

    def gradient(select, scores):
        return jax.jit(jax.grad(lambda s, t: (select(s, t) * weights).sum(), (0, 1)))(scores, temperature)

    found = gradient(
        lambda s, t: jax.vmap(ops.select_best, (0, 0, None))(s, mask, t), np.where(mask, scores, np.nan)
    )
    expected = gradient(lambda s, t: jax.nn.softmax(jnp.where(mask, s / t, -1e9)) * mask, scores)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5, rtol=1e-4)
