import jax
import numpy as np
import optax
from jax.sharding import Mesh

from jaxpc import Block, models, ops
from jaxpc.config import Loss
from jaxpc.config_files import load_config
from jaxpc.runtime import BATCH_AXIS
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
