import json
import shutil
import signal

import jax
import numpy as np
import pytest

from jaxpc import checkpoints
from jaxpc.data.loader import Sampler
from jaxpc.training.logs import Log, read_history
from jaxpc.training.trainer import Trainer
from tests.scenes import GROUND, POLE, TINY, scene, write


def weights(run):
    return jax.tree.leaves(checkpoints.read_model(run)[1])


def scripted_validation(monkeypatch, scores):
    """Replace the validation mIoU with these figures, and collect the weights that got them."""
    seen, scores = [], iter(scores)

    def validate(self, variables, interval):
        seen.append(jax.tree.leaves(jax.tree.map(np.array, variables)))
        return {"val_loss": 1.0, "val_miou": next(scores), "val_oa": 1.0}

    monkeypatch.setattr(Trainer, "validate", validate)
    return seen


def test_a_run_learns_and_records_it(run):
    history = read_history(run)
    losses = [row["loss"] for row in history if "loss" in row]
    assert losses[-1] < losses[0] / 2
    assert history[-1]["val_miou"] > 0.8
    assert history[0]["accuracy"] < 0.9 < history[-2]["accuracy"] <= 1
    assert checkpoints.read_run(run).versions[0]["jax"] == jax.__version__
    assert list((run / "tensorboard").glob("events.*"))
    assert "building" in (run / "report.html").read_text(encoding="utf-8")


def test_an_interrupted_run_resumes_to_the_same_weights(jaxpc, run, data, tmp_path, monkeypatch):
    command = ["train", "--data", data, "--workdir", "again", "--steps", 200, *TINY]
    write_row = Log.write

    def interrupt(self, step, figures):
        write_row(self, step, figures)
        if step == 100:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Log, "write", interrupt)
        jaxpc(*command)
    jaxpc(*command)
    assert "resuming after step 102" in jaxpc.messages  # the step that heard of it, and the one queued behind
    assert [row["step"] for row in read_history(tmp_path / "again")] == [
        row["step"] for row in read_history(run)
    ]
    if jax.default_backend() == "cpu":  # a GPU adds in no fixed order
        jax.tree.map(np.testing.assert_array_equal, weights(tmp_path / "again"), weights(run))


