import jax
import numpy as np
import pytest

from jaxpc import ops
from tests.ops.clouds import cloud

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs the CPU forms and two devices")


def down_and_up(weight, points, count):
    """A scalar that depends on every primitive."""
    near = ops.knn(points, 4, count=count)
    groups = ops.group_in_fours(points, count=count, neighbours=near)
    features = (points * weight)[near.index].mean(1)[groups.index]
    coarse = (ops.select_best(features[..., 0], groups.mask)[..., None] * features).sum(1)
    up = ops.interpolate(
        points[groups.index[:, 0]], coarse, points, count=(count + 3) // 4, query_count=count
    )
    return (up**2).sum()


@on_cpu
def test_jit_keeps_the_forms_apart():
    traced = jax.jit(lambda: ops.on_host())
    search = jax.jit(lambda points: ops.knn(points, 2))
    points = cloud("lattice", 20)
    assert traced() and "callback" in search.lower(points).as_text()
    with ops.accelerator_form():
        assert not traced() and "callback" not in search.lower(points).as_text()
    assert traced()


@pytest.mark.parametrize("size", [256, 50_000])
def test_accelerator_form_exports_for_cuda(size):
    with ops.accelerator_form():
        export = jax.export.export(jax.jit(jax.value_and_grad(down_and_up)), platforms=["cuda"])
        module = export(1.0, cloud("lattice", size), size).mlir_module()
    assert "callback" not in module


def test_gradients_under_shard_map_step_after_step(form):
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("batch",))
    clouds, counts = (
        np.stack([cloud("lattice", 64, seed=seed) for seed in range(4)]),
        np.array([64, 30, 3, 0]),
    )

    def total(weight, clouds, counts):
        return jax.vmap(down_and_up, (None, 0, 0))(weight, clouds, counts).sum()

    specs = jax.P(), jax.P("batch"), jax.P("batch")
    shared = jax.shard_map(
        lambda *a: jax.lax.psum(total(*a), "batch"), mesh=mesh, in_specs=specs, out_specs=jax.P()
    )
    step = jax.jit(jax.grad(shared))
    # A few steps in flight at a time: jax 0.10 deadlocks on a long queue of any CPU collectives.
    gradients = [jax.block_until_ready([step(1.0, clouds, counts) for _ in range(4)]) for _ in range(25)]
    np.testing.assert_allclose(gradients, jax.jit(jax.grad(total))(1.0, clouds, counts), rtol=1e-4)


@on_cpu
def test_shard_map_knows_that_results_differ_between_devices(form):
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("batch",))
    search = jax.shard_map(
        lambda p: ops.knn(p, 2).index, mesh=mesh, in_specs=jax.P("batch"), out_specs=jax.P()
    )
    with pytest.raises(ValueError, match="out_specs"):
        jax.jit(search).lower(cloud("lattice", 20))
