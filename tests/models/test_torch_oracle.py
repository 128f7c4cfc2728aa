"""GA-Attention against the PyTorch yardstick, with the same weights."""

import contextlib
import runpy

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxpc import Block, models, ops

pytestmark = pytest.mark.real_data

RENAMED = {"encoder_": "encoder.", "sampler_": "samplers.", "pooling.": "", ".kernel": ".weight"}
STATISTICS = {"norm.scale": "norm.weight", "norm.mean": "norm.running_mean", "norm.var": "norm.running_var"}


def torch_name(path):
    name = ".".join(path[1:])
    for depth in range(3):  # the yardstick lists its decoder from the coarsest level
        name = name.replace(f"gate_{depth}", f"gates.{2 - depth}")
        name = name.replace(f"decoder_{depth}", f"decoder.{2 - depth}")
    name = name.replace("pooling.score", "score.weight")
    name = name.replace("position.kernel", "position.linear.kernel")
    name = name.replace("position.bias", "position.linear.bias")
    for ours, theirs in (RENAMED | STATISTICS).items():
        name = name.replace(ours, theirs)
    return name


@pytest.mark.parametrize("form", [contextlib.nullcontext, ops.accelerator_form])
def test_logits_gradients_and_statistics_match(shared, form):
    import torch

    yardstick = runpy.run_path(str(shared / "yardsticks" / "ga_attention_torch.py"))
    torch.manual_seed(1)
    oracle = yardstick["GAAttention"]()
    for name, value in oracle.state_dict().items():
        if "norm" in name and value.is_floating_point():
            value += torch.rand_like(value) * 0.4 - 0.2
    xyz = (yardstick["street_blocks"](2, 1024) * 64).round() / 64
    features, labels = torch.rand(2, 1024, 7), torch.randint(6, (2, 1024))
    block = Block(xyz.numpy(), features.numpy(), np.array([1024, 1024]))

    network = models.GAAttention(num_classes=6)
    paths = flatten_dict(models.variable_shapes(network, 7))
    variables = unflatten_dict(
        {path: oracle.state_dict()[torch_name(path)].numpy().T.copy() for path in paths}
    )

    def objective(params):
        logits, changed = network.apply({**variables, "params": params}, block, True, mutable=["batch_stats"])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels.numpy()).mean(), (
            logits,
            changed,
        )

    with form(), jax.default_matmul_precision("highest"):
        inferred = jax.jit(network.apply)(variables, block)
        gradients, (logits, changed) = jax.jit(jax.grad(objective, has_aux=True))(variables["params"])

    expected = oracle.eval()(xyz, features, yardstick["Geometry"]())
    np.testing.assert_allclose(inferred, expected.detach(), atol=1e-5)
    expected = oracle.train()(xyz, features, yardstick["Geometry"]())
    np.testing.assert_allclose(logits, expected.detach(), atol=5e-4)
    for path, value in flatten_dict(changed).items():
        np.testing.assert_allclose(value, oracle.state_dict()[torch_name(path)], rtol=1e-4, atol=1e-5)

    torch.nn.functional.cross_entropy(expected.flatten(0, 1), labels.flatten()).backward()
    wanted = {name: value.grad.numpy().T for name, value in oracle.named_parameters()}
    found = {torch_name(path): value for path, value in flatten_dict({"params": gradients}).items()}
    assert found.keys() == wanted.keys()
    error = optax.tree.norm({name: found[name] - wanted[name] for name in wanted})
    assert error < 1e-3 * optax.tree.norm(wanted)
