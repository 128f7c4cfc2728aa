"""Losses over the labelled points, or objects, of the whole batch, on however many devices.

P points and C classes: `log_p` is [P, C] log-probabilities, and `truth` is [P, C] one-hot, with a
row of zeros for an unlabelled point.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpc.block import UNLABELLED, ObjectLabels
from jaxpc.config import Loss
from jaxpc.layers.signals import Signals
from jaxpc.ops.sorting import argsort
from jaxpc.runtime import BATCH_AXIS, sharing_batch, sum_over_devices

FOCAL_POWER = 2


def class_weights(counts: np.ndarray, power: float, offset: float) -> np.ndarray:
    """A class without points gets the weight of the rarest that has some."""
    shares = counts / counts.sum() + offset
    return (np.maximum(shares, shares[shares > 0].min()) ** -power).astype(np.float32)


def training_loss(logits: Array, signals: Signals, labels: Any, terms: Loss, weights: Array) -> Array:
    """The loss of a network's logits, and of the further logits and penalties that it sowed."""
    classes, of_points = labels if isinstance(labels, ObjectLabels) else (labels, labels)
    total = class_loss(logits, classes, terms, weights)
    for each in signals.auxiliary:
        truth = jnp.where(each.real, jnp.take_along_axis(of_points, each.index, 1), UNLABELLED)
        own_weights = weights if of_points is classes else jnp.ones(each.logits.shape[-1])
        total += each.weight * class_loss(each.logits, truth, Loss(per_point=terms.per_point), own_weights)
    return total + sum(_ratio(*penalty) for penalty in signals.penalties)


def accuracy(logits: Array, labels: Any) -> Array:
    classes = labels.classes if isinstance(labels, ObjectLabels) else labels
    return _ratio((logits.argmax(-1) == classes).sum(), (classes != UNLABELLED).sum())


def class_loss(logits: Array, labels: Array, terms: Loss, weights: Array) -> Array:
    log_p = jax.nn.log_softmax(logits.reshape(-1, logits.shape[-1]).astype(jnp.float32))
    truth = jax.nn.one_hot(labels.ravel(), logits.shape[-1])
    total = terms.cross_entropy * cross_entropy(log_p, truth, weights, terms)
    for weight, term in [(terms.focal, focal), (terms.lovasz, lovasz)]:
        if weight:
            total += weight * term(log_p, truth)
    return total


def cross_entropy(log_p: Array, truth: Array, weights: Array, terms: Loss) -> Array:
    target = truth * (1 - terms.smoothing) + (1 - truth) * (terms.smoothing / (truth.shape[1] - 1))
    weight = (truth * weights).sum(1, keepdims=True)
    return _ratio(-(weight * target * log_p).sum(), (truth if terms.per_point else weight).sum())


def focal(log_p: Array, truth: Array) -> Array:
    log_right = (truth * log_p).sum(1)
    return _ratio(-((1 - jnp.exp(log_right)) ** FOCAL_POWER * log_right).sum(), truth.sum())


def lovasz(log_p: Array, truth: Array) -> Array:
    """Lovász-softmax (Berman et al., 2018), averaged over the classes present."""
    errors = (jnp.abs(truth - jnp.exp(log_p)) * truth.sum(1, keepdims=True)).T
    ranked = jax.lax.stop_gradient((errors, truth.T))
    if sharing_batch():  # an error's weight depends on its rank among all devices' errors
        slopes = _jaccard_slopes(*jax.lax.all_gather(ranked, BATCH_AXIS, axis=1, tiled=True))
        slopes = jax.lax.dynamic_slice_in_dim(
            slopes, jax.lax.axis_index(BATCH_AXIS) * len(truth), len(truth), 1
        )
    else:
        slopes = _jaccard_slopes(*ranked)
    losses, actual = sum_over_devices(jnp.stack([(errors * slopes).sum(1), truth.sum(0)]))
    return jnp.where(actual > 0, losses, 0).sum() / jnp.maximum((actual > 0).sum(), 1)


def _jaccard_slopes(errors: Array, truth: Array) -> Array:
    """How much each point adds to its class's Jaccard loss as errors are counted from the largest: [C, P]."""
    order = argsort(-errors)
    truth = jnp.take_along_axis(truth, order, 1)
    actual, missed = truth.sum(1, keepdims=True), truth.cumsum(1)
    union = actual + jnp.arange(1, truth.shape[1] + 1) - missed
    # The difference of consecutive losses in closed form, as subtracting them would leave rounding noise.
    slopes = jnp.where(truth > 0, 1, (actual - missed) / jnp.maximum(union - 1, 1)) / union
    return jnp.put_along_axis(slopes, order, slopes, 1, inplace=False)


def _ratio(total: Array, weight: Array) -> Array:
    total, weight = sum_over_devices(jnp.stack([total, weight]))
    return total / jnp.maximum(weight, 1e-6)