@pytest.mark.parametrize("damage", ["emptied", "cut short", "one weight changed"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(jaxpc, run, data, tmp_path, damage):
    shutil.copytree(run, tmp_path / "copy")
    newest = tmp_path / "copy/checkpoints/200"
    if damage == "emptied":
        shutil.rmtree(newest)
        newest.mkdir()
    elif damage == "cut short":
        for path in newest.glob("*/**/d/*"):
            path.write_bytes(path.read_bytes()[:-40])
    else:
        card, variables = checkpoints.read_model(run)
        variables["params"]["head"]["bias"][0] += 1
        checkpoints.write_export(card, variables, tmp_path / "other")
        shutil.rmtree(newest / "best")
        (tmp_path / "other/weights").rename(newest / "best")
    assert jaxpc("info", "copy")["parameters"]
    assert "Falling back" in jaxpc.messages
    if damage == "cut short":
        jaxpc("train", "--data", data, "--workdir", "copy", "--steps", 200, *TINY)
        assert "200: the checkpoint is damaged" in jaxpc.messages
        assert "resuming after step 160" in jaxpc.messages
        if jax.default_backend() == "cpu":
            jax.tree.map(np.testing.assert_array_equal, weights(tmp_path / "copy"), weights(run))


def test_the_saved_plan_trains_through_a_curriculum_stops_early_and_keeps_the_best(
    jaxpc, run, data, tmp_path, monkeypatch
):
    plan = json.loads((run / "config.json").read_text())
    stage = {"until_epoch": 45, "size": 20, "points": 256, "loss": {"cross_entropy": 1}}
    plan["recipe"] |= {"select": "miou", "patience": 1, "epochs": 100, "curriculum": [stage]}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    seen = scripted_validation(monkeypatch, [0.3, 0.2, 0.9, 0.5, 1.0])
    result = jaxpc("train", "--config", "plan.json", "--data", data, "--workdir", "run", "--steps", 100)
    assert (result["steps"], result["best_step"]) == (80, 60)  # the fall in the first stage does not count
    jax.tree.map(np.testing.assert_array_equal, weights(tmp_path / "run"), seen[2])


def test_patience_counts_from_its_epoch(jaxpc, data, monkeypatch):
    scripted_validation(monkeypatch, [0.9, 0.1, 0.1, 0.1, 0.1])
    patient = ["recipe.select=miou", "recipe.patience=1", "recipe.epochs=10", "recipe.patience_from=6"]
    result = jaxpc("train", "--data", data, "--workdir", "run", "--steps", 100, *TINY, *patient)
    assert (result["steps"], result["best_step"]) == (80, 20)


def test_a_run_can_train_on_everything_and_keep_its_last_step(jaxpc, refusal, data):
    everything = ["benchmark.validate=false", "recipe.select=miou", "recipe.patience=1"]
    result = jaxpc("train", "--data", data, "--workdir", "run", "--steps", 50, *TINY, *everything)
    assert (result["steps"], result["best_step"], result["validation"]) == (50, 50, None)
    assert jaxpc("eval", "run", "--data", data / "val")["trained_on"] == "all"
    assert jaxpc("eval", "run")["trained_on"] == "none"
    assert "no val files" in refusal("eval", "run", "--split", "val")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_its_checkpoint(
    refusal, data, tmp_path, monkeypatch
):
    draw = Sampler.__call__

    def poisoned(self, step):
        block, labels = draw(self, step)
        return block._replace(features=block.features * (np.nan if step == 30 else 1)), labels

    monkeypatch.setattr(Sampler, "__call__", poisoned)
    assert "not finite by step 40" in refusal(
        "train", "--data", data, "--workdir", "run", "--steps", 100, *TINY
    )
    assert all(np.isfinite(leaf).all() for leaf in weights(tmp_path / "run"))


def test_fine_tuning_keeps_the_backbone_and_validates_on_part_of_one_file(jaxpc, run, tmp_path):
    points = scene(9, length=90)
    write(tmp_path / "one/tile.laz", points)
    options = ["--classes", f"ground={GROUND},upright=6+{POLE},cable=14", "--features", "none"]
    result = jaxpc(
        "train", "--data", "one/tile.laz", "--workdir", "tuned", "--init-from", run, "--steps", 40, *options
    )
    assert "not the input layers" in jaxpc.messages
    assert "outputs for ground, cable. New classes: upright" in jaxpc.messages
    assert 0.08 < result["validation"]["points"] / len(points) < 0.25
    assert all(result["validation"]["class_points"].values())
    assert result["validation"]["oa"] > 0.9
    assert jaxpc("eval", "tuned")["confusion"] == result["validation"]["confusion"]
    jaxpc("export", "tuned", "model")
    card = (tmp_path / "model/model.json").read_text().partition('"inputs"')[0]
    assert "4842" not in card
    assert "tile" not in card
    files = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert not [path for path in files if tmp_path.name.encode() in path.read_bytes()]


def test_other_arguments_or_data_leave_a_run_alone(refusal, run, data, tmp_path):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name != ".lock"}
    assert "another --steps" in refusal("train", "--data", data, "--workdir", run, "--steps", 7, *TINY)
    assert "lacks L001.ply" in refusal(
        "train", "--config", "rico.py", "--data", data, "--workdir", run, "--overwrite"
    )
    assert all(path.read_bytes() == content for path, content in before.items())
    assert "another --data" in refusal(
        "train", "--data", data / "train", "--workdir", run, "--steps", 200, *TINY
    )
    shutil.copytree(data, tmp_path / "mine")
    assert "is not a run" in refusal("train", "--data", data, "--workdir", "mine", "--overwrite")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--label-field", "kind"], "no numeric field 'kind'"),
        (["--features", "nir"], "no numeric field 'nir'"),
        (["--set", "recipe.bacth=2"], "did you mean batch"),
        (["--set", "recipe.settings.widht=2"], "no setting 'widht'"),
        (["--model", "pointless"], "no network is called"),
        (["--classes", "pole"], "pole=4"),
        (["--classes", "a=2,b=2+6"], "used twice"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(refusal, data, tmp_path, words, message):
    assert message in refusal("train", "--data", data, "--workdir", "run", *words)
    assert not (tmp_path / "run").exists()


def test_missing_data_says_where_to_get_it(refusal):
    assert "jaxpc simulate street data/rico --layout rico" in refusal("train", "--config", "rico.py")


def test_corrected_labels_do_not_pass_for_a_finished_run(jaxpc, refusal, data, tmp_path):
    shutil.copytree(data, tmp_path / "tiles")
    command = ["train", "--data", "tiles", "--steps", 1, *TINY]
    assert jaxpc(*command)["workdir"].endswith("tiles-corridor_net-seed0")
    corrected = scene(0)
    corrected["classification"][:50] = POLE
    write(tmp_path / "tiles/train/a.laz", corrected)
    assert "labels in tiles have changed" in refusal(*command)
