"""The sizes of the networks built on RandLA-Net, and their own operators against literal NumPy."""

import jax
import numpy as np
import pytest

from jaxpc import Block, models
from jaxpc.errors import UserError
from jaxpc.layers.level import Level
from jaxpc.layers.randla import ResidualBlock
from jaxpc.layers.random_levels import Pyramid, Run
from jaxpc.layers.signals import SIGNALS, Signals
from jaxpc.models.eyenet import Connection, Merge
from jaxpc.models.potholeguard import Augmenter, RefinedBlock
from jaxpc.models.randla_net import RailCloudBlock
from jaxpc.models.scf_net import SCFBlock
from tests.models.small.randla import SMALL

slow = pytest.mark.slow
RNG, REAL, K = np.random.default_rng(0), 19, 5
XYZ, X, OTHER = (RNG.normal(size=(24, width)).astype(np.float32) for width in (3, 4, 4))
P, QUICK = XYZ[:REAL], {"xla_backend_optimization_level": 0}


def nearest(queries, points, k):
    return np.argsort(np.linalg.norm(queries[:, None] - points, axis=-1))[:, :k]


def join(*parts):
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], -1)


def norm(v):
    return np.linalg.norm(v, axis=-1, keepdims=True)


NEAR = nearest(P, P, K)
OFFSET = P[:, None] - P[NEAR]
POSITIONS = join(P[:, None], P[NEAR], OFFSET, norm(OFFSET))


def leaky(x, slope=0.2):
    return np.where(x > 0, x, slope * x)


def linear(p, x):
    return x @ p["kernel"] + p["bias"]


def unit(p, x, slope=0.2):
    """With the running statistics that `run` sets."""
    return leaky((linear(p, x) - 0.5) / np.sqrt(0.5 + 1e-6) * p["norm"]["scale"] + p["norm"]["bias"], slope)


def softmax_sum(scores, values, axis):
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    return (odds * values).sum(axis) / odds.sum(axis)


def pooling(p, x, edges, *cues, slope=0.2):
    g = unit(p["encoder"], edges, slope)
    v = join(x[NEAR], g)
    return unit(p["out"], softmax_sum(join(v, *cues) @ p["score"], v, 1), slope), g


def run(module, inputs):
    """Random parameters, and the module's output for `inputs()` with them."""
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs(), False))
    params = jax.tree.map(lambda x: RNG.normal(0, 0.5, x.shape).astype(np.float32), shapes["params"])
    statistics = jax.tree.map(lambda x: np.full(x.shape, 0.5, np.float32), shapes["batch_stats"])
    apply = jax.jit(lambda variables: module.apply(variables, *inputs(), False), compiler_options=QUICK)
    with jax.default_matmul_precision("highest"):
        return params, np.asarray(apply({"params": params, "batch_stats": statistics}))


def run_block(module):
    params, out = run(module, lambda: (Level.search(XYZ[None], np.int32([REAL]), K), X[None]))
    return params, out[0, :REAL]


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "channels", "classes", "count"),
    [
        ("randla_net", {}, 6, 13, 4_993_141),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("randla_net", {"widths": (16, 64, 128, 256), "ratios": (4, 4, 4, 4)}, 3, 19, 1_241_379),
                ("randla_net_open3d", {}, 7, 6, 4_994_870),
                ("randla_net_railcloud", {}, 4, 8, 1_300_280),
                ("u_next", {}, 6, 13, 5_622_711),
                ("eyenet", {}, 6, 13, 20_723_897),
                ("scf_net", {}, 6, 13, 12_147_309),
                ("potholeguard", {}, 6, 13, 15_236_029),
                ("potholeguard", {"augmenter": False}, 6, 13, 13_911_837),
            ]
        ),
    ],
)
def test_parameter_counts(name, settings, channels, classes, count):
    network = models.build(name, classes, settings)
    assert models.parameter_count(models.variable_shapes(network, channels)) == count


def test_residual_block():
    p, ours = run_block(ResidualBlock(6))
    b, g = pooling(p["first"], unit(p["narrow"], X[:REAL]), POSITIONS)
    y, _ = pooling(p["second"], b, g)
    assert_close(ours, leaky(unit(p["widen"], y, 1) + unit(p["shortcut"], X[:REAL], 1)))


def test_railcloud_block_gathers_its_neighbours_features():
    p, ours = run_block(RailCloudBlock(6))
    b, _ = pooling(p["first"], leaky(linear(p["narrow"], X[:REAL])), POSITIONS, slope=0)
    y, _ = pooling(p["second"], b, POSITIONS, slope=0)
    assert_close(ours, leaky(linear(p["widen"], y) + unit(p["shortcut"], X[:REAL], 1), 0.01))


