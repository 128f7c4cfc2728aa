import jax
import numpy as np
import pytest

from jaxpc.ops.moments import moments


@pytest.mark.parametrize("share", [0, 0.7])
def test_moments_and_their_gradient_equal_numpy(form, share):
    rng = np.random.default_rng(0)
    real = rng.random(333) < share
    rows = np.where(real[:, None], 500 + rng.integers(-64, 65, (333, 11)) / 64, np.nan)
    d_mean, d_products = np.float32(rng.normal(size=11)), np.float32(rng.normal(size=(11, 11)))
    with jax.default_matmul_precision("highest"):
        found, pullback = jax.vjp(lambda rows: moments(rows, real), np.float32(rows))
        (gradient,) = pullback((d_mean, d_products))

    count = max(real.sum(), 1)
    mean = rows[real].sum(0) / count
    centred = rows[real] - mean
    np.testing.assert_allclose(found[0], mean, rtol=1e-6)
    np.testing.assert_allclose(found[1], centred.T @ centred, atol=1e-3)
    np.testing.assert_allclose(
        gradient[real], d_mean / count + centred @ (d_products + d_products.T), atol=5e-3
    )
    assert not gradient[~real].any()
