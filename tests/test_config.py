import dataclasses
import re
from pathlib import Path

import pytest

from jaxpc import UserError
from jaxpc.config import Optimiser
from jaxpc.config_files import load_config, override, write_json
from jaxpc.recipes import FOR_SCANS
from jaxpc.training.plan import adapt_config
from jaxpc.training.request import Request
from jaxpc.training.schedule import phases

BUNDLED = [path.name for path in sorted(Path(__file__).parents[1].glob("configs/[!_]*.py"))]


@pytest.mark.parametrize("name", [*BUNDLED, "rico:no_intensity", "potholes.py:with_s3dis"])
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


def recipe_of(name, **arguments):
    return adapt_config(load_config(name), Request(**arguments), None).recipe


def test_a_model_brings_its_own_recipe_on_that_benchmark():
    assert {recipe_of("rico.py", model=name).epochs for name in ("u_next", "eyenet", "umamba")} == {750}
    assert recipe_of("toronto3d.py", model="u_next").epochs == 100
    assert recipe_of("rico.py", model="u_next", features=["rgb"]).inputs.channels == 6
    rail, rooms = (recipe_of(name, model="pointnet2") for name in ("railcloud.py", "s3dis.py"))
    assert (rail.blocks.size, rail.blocks.points, rail.centres) == (10, 8192, "each_file")
    assert (rooms.blocks.size, rooms.blocks.points, rooms.centres) == (1, 4096, "random")
    assert recipe_of("scanobjectnn.py", model="pointnet2").settings == {"classify": True}
    assert recipe_of("railcloud.py:no_intensity", model="kpconv").inputs.features == ()


@pytest.mark.parametrize("name", [name for name in BUNDLED if name != "scanobjectnn.py"])
def test_every_segmenter_has_a_recipe_on_every_benchmark(name):
    for network in FOR_SCANS:
        assert recipe_of(name, model=network).network == network
        assert recipe_of(name, model=network, recipe="eyenet").network == network


def test_the_large_corridor_net_keeps_the_rest_of_its_benchmarks_recipe(monkeypatch):
    monkeypatch.setattr("jaxpc.runtime.on_cpu", lambda: False)
    recipe = recipe_of("railcloud.py", model="corridor_net")
    assert (recipe.batch, recipe.epoch_steps) == (32, 1_000)


def test_an_unknown_variant_lists_the_others():
    with pytest.raises(UserError, match=r"s3dis\.py.*'area_1', 'area_2'"):
        load_config("s3dis.py:area_7")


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
