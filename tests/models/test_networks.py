"""What holds for every network."""

import contextlib
import functools

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxpc import Block, models, ops

SMALL = {
    "ga_attention": {"encoder_widths": (8, 8, 12), "decoder_widths": (8, 8), "gate_widths": (4, 4)},
    "corridor_net": {"widths": (8, 8, 12), "depths": (1, 1, 1), "head_width": 8},
}


@functools.cache
def compiled(name, form=contextlib.nullcontext):
    """A function from a block to its logits in both modes, the new statistics and a gradient."""
    network = models.build(name, 5, SMALL[name])
    rng = np.random.default_rng(0)  # off their starting values, so that no branch is switched off
    variables = jax.tree.map(
        lambda x: x + 0.2 * rng.random(x.shape, np.float32), models.initialise(network, 3)
    )

    @jax.jit
    def run(block):
        real = (np.arange(block.xyz.shape[1]) < block.count[:, None])[..., None]

        def objective(params):
            logits, changed = network.apply(
                {**variables, "params": params}, block, True, mutable=["batch_stats"]
            )
            return (jax.nn.log_softmax(logits) * real).sum(), (logits * real, changed)

        gradient, (trained, changed) = jax.grad(objective, has_aux=True)(variables["params"])
        inferred = network.apply(variables, block, train=False) * real
        return {"inferred": inferred, "trained": trained, "statistics": changed, "gradient": gradient}

    def call(block):
        with form(), jax.default_matmul_precision("highest"):
            return jax.device_get(run(block))

    return call


def cloud(counts, points=128, seed=0):
    rng = np.random.default_rng(seed)
    xyz = rng.integers(0, 256, (2, points, 3)).astype(np.float32) / 64
    return Block(xyz, rng.random((2, points, 3), np.float32), np.int32(counts))


def assert_close(one, other):
    for key in one:
        ours, theirs = (
            np.concatenate([x.ravel() for x in jax.tree.leaves(each[key])]) for each in (one, other)
        )
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs), key


pytestmark = pytest.mark.parametrize("name", models.NETWORKS)


def test_padding_changes_nothing(name):
    block = cloud([101, 37])
    padding = (np.arange(192) >= block.count[:, None])[..., None]
    longer = Block(
        *(np.where(padding, np.nan, np.pad(x, [(0, 0), (0, 64), (0, 0)])) for x in block[:2]), block.count
    )
    result = compiled(name)(longer)
    assert_close(
        {**result, **{key: result[key][:, :128] for key in ("inferred", "trained")}}, compiled(name)(block)
    )


def test_both_forms_agree(name):
    assert_close(compiled(name, ops.accelerator_form)(cloud([128, 50])), compiled(name)(cloud([128, 50])))


def test_a_cloud_does_not_depend_on_its_batch_mates(name):
    block, other = cloud([128, 128]), cloud([128, 9], seed=1)
    mixed = jax.tree.map(lambda a, b: np.concatenate([a[:1], b[1:]]), block, other)
    np.testing.assert_allclose(
        compiled(name)(mixed)["inferred"][0], compiled(name)(block)["inferred"][0], atol=1e-5
    )


@pytest.mark.parametrize(("counts", "spread"), [([0, 0], 1), ([1, 0], 1), ([2, 15], 1), ([128, 128], 0)])
def test_tiny_and_duplicated_clouds_stay_finite(name, counts, spread):
    block = cloud(counts)
    result = compiled(name)(block._replace(xyz=block.xyz * spread))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))


def test_every_matrix_gets_a_gradient(name):
    gradient = flatten_dict(compiled(name)(cloud([128, 128]))["gradient"])
    assert not [path for path, leaf in gradient.items() if leaf.ndim == 2 and not leaf.any()]
