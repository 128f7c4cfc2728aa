import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxpc.config import Loss
from jaxpc.runtime import BATCH_AXIS
from jaxpc.training.losses import class_loss, class_weights

WEIGHTS = np.float32([1, 2, 3, 4])
EVERY_TERM = Loss(1, 1, 1)
loss = jax.jit(class_loss, static_argnums=2)


def example(seed):
    """Logits for four classes; the labels have three, and some are missing."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2, 40, 4)).astype(np.float32), rng.integers(-1, 3, (2, 40))


@pytest.mark.parametrize("seed", range(4))
def test_cross_entropy_and_focal_equal_their_formulas(seed):
    logits, labels = example(seed)
    right = np.take_along_axis(np.asarray(jax.nn.softmax(logits)), labels[..., None], -1)[labels >= 0, 0]
    expected = np.average(-np.log(right), weights=WEIGHTS[labels[labels >= 0]])
    assert loss(logits, labels, Loss(1), WEIGHTS) == pytest.approx(expected, rel=1e-5)
    expected = np.mean(-((1 - right) ** 2) * np.log(right))
    assert loss(logits, labels, Loss(0, focal=1), WEIGHTS) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_lovasz_equals_the_jaccard_loss_on_hard_predictions(seed):
    logits, labels = example(seed)
    predicted, truth = logits.argmax(-1)[labels >= 0], labels[labels >= 0]
    jaccard = [1 - np.mean((predicted == truth)[(predicted == c) | (truth == c)]) for c in range(3)]
    hard = 100 * np.eye(4, dtype=np.float32)[logits.argmax(-1)]
    assert loss(hard, labels, Loss(0, lovasz=1), WEIGHTS) == pytest.approx(np.mean(jaccard), rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_lovasz_integrates_the_jaccard_loss_over_thresholds(seed):
    logits, labels = example(seed)
    p, truth = np.asarray(jax.nn.softmax(logits), float)[labels >= 0], labels[labels >= 0]
    totals = np.zeros(3)
    for c in range(3):
        errors = np.abs((truth == c) - p[:, c])
        levels = np.sort(errors)
        for level, width in zip(levels, np.diff(levels, prepend=0), strict=True):
            totals[c] += width * (errors >= level).sum() / ((errors >= level) | (truth == c)).sum()
    assert loss(logits, labels, Loss(0, lovasz=1), WEIGHTS) == pytest.approx(totals.mean(), rel=1e-5)


def test_two_devices_give_the_loss_and_gradient_of_one():
    logits, labels = example(0)

    def whole(logits, labels):
        return jax.value_and_grad(class_loss)(logits, labels, EVERY_TERM, WEIGHTS)

    mesh, split = Mesh(np.array(jax.devices("cpu")), (BATCH_AXIS,)), P(BATCH_AXIS)
    shared = jax.shard_map(whole, mesh=mesh, in_specs=split, out_specs=(P(), split), check_vma=False)
    (one, d_one), (two, d_two) = jax.jit(whole)(logits, labels), jax.jit(shared)(logits, labels)
    assert float(two) == pytest.approx(float(one), rel=1e-5)
    np.testing.assert_allclose(d_two / 2, d_one, atol=1e-6)
    assert not np.asarray(d_one)[labels < 0].any()


def test_a_batch_without_labels_has_no_loss_or_gradient():
    logits, labels = example(0)
    value, gradient = jax.value_and_grad(loss)(logits, np.full_like(labels, -1), EVERY_TERM, WEIGHTS)
    assert value == 0
    assert not gradient.any()


def test_class_weights_are_finite_for_an_absent_class():
    np.testing.assert_allclose(class_weights(np.array([98, 2, 0]), 1, 0.02), [1, 25, 50], rtol=1e-6)
