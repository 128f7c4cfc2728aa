import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import jaxpc as library
from jaxpc.__main__ import COMMANDS
from tests.scenes import features, positions, read, scene, write


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_no_jax(command):
    words = [sys.executable, "-X", "importtime", "-m", f"jaxpc.{command}", "--help"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert f"jaxpc {command}" in result.stdout
    assert "jax" not in {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_an_export_stands_alone_and_labels_as_its_run(jaxpc, run, model, tmp_path):
    jaxpc("export", run, "model")
    shutil.move("model", "moved")
    points = scene(7)
    jaxpc("predict", "moved", write(tmp_path / "in.laz", points), "--output", "out.laz")
    expected = model.predict(positions(points), **features(points))
    np.testing.assert_array_equal(read(tmp_path / "out.laz"), expected)
    assert np.mean(expected == points["classification"]) > 0.95
    assert library.load("moved").digest == model.digest
    assert str(run.parents[1]) not in (tmp_path / "moved/model.json").read_text()
    assert jaxpc("info", "moved")["classes"] == {
        "2": "ground",
        "6": "building",
        "14": "cable",
        "65": "pothole",
    }


def test_export_replaces_only_an_export_and_only_when_told(jaxpc, refusal, run, tmp_path):
    jaxpc("export", run, "model")
    assert "--overwrite" in refusal("export", run, "model")
    jaxpc("export", run, "model", "--overwrite")
    (tmp_path / "model/notes.txt").write_text("mine")
    assert "left alone" in refusal("export", run, "model", "--overwrite")
    assert "holds the run" in refusal("export", run, run.parent, "--overwrite")
    assert (tmp_path / "model/notes.txt").exists()


def test_a_newer_or_damaged_model_is_refused(jaxpc, refusal, run, tmp_path):
    jaxpc("export", run, "model")
    card = tmp_path / "model/model.json"
    original = card.read_text()
    card.write_text(json.dumps({**json.loads(original), "format_version": 99}))
    assert "format version 99" in refusal("info", "model")
    card.write_text(original)
    shutil.rmtree(tmp_path / "model/weights")
    assert "damaged" in refusal("info", "model")
    assert "not a run or an exported model" in refusal("eval", "nowhere")


def test_info_describes_a_file_from_its_points(jaxpc, tmp_path):
    points = scene(0)
    (facts,) = jaxpc("info", write(tmp_path / "a.las", points, "EPSG:26917"))["files"]
    assert facts["points"] == len(points)
    assert facts["max_metres"] == pytest.approx(positions(points).max(0), abs=1e-3)
    assert "17N" in facts["crs"]
    assert 20 < facts["points_per_square_metre"] < 30
    counts = dict(zip(*np.unique_counts(points["classification"]), strict=True))
    assert {each["code"]: each["points"] for each in facts["classes"]} == counts