@pytest.mark.parametrize("refined", [False, True])
def test_scf_block_and_potholeguards_refinement(refined):
    def angles(v):
        return np.stack(
            [np.arctan2(v[..., 1], v[..., 0]), np.arctan2(v[..., 2], norm(v[..., :2])[..., 0])], -1
        )

    def cues(f):
        return np.exp(-norm(OFFSET)), 0.1 * np.exp(-np.abs(f[:, None] - f[NEAR]).mean(-1, keepdims=True))

    p, ours = run_block(RefinedBlock(6, repeats=2) if refined else SCFBlock(6))
    own, centroid = P[:, None], P[NEAR].mean(1, keepdims=True)
    a = unit(p["narrow"], X[:REAL])
    edges = join(angles(OFFSET) - angles(own - centroid), norm(OFFSET), own, P[NEAR])
    b, g = pooling(p["first"], a, edges, *cues(a))
    y, _ = pooling(p["second"], b, g, *cues(b))
    if refined:
        r = join(P[NEAR] - centroid, centroid, norm(P[NEAR] - centroid), norm(own - centroid))
        y = unit(p["refine_1"], unit(p["refine_0"], unit(p["centroid"], join(r, y[NEAR])).max(1)), 0)
    local = unit(p["widen"], y, 1) + unit(p["shortcut"], X[:REAL], 1)
    ratio = norm(OFFSET).max(1) ** 3 / norm(P).max() ** 3
    assert_close(ours, leaky(join(local, unit(p["place"], join(P, ratio), 1))))


def test_feature_augmenter():
    p, ours = run(Augmenter(3), lambda: (X[None], np.arange(24)[None] < 7))
    x = X[:7]
    blend = unit(p["blend"], unit(p["blend_hidden"], join(x, x.max(0))))
    assert_close(ours[0, :7], x + unit(p["change"], unit(p["change_hidden"], blend - x), 1))


def test_eyenet_connects_the_shared_rows_alone():
    p, ours = run(Connection(), lambda: ([X[None], OTHER[None]], Run(np.int32([5]), 6)))
    f = unit(p["fuse"], join(X[:5], OTHER[:5]), 1)
    t = unit(p["expand"], unit(p["squeeze"], f))
    for stream, x, found in zip(("central", "peripheral"), (X, OTHER), ours, strict=True):
        q = unit(p[f"{stream}_query"], t)
        k = unit(p[f"{stream}_key"], join(t, q, softmax_sum(q, q, 0)))
        a = jax.nn.sigmoid(unit(p[f"{stream}_gate"], softmax_sum(k, k, 0), 1))
        assert_close(found[0], np.vstack([f * (1 + a), x[5:]]))


def test_eyenet_merges_its_streams_in_the_blocks_order():
    # Of 35 real points, 20 are the centre, 5 of those are shared, and 15 are the ring.
    p, ours = run(Merge(), lambda: (X[None], OTHER[None], np.int32([35]), 42))
    parts = ("shared", join(X[:5], OTHER[:5])), ("centre", X[5:20]), ("ring", OTHER[5:20])
    z = unit(p["mix"], np.vstack([unit(p[name], x, 1) for name, x in parts]), 1)
    assert_close(
        ours[0, :35], z * jax.nn.sigmoid(linear(p["gate"], leaky(linear(p["gate_hidden"], z.mean(0)))))
    )


def test_a_pyramid_keeps_the_start_of_each_run():
    def down_and_up():
        pyramid = Pyramid.of(XYZ[None], [Run(np.int32([7]), 8), Run(np.int32([12]), 16)], [4], [K])
        return pyramid.levels[1], pyramid.down(0, X[None]), pyramid.parents[0]

    (coarse, pooled, parents), kept = jax.jit(down_and_up, compiler_options=QUICK)(), [0, 1, 7, 8, 9]
    assert coarse.size == 5
    np.testing.assert_array_equal(coarse.xyz[0, :5], P[kept])
    np.testing.assert_array_equal(pooled[0, :5], X[NEAR[kept]].max(1))
    np.testing.assert_array_equal(parents[0, :REAL], nearest(P, P[kept], 1)[:, 0])


@slow
def test_u_next_supervises_each_later_node_on_its_own_points():
    network = models.build("u_next", 3, SMALL["u_next"] | {"widths": (2, 2, 2), "ratios": (4, 4)})
    variables = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), models.variable_shapes(network, 4))

    def supervised(block):
        emitted = Signals.of(network.apply(variables, block, mutable=[SIGNALS])[1]).auxiliary
        return [(each.index, each.real, each.weight) for each in emitted]

    found = jax.jit(supervised, compiler_options=QUICK)(Block(XYZ[None], X[None], np.int32([REAL])))
    assert [index[real].tolist() for index, real, _ in found] == [list(range(n)) for n in (REAL, 5, REAL)]
    assert [weight for *_, weight in found] == pytest.approx([0.1] * 3)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("randla_net", {"widths": (16, 64)}, "ratios needs 2"),
        ("scf_net", {"widths": (16, 63), "ratios": (4, 4)}, "even numbers"),
        ("eyenet", {"neighbours": (16,)}, "neighbours needs 5"),
        ("eyenet", {}, "batch of 2"),
        ("potholeguard", {"classify": True}, "batch of 2"),
    ],
)
def test_what_cannot_train_is_refused(name, settings, cause):
    with pytest.raises(UserError, match=cause):
        models.build(name, 3, settings).init(
            jax.random.key(0), Block(XYZ[None], X[None], np.int32([REAL])), True
        )
