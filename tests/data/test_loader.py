import dataclasses

import numpy as np
import pytest

from jaxpc import UserError, io, recipes
from jaxpc.config import Benchmark, PointClass
from jaxpc.data.blocks import make_block
from jaxpc.data.centres import centres_for
from jaxpc.data.cutting import level_floor
from jaxpc.data.feeding import batches
from jaxpc.data.loader import Sampler
from jaxpc.data.store import Store
from jaxpc.data.summary import summarise
from jaxpc.training.holdout import choose_holdout
from tests.scenes import scene, write

BENCHMARK = Benchmark("toy", tuple(PointClass(str(code), code) for code in (2, 6, 14, 65)), ("a.laz",))
RECIPE = recipes.corridor_net(0.1, ())
BLOCKS = dataclasses.replace(RECIPE.blocks, points=256)


def prepare(path, benchmark=BENCHMARK):
    summary = summarise(io.open_points(path), (), "classification")
    return Store.prepare([summary], benchmark, (), 0.1, path.parent / "stores")


@pytest.fixture
def store(tmp_path):
    return prepare(write(tmp_path / "a.laz", scene(0, length=120)))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("way", ["random", "each_file", "potentials"])
def test_a_batch_depends_only_on_seed_and_step(store, workers, way):
    centres = centres_for(store, dataclasses.replace(RECIPE, centres=way, blocks=BLOCKS, batch=2), (), 0)
    sampler = Sampler(store, RECIPE.inputs, BLOCKS, range(2), 0, centres, RECIPE.augmentation)
    with batches(sampler, range(3, 8), workers) as stream:
        drawn = [block.xyz for block, _ in stream]
    np.testing.assert_array_equal(drawn, [sampler(step)[0].xyz for step in range(3, 8)])
    np.testing.assert_array_equal(drawn[0][1:], dataclasses.replace(sampler, slots=[1])(3)[0].xyz)
    assert not np.array_equal(drawn[0], drawn[1])
    assert not np.array_equal(drawn[0], dataclasses.replace(sampler, seed=1)(3)[0].xyz)


def test_labels_stay_with_their_points_and_padding_has_none(store):
    blocks = dataclasses.replace(BLOCKS, shape="square", size=6, points=2048)
    block, labels = Sampler(store, RECIPE.inputs, blocks, range(8), 0)(0)
    np.testing.assert_array_equal(labels >= 0, np.arange(2048) < block.count[:, None])
    assert np.abs(block.xyz[..., :2]).max() <= 3
    assert block.xyz[labels == 0, 2].max() < 0.1 < 6.5 < block.xyz[labels == 2, 2].min()


def test_strays_do_not_take_over_the_samples(tmp_path):
    points = scene(0, length=120)
    points["y"][:200] += 60 * np.arange(1, 201)
    block, _ = Sampler(prepare(write(tmp_path / "a.laz", points)), RECIPE.inputs, BLOCKS, range(100), 0)(0)
    assert np.mean(block.count == BLOCKS.points) > 0.95


def test_the_held_out_part_is_apart_and_has_every_class(store):
    train, val = (store.view([choose_holdout(store, ["a.laz"])], within) for within in (False, True))
    np.testing.assert_array_equal(train.tile_counts + val.tile_counts, store.tile_counts)
    np.testing.assert_allclose(val.tile_counts.sum(0) / store.tile_counts.sum(0), 0.15, atol=0.06)
    rng = np.random.default_rng(0)

    def rows(part):
        windows = (part.draw_point(0, rng) for _ in range(30))
        return {row for window, seed in windows for row in window.square(seed, 300).rows.tolist()}

    assert not rows(train) & rows(val)


def test_a_changed_file_gets_a_new_store(tmp_path):
    points = scene(0)
    before = prepare(write(tmp_path / "a.laz", points)).tile_counts.sum(0)
    points["classification"] = points["classification"][::-1]
    assert (prepare(write(tmp_path / "a.laz", points)).tile_counts.sum(0) != before).any()


def test_an_undeclared_code_is_reported_with_file_and_count(tmp_path):
    benchmark = dataclasses.replace(BENCHMARK, classes=BENCHMARK.classes[:3])
    with pytest.raises(UserError, match=r"a\.laz.*65 \(360 points\)"):
        prepare(write(tmp_path / "a.laz", scene(0)), benchmark)


def test_the_papers_seven_channels():
    recipe = recipes.ga_attention(0.05, ("red", "green", "blue", "intensity"))
    points = np.float32([[60, 80, 240, 0, 0.1, 0.2, 0.3, 0.4], [0, -100, 230, 1, 0, 0, 0, 0]])
    level_floor(points)
    block, _ = make_block([points], 1, recipe.inputs, recipe.blocks)
    np.testing.assert_allclose(block.xyz[0, :2], [[3, 4, 0.5], [0, -5, 0]], rtol=1e-6)
    expected = [5 / 7.07, np.arctan2(4, 3) / np.pi, 0.5 / 20, 0.1, 0.2, 0.3, 0.4]
    np.testing.assert_allclose(block.features[0, 0], expected, rtol=1e-6)
