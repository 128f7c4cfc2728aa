import json

import h5py
import numpy as np
import pytest

from jaxpc import UserError, load, recipes
from jaxpc.config import Benchmark, PointClass
from jaxpc.data.objects import ObjectSampler, named_objects, split_objects
from jaxpc.io.object_files import read_objects
from tests.models.small.graphs import SMALL
from tests.scenes import read, scene, write

RECIPE = recipes.object_recipe_for("dgcnn")
BENCHMARK = Benchmark("toy", (PointClass("post", 3), PointClass("slab", 7)), ("train.h5",), objects=True)


def objects(path, count=40, seed=0, **changes):
    """Upright posts (3) and flat slabs (7), with y up. The first ten points of each are background."""
    rng = np.random.default_rng(seed)
    label = np.resize([3, 7], count)
    data = rng.normal(size=(count, 100, 3)) * np.where(label[:, None, None] == 3, [0.1, 1, 0.1], [1, 0.1, 1])
    arrays = {"data": data + 50, "label": label, "mask": np.tile(np.arange(100) // 10 - 1, (count, 1))}
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update({name: values for name, values in (arrays | changes).items() if values is not None})
    return path


def test_an_epoch_shows_each_object_once_upright_and_in_the_unit_ball(tmp_path):
    every = named_objects(BENCHMARK, [objects(tmp_path / "train.h5")])
    block, labels = ObjectSampler(every, RECIPE.inputs, RECIPE.blocks, 40, range(40), 0)(1)
    xyz = block.xyz[:, :100]
    assert len(np.unique(xyz.std(1).round(5), axis=0)) == 40
    np.testing.assert_allclose(np.linalg.norm(xyz, axis=2).max(1), 1, rtol=1e-5)
    np.testing.assert_allclose(xyz.mean(1), 0, atol=1e-5)
    np.testing.assert_array_equal(xyz.std(1).argmax(1) == 2, labels.classes == 0)
    assert [(labels.masks == value).sum() for value in (0, 1)] == [400, 3600]


def test_validation_objects_are_apart_and_of_every_class(tmp_path):
    objects(tmp_path / "train.h5")
    train, val = (split_objects(BENCHMARK, tmp_path, split) for split in ("train", "val"))
    assert (np.bincount(train.classes).tolist(), np.bincount(val.classes).tolist()) == ([17, 17], [3, 3])
    assert not {each.tobytes() for each in train.points} & {each.tobytes() for each in val.points}
    assert len(split_objects(BENCHMARK.read_with(validate=False), tmp_path, "train").classes) == 40


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": None}, "expected `data`"),
        ({"data": np.zeros((40, 100, 6))}, r"it has .*\(40, 100, 6\)"),
        ({"data": np.full((40, 100, 3), np.nan)}, "object 0 has a coordinate"),
        ({"label": np.zeros(39)}, "`label` has the shape"),
        ({"label": None}, "no `label`"),
        ({"label": np.full(40, 5)}, "not among the classes: 5"),
    ],
)
def test_a_bad_file_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=rf"bad\.h5.*{message}"):
        named_objects(BENCHMARK, [objects(tmp_path / "bad.h5", **changes)])


def test_a_network_for_the_other_task_is_refused(refusal, data, tmp_path):
    objects(tmp_path / "things/train.h5")
    assert "kpconv does not classify objects" in refusal("train", "--data", "things", "--model", "kpconv")
    assert "dgcnn does not label scans" in refusal("train", "--data", data, "--model", "dgcnn")


@pytest.mark.slow
def test_a_classifier_trains_scores_exports_and_predicts(jaxpc, tmp_path):
    objects(tmp_path / "things/train.h5")
    test = objects(tmp_path / "things/test.h5", count=11, seed=1)
    settings = [f"recipe.settings.{name}={json.dumps(value)}" for name, value in SMALL["dgcnn"].items()]
    small = ["--set", *settings, "recipe.batch=8", "recipe.blocks.points=64", "recipe.select=last"]
    jaxpc("train", "--data", "things", "--model", "dgcnn", "--workdir", "run", "--steps", 100, *small)
    jaxpc("export", "run", "model")
    for words in (["run"], ["model", "--data", "things"], ["model", "--data", test]):
        scores = jaxpc("eval", *words)
        assert (scores["oa"], scores["points"], scores["trained_on"]) == (1, 11, "none")
    assert jaxpc("eval", "run", "--split", "val")["trained_on"] == "validation"

    truth = read_objects(test)
    jaxpc("predict", "model", objects(tmp_path / "new.h5", 11, seed=1, label=None), "--output", "labelled.h5")
    np.testing.assert_array_equal(read_objects(tmp_path / "labelled.h5").codes, truth.codes)
    np.testing.assert_array_equal(load("model").predict(truth.points), truth.codes)
    slab = scene(0)[:100]
    slab["x"], slab["y"], slab["z"] = truth.points[1].T
    jaxpc("predict", "model", write(tmp_path / "slab.laz", slab), "--output", "labelled.laz")
    np.testing.assert_array_equal(read(tmp_path / "labelled.laz"), np.full(100, 7))
