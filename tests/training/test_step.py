import dataclasses
import functools
import re

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from jax.sharding import Mesh

from jaxpc import Block, models, ops
from jaxpc.config import Loss, Optimiser
from jaxpc.config_files import load_config
from jaxpc.layers.dropout import Dropout
from jaxpc.runtime import BATCH_AXIS
from jaxpc.training.optimiser import Descent, learning_rate
from jaxpc.training.orthogonal import ENTRY_SIZE, orthogonalise
from jaxpc.training.step import Moment, Stepper

SMALL = {"encoder_widths": (8, 8), "decoder_widths": (8,), "gate_widths": (4,)}


def stepper(network, devices):
    return Stepper(
        network, load_config("rico.py").recipe, np.ones(6, np.float32), Mesh(np.array(devices), (BATCH_AXIS,))
    )


def test_one_device_and_two_take_the_same_step():
    rng = np.random.default_rng(0)
    xyz = rng.integers(0, 256, (2, 64, 3)).astype(np.float32) / 64
    block = Block(xyz, rng.random((2, 64, 3), np.float32), np.int32([64, 41]))
    labels = np.where(np.arange(64) < block.count[:, None], rng.integers(6, size=(2, 64)), -1)
    network = models.GAAttention(6, **SMALL)
    variables, results = models.initialise(network, 3), []
    for count in (1, 2):
        steps = stepper(network, jax.devices("cpu")[:count])
        state = steps.to_devices(steps.initial_state(variables))
        state, figures = steps.update(Loss(0.5, 0.3, 0.2))(state, Moment.of(0, 1, seed=0), block, labels)
        gradient = optax.tree.get(state.optimiser, "mu")
        results.append(jax.device_get((figures["loss"], gradient, state.variables["batch_stats"])))
    jax.tree.map(lambda one, two: np.testing.assert_allclose(one, two, rtol=1e-3, atol=1e-6), *results)


def test_the_papers_step_lowers_for_cuda_without_a_host_callback():
    recipe = load_config("rico.py").recipe
    network = models.build(recipe.network, 6, recipe.settings)
    steps = stepper(network, jax.devices()[:1])
    state = steps.initial_state(models.variable_shapes(network, 7))
    block = Block(
        np.empty((16, 12288, 3), np.float32), np.empty((16, 12288, 7), np.float32), np.empty(16, np.int32)
    )
    with ops.accelerator_form():
        traced = steps.update(recipe.loss).trace(
            state, Moment.of(0, 1, seed=0), block, np.empty((16, 12288), np.int32)
        )
        program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "dot_general" in program
    assert "callback" not in program
    assert "12288x12288" not in program


class Linear(nn.Module):
    """No batch norm, so the parts of a batch do not affect each other."""

    dropout: float

    @nn.compact
    def __call__(self, block, train):
        return nn.Dense(6)(Dropout(self.dropout)(block.features, train))


def linear_step(devices, recipe, network):
    rng = np.random.default_rng(0)
    block = Block(np.zeros((8, 64, 3), np.float32), rng.random((8, 64, 3), np.float32), np.full(8, 64))
    labels = rng.integers(6, size=(8, 64))
    steps = Stepper(network, recipe, np.ones(6, np.float32), Mesh(np.array(devices), (BATCH_AXIS,)))
    state = steps.to_devices(steps.initial_state(network.init(jax.random.key(0), block, False)))
    rows = steps.feed(jax.tree.map(lambda x: x[steps.slots()], (block, labels)), stopping=False)
    state, figures = steps.update(Loss())(state, Moment.of(0, 1, seed=0), *rows)
    return jax.device_get((figures["loss"], optax.tree.get(state.optimiser, "mu")))


def test_accumulated_parts_give_the_whole_gradient_and_dropout_ignores_the_devices():
    whole, devices = dataclasses.replace(load_config("rico.py").recipe, batch=8), jax.devices("cpu")
    parts, close = (
        dataclasses.replace(whole, accumulate=2),
        functools.partial(np.testing.assert_allclose, rtol=1e-4),
    )
    jax.tree.map(close, linear_step(devices, parts, Linear(0)), linear_step(devices[:1], whole, Linear(0)))
    dropped = linear_step(devices, parts, Linear(0.5))
    jax.tree.map(close, dropped, linear_step(devices[:1], parts, Linear(0.5)))
    assert dropped[0] != pytest.approx(linear_step(devices, parts, Linear(0))[0], rel=1e-3)


def test_devices_gather_only_the_errors_that_lovasz_ranks():
    network = models.CorridorNet(6, widths=(8, 8), depths=(1, 1), head_width=8)
    steps = stepper(network, jax.devices("cpu"))
    block = Block(np.empty((2, 64, 3), np.float32), np.empty((2, 64, 5), np.float32), np.empty(2, np.int32))
    state = steps.initial_state(models.variable_shapes(network, 5))
    lowered = steps.update(Loss(lovasz=1)).lower(
        state, Moment.of(0, 1, 0), block, np.empty((2, 64), np.int32)
    )
    program = lowered.compile({"xla_backend_optimization_level": 0}).as_text()
    gathered = [line.partition(" all-gather")[0] for line in program.splitlines() if " all-gather(" in line]
    shapes = {
        tuple(sorted(map(int, shape.split(",")))) for shape in re.findall(r"\[([\d,]+)\]", " ".join(gathered))
    }
    assert shapes == {(6, 128)}


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        (Optimiser(1, warmup=0.2, least_rate=0.1), [0.5, 1, 0.55, 0.1]),
        (Optimiser(1, schedule="steps", decay=0.5, decay_every=15, least_rate=0.1), [1, 0.5, 0.1, 0.1]),
        (Optimiser(1, schedule="steps", decay=0.1, decay_at=(50, 80)), [1, 1, 0.1, 0.01]),
    ],
)
def test_schedules(settings, rates):
    np.testing.assert_allclose(learning_rate(settings, 100, np.float32([0.1, 0.2, 0.6, 1])), rates, rtol=1e-5)


def test_sgd_with_decay_momentum_and_a_slower_layer():
    descent = Descent(Optimiser(weight_decay=0.5, method="sgd", momentum=0.9, rate_factors={"off": 0.1}))
    params = {"main": {"kernel": np.float32([2])}, "offsets": {"kernel": np.float32([2])}}
    params, state = descent.step(params, np.float32([1, 1]), descent.initial_state(params), 0.1)
    params, _ = descent.step(params, np.float32([1, 1]), state, 0.1)
    expected = [1.8 - 0.1 * (0.9 * 2 + 1.9), 1.98 - 0.01 * (0.9 * 2 + 1.99)]
    np.testing.assert_allclose(np.concatenate(jax.tree.leaves(params)), expected, rtol=1e-6)


def test_orthogonal_steps_keep_their_singular_vectors_and_lose_their_sizes():
    rng = np.random.default_rng(0)
    shapes = {"tall": (48, 20), "wide": (32, 40), "narrow": (3, 40), "head": (32, 16)}
    steps = {name: {"kernel": rng.normal(size=shape).astype(np.float32)} for name, shape in shapes.items()}
    for name, after in orthogonalise(steps).items():
        before, after = steps[name]["kernel"], np.asarray(after["kernel"])
        if name in ("narrow", "head"):
            np.testing.assert_array_equal(after, before)
            continue
        left, _, right = np.linalg.svd(before, full_matrices=False)
        sizes = left.T @ after @ right.T / (ENTRY_SIZE * max(before.shape) ** 0.5)
        np.testing.assert_allclose(sizes, np.diag(sizes.diagonal().clip(0.65, 1.25)), atol=1e-2)
