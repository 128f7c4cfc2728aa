"""GA-Attention and RandLA-Net against their PyTorch yardsticks, with the same weights."""

import contextlib
import re
import runpy

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxpc import Block, models, ops, runtime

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


OPEN3D_LAYERS = {
    r"^stem\.norm": "bn0",
    r"^stem": "fc0",
    r"^encoder_": "encoder.",
    r"first\.encoder": "lse1.mlp",
    r"second\.encoder": "lse2.mlp",
    r"first": "pool1",
    r"second": "pool2",
    r"\.out": ".mlp",
    r"score$": "score_fn.0.weight",
    r"score_bias": "score_fn.0.bias",
    r"narrow": "mlp1",
    r"widen": "mlp2",
    r"^decoder\.bottleneck": "mlp",
    r"up_(\d)": lambda found: str(4 - int(found[1])),
    r"^hidden_": "fc1.",
    r"^head": "fc1.3",
    r"(?<!fc0|bn0|n\.0|orm)\.(kernel|bias)": r".conv.\1",
    r"\.norm": ".batch_norm",
    r"kernel|scale": "weight",
    r"mean|var": r"running_\g<0>",
}


def from_open3d(path, tensors):
    name = ".".join(path[1:])
    for ours, theirs in OPEN3D_LAYERS.items():
        name = re.sub(ours, theirs, name)
    value = tensors[name].numpy().squeeze().copy()
    if name.endswith("lse1.mlp.conv.weight"):
        value = value[:, [4, 5, 6, 7, 8, 9, 1, 2, 3, 0]]  # theirs: distance, offset, p_i, p_j
    return value if name.startswith("decoder") else value.T  # its decoder's convolutions are transposed


def test_randla_net_matches_open3d(shared, monkeypatch):
    import torch

    monkeypatch.syspath_prepend(shared / "yardsticks")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    yardstick = runpy.run_path(str(shared / "yardsticks" / "open3d_randlanet.py"))
    torch.manual_seed(1)
    sizes = {
        "num_layers": 5,
        "dim_output": [16, 64, 128, 256, 512],
        "sub_sampling_ratio": yardstick["RATIOS"],
    }
    oracle = yardstick["RandLANet"](num_classes=8, in_channels=6, **sizes)
    oracle.device, oracle.fc1[2].p = "cpu", 0
    for name, value in oracle.state_dict().items():
        if ("norm" in name or "bn0" in name) and value.is_floating_point():
            value += torch.rand_like(value) * 0.4 - 0.2
        elif value.ndim > 1:
            value *= 2  # or without batch statistics, little of the deep levels would reach the logits
    xyz = yardstick["street_blocks"](2, 4096)
    inputs = yardstick["inputs"](xyz)
    block = Block(xyz.numpy(), inputs["features"].numpy(), np.array([4096, 4096]))

    network = models.build("randla_net_open3d", 8, {"dropout": 0})
    paths = flatten_dict(models.variable_shapes(network, 6))
    settled = np.float32(1e6)  # batches so far, after which the running statistics move at their usual rate
    variables = unflatten_dict(
        {path: settled if path[-1] == "batches" else from_open3d(path, oracle.state_dict()) for path in paths}
    )
    assert models.parameter_count(variables) == sum(p.numel() for p in oracle.parameters())

    def both(variables, block):
        return network.apply(variables, block), network.apply(variables, block, True, mutable=["batch_stats"])

    with jax.default_matmul_precision("highest"):
        inferred, (logits, changed) = jax.jit(both, compiler_options=runtime.compiler_options())(
            variables, block
        )
    oracle.double()  # so that its own rounding is no part of the difference
    inputs |= {"features": inputs["features"].double(), "coords": [x.double() for x in inputs["coords"]]}
    with torch.no_grad():
        for ours, theirs in [(inferred, oracle.eval()(inputs)), (logits, oracle.train()(inputs))]:
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * float(theirs.abs().max()))
    for path, value in flatten_dict(changed).items():
        if path[-1] != "batches":
            np.testing.assert_allclose(value, from_open3d(path, oracle.state_dict()), rtol=1e-4, atol=1e-5)
