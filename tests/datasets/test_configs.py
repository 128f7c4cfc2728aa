"""Every bundled config trains and scores on its simulated layout, with a small form of its own network."""

import json
from pathlib import Path

import pytest

from jaxpc.simulation import write_survey
from tests.models.small import randla, sampling
from tests.test_config import BUNDLED

pytestmark = pytest.mark.slow
GUARD = randla.SMALL["potholeguard"]
# The scene, its points and the network's settings.
CASES = {
    "oakland.py": ("street", 30_000, {}),
    "rico.py": ("street", 85_000, {}),
    "toronto3d.py": ("street", 60_000, {}),
    "railcloud.py": ("railway", 40_000, sampling.SMALL["convpoint"]),
    "s3dis.py": ("rooms", 24_000, GUARD),
    "scanobjectnn.py": ("objects", 92_160, GUARD),
    "potholes.py": ("potholes", 67_000, GUARD),
}


def train(jaxpc, config, settings):
    changes = [f"recipe.settings.{name}={json.dumps(value)}" for name, value in settings.items()]
    changes += ["recipe.batch=2", "recipe.blocks.points=512"]
    return jaxpc("train", "--config", config, "--steps", 3, "--set", *changes)["workdir"]


@pytest.mark.parametrize("config", BUNDLED)
def test_a_config_trains_and_scores(jaxpc, config):
    (scene, points, settings), name = CASES[config], config.removesuffix(".py")
    write_survey(scene, Path("data", name), points, 0, name)
    run = train(jaxpc, config, settings)
    scores = jaxpc("eval", run)
    assert (scores["trained_on"], jaxpc("eval", run, "--split", "val")["trained_on"]) == (
        "none",
        "validation",
    )
    jaxpc("export", run, "model")
    Path("data", name).rename("moved")
    assert jaxpc("eval", "model", "--data", "moved")["confusion"] == scores["confusion"]


def test_the_mix_of_rooms_and_frames_trains_and_labels_both(jaxpc):
    write_survey("potholes", Path("data/potholes"), 67_000, 0, "potholes")
    write_survey("rooms", Path("data/s3dis"), 24_000, 0, "s3dis")
    run = train(jaxpc, "potholes.py:with_s3dis", GUARD)
    counts = jaxpc("eval", run)["class_points"]
    assert len(counts) == 14
    assert min(counts.values()) > 0
    inputs = [next(Path("data").rglob("Area_5")), "data/potholes/dataset3"]
    written = jaxpc("predict", run, *inputs, "--output", "labelled")
    assert (len(written["written"]), written["points"]) == (7, sum(counts.values()))
    assert len(jaxpc("predict", run, *inputs, "--output", "labelled")["skipped"]) == 7
