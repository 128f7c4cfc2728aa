import dataclasses
import re

import pytest

from jaxpc import UserError
from jaxpc.config import Optimiser
from jaxpc.config_files import load_config, override, write_json
from jaxpc.training.schedule import phases


@pytest.mark.parametrize("name", ["rico.py", "oakland.py"])
def test_bundled_configs_load_anywhere_and_round_trip(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(name)
    write_json(tmp_path / "config.json", config)
    assert load_config("config.json") == config


def test_rico_is_the_papers_recipe(jaxpc):
    config = load_config("rico.py")
    recipe, benchmark = config.recipe, config.benchmark
    stages = [
        (p.steps, p.blocks.size, p.blocks.points, dataclasses.astuple(p.loss)[:3])
        for p in phases(recipe, 750)
    ]
    assert stages == [
        (range(40), 3, 4096, (1, 0, 0)),
        (range(40, 60), 5, 8192, (0.5, 0.3, 0.2)),
        (range(60, 750), 10, 12288, (0.5, 0.3, 0.2)),
    ]
    assert (recipe.batch, recipe.patience, recipe.select, recipe.inputs.channels) == (16, 100, "loss", 7)
    assert recipe.optimiser == Optimiser(1e-3, 1e-4, warmup=0, clip=None, method="adamw", schedule="cosine")
    assert [len(split) for split in (benchmark.train, benchmark.val, benchmark.test)] == [8, 3, 6]
    assert jaxpc("info", "--config", "rico.py")["parameters"] == 572_061


@pytest.mark.parametrize("steps", [1, 2, 13, 100, 10_000])
def test_a_budget_holds_every_step_once_and_ends_in_the_last_stage(steps):
    recipe = load_config("rico.py").recipe
    fitted = phases(recipe, steps)
    assert [step for phase in fitted for step in phase.steps] == list(range(steps))
    assert fitted[-1].blocks == recipe.blocks


def test_overrides_reach_nested_fields():
    changes = ["recipe.curriculum.0.size=4", "benchmark.label_field=Kind", "recipe.settings.temperature=2"]
    config = override(load_config("rico.py"), changes)
    assert config.recipe.curriculum[0].size == 4
    assert (config.benchmark.label_field, config.recipe.settings) == ("Kind", {"temperature": 2})


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("recipe.bacth=4", "did you mean batch"),
        ("recipe.batch=many", "recipe.batch: Input should be a valid integer"),
        ("recipe.batch=0", "greater than 0"),
        ("recipe.batch", "dotted.field=value"),
        ("recipe.epochs=50", "before `epochs`"),
        ("benchmark.classes.1.code=5", "used twice"),
    ],
)
def test_a_bad_override_names_the_field(assignment, message):
    with pytest.raises(UserError, match=re.escape(message)):
        override(load_config("rico.py"), [assignment])


def test_a_misspelt_field_in_a_file_is_named(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("from jaxpc.config import Loss\ndef get_config():\n    return Loss(focall=1)\n")
    with pytest.raises(UserError, match=r"mine\.py.*focall: no such field"):
        load_config(str(path))
