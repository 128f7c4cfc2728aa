"""The runs behind a table: each is trained if need be, then scored on its test files once."""

import dataclasses
import hashlib
import json
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxpc import io, runtime
from jaxpc.atomic import atomic
from jaxpc.config import SPLITS, Config, Recipe
from jaxpc.config_files import load_config
from jaxpc.console import say
from jaxpc.data.layouts import Download
from jaxpc.formats import RUN_FILE
from jaxpc.inference.evaluation import evaluate_split
from jaxpc.inference.loading import load
from jaxpc.training.launch import run_name, train
from jaxpc.training.logs import read_history
from jaxpc.training.plan import adapt_config
from jaxpc.training.request import Request
from paper_tables.published import Row, Table

SMALL_BATCH, SMALL_BLOCK = 4, 2_048  # with a budget on a CPU, where a full batch may not even fit in memory
RESULT_FILE = "test.json"


class Terms(NamedTuple):
    """What the user asked for, for every row."""

    data: Path
    workdir: Path
    seeds: tuple[int, ...]
    steps: int | None
    minutes: float | None
    set: list[str]
    six_fold: bool
    full_blocks: bool
    overwrite: bool

    @property
    def shrinks(self) -> bool:
        return bool(self.steps or self.minutes) and not self.full_blocks and runtime.on_cpu()

    def settings_of(self, row: Row) -> list[str]:
        """Those for every network, and those given as NETWORK:FIELD=VALUE for this one."""
        return [setting for network, setting in map(scoped, self.set) if network in (None, row.model)]


def scoped(assignment: str) -> tuple[str | None, str]:
    parts = re.fullmatch(r"(\w+):(.*)", assignment, re.DOTALL)
    return (parts[1], parts[2]) if parts else (None, assignment)


class Run(NamedTuple):
    request: Request
    config: Config
    folder: Path


def plan(table: Table, row: Row, terms: Terms) -> list[list[Run]]:
    """For each seed, the run of each fold."""
    variants = [f"area_{number}" for number in range(1, 7)] if terms.six_fold else [row.variant]

    def run(variant: str, seed: int) -> Run:
        name = table.config + (f":{variant}" if variant else "")
        given = load_config(name)
        request = Request(name, terms.data, row.model, steps=terms.steps, minutes=terms.minutes, seed=seed)
        small = _shrinking(adapt_config(given, request, None).recipe) if terms.shrinks else []
        request = dataclasses.replace(request, set=[*row.settings, *small, *terms.settings_of(row)] or None)
        config = adapt_config(given, request, None)
        return Run(request, config, terms.workdir / (run_name(config) + row.suffix))

    return [[run(variant, seed) for variant in variants] for seed in terms.seeds]


def result_of(run: Run, terms: Terms, grids: Sequence[float]) -> dict[str, Any]:
    """Its size and speed, and under "scores" a confusion matrix and a time for each grid."""
    path, inputs = run.folder / RESULT_FILE, _inputs(run, terms.data)
    result = json.loads(path.read_text()) if path.exists() and not terms.overwrite else {}
    if result.get("stamp") != _stamp(run, inputs):
        say(f"\n== {run.folder.name}")
        trained = _train(run, terms)
        if result.get("epoch_seconds") == trained["epoch_seconds"]:  # then no step was taken here
            trained["hardware"] = result["hardware"]
        result = trained | {"stamp": _stamp(run, inputs), "scores": {}}
    for grid in (None, *grids):
        if (key := str(grid or "own")) not in result["scores"]:
            result["scores"][key] = _score(run, terms.data, grid)
            with atomic(path) as partial:
                partial.write_text(json.dumps(result))
    jax.clear_caches()  # a table's compiled programs add up to gigabytes
    return result


def _shrinking(recipe: Recipe) -> list[str]:
    sizes = {"batch": min(recipe.batch, SMALL_BATCH), "blocks.points": min(recipe.blocks.points, SMALL_BLOCK)}
    sizes |= {f"curriculum.{stage}.points": SMALL_BLOCK for stage in range(len(recipe.curriculum))}
    return [f"recipe.{name}={value}" for name, value in sizes.items()]


def _train(run: Run, terms: Terms) -> dict[str, Any]:
    store = terms.workdir / ".store"
    result = train(run.request, run.folder, terms.overwrite, time.perf_counter(), store=store, scoring=False)
    recipe = run.config.recipe
    rates = [row["points_per_second"] for row in read_history(run.folder) if "points_per_second" in row]
    epoch_points = result["epoch_steps"] * recipe.batch * recipe.blocks.points
    return {name: result[name] for name in ("steps", "epoch_steps", "parameters")} | {
        "epoch_seconds": epoch_points / max(statistics.median(rates), 1),
        "hardware": runtime.describe_devices(),
    }


def _score(run: Run, data: Path, grid: float | None) -> dict[str, Any]:
    model = load(run.folder)
    model = model.on_grid(grid) if grid else model
    model.warm_up()
    say(f"scoring {run.folder.name} on the test files" + (f", thinned to {grid:g} m" if grid else ""))
    started = time.perf_counter()
    scores = evaluate_split(model, data, "test", scratch=run.folder).scores
    return {
        "confusion": scores["confusion"],
        "hardware": runtime.describe_devices(),
        "trained_on": scores["trained_on"],
        "seconds": time.perf_counter() - started,
        "files": len(Download(run.config.benchmark, data).files("test")),
    }


def _inputs(run: Run, data: Path) -> str:
    """Changes with the config, the budget or any file."""
    download = Download(run.config.benchmark, data)
    digest = hashlib.sha256(repr((run.config, run.request.steps, run.request.minutes)).encode())
    for path in (path for split in SPLITS for path in download.files(split)):
        digest.update(io.stamp(path).encode())
    return digest.hexdigest()


def _stamp(run: Run, inputs: str) -> str:
    """The run's own record is rewritten whenever `train` is called on it."""
    record = run.folder / RUN_FILE
    return f"{inputs} {record.exists() and record.stat().st_mtime_ns}"
