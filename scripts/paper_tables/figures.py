"""From the results of a row's runs to its figures."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxpc import metrics, models, runtime
from jaxpc.console import say
from jaxpc.data.layouts import Download
from jaxpc.errors import UserError, is_out_of_memory
from jaxpc.training.launch import refuse_other_run
from paper_tables.caveats import caveats
from paper_tables.published import Row, Table
from paper_tables.runs import Run, Terms, plan, result_of


class Figure(NamedTuple):
    mean: float
    spread: float | None  # the sample standard deviation over the seeds


class MeasuredRow(NamedTuple):
    row: Row
    runs: list[Run]
    results: list[dict[str, Any]]  # of each run; none if one failed
    figures: dict[str, Figure]
    failure: str = ""


class Measured(NamedTuple):
    table: Table
    rows: list[MeasuredRow]
    caveats: list[str]  # why these figures do not compare with the paper's
    seeds: tuple[int, ...]


def measure(table: Table, terms: Terms) -> Measured:
    """A mistake in the data or the settings stops it before any training. A failed run costs only its row."""
    runtime.start()
    plans = [plan(table, row, terms) if row.model else [] for row in table.rows]
    runs = [run for seeds in plans for folds in seeds for run in folds]
    for run in runs:
        models.build(run.config.recipe.network, 2, run.config.recipe.settings)
        if not terms.overwrite:
            refuse_other_run(run.folder, run.request, run.config)
    Download(runs[0].config.benchmark, terms.data).check()
    rows = [_measure_row(table, row, seeds, terms) for row, seeds in zip(table.rows, plans, strict=True)]
    results = [result for row in rows for result in row.results]
    return Measured(table, rows, caveats(runs[0].config.benchmark, terms, results), terms.seeds)


def figures_of(folds: Sequence[dict[str, Any]], names: Sequence[str]) -> dict[str, float | None]:
    """Of one seed, with the confusion matrices of its folds summed. Scores are in per cent."""

    def scores(grid: str) -> dict[str, Any]:
        return metrics.scores(np.sum([fold["scores"][grid]["confusion"] for fold in folds], 0), names)

    own, tests = scores("own"), [fold["scores"]["own"] for fold in folds]
    shares = {name: own.get(name) for name in ("oa", "macc", "miou", "infra_miou")}
    shares["pooled_iou"] = own["oa"] / (2 - own["oa"])  # each error is a false positive and a false negative
    shares |= {f"iou {name}": value for name, value in own["iou"].items()}
    shares |= {f"miou at {grid}": scores(grid)["miou"] for grid in folds[0]["scores"] if grid != "own"}
    seconds = sum(test["seconds"] for test in tests)
    return {name: None if share is None else 100 * share for name, share in shares.items()} | {
        "million_parameters": folds[0]["parameters"] / 1e6,
        "epoch_minutes": statistics.mean(fold["epoch_seconds"] for fold in folds) / 60,
        "test_seconds": seconds,
        "file_seconds": seconds / sum(test["files"] for test in tests),
    }


def summarised(seeds: Sequence[dict[str, float | None]]) -> dict[str, Figure]:
    figures = {}
    for name in seeds[0]:
        if values := [value for seed in seeds if (value := seed.get(name)) is not None]:
            figures[name] = Figure(statistics.mean(values), statistics.stdev(values) if values[1:] else None)
    return figures


def _measure_row(table: Table, row: Row, seeds: list[list[Run]], terms: Terms) -> MeasuredRow:
    if not (runs := [run for folds in seeds for run in folds]):
        return MeasuredRow(row, [], [], {})
    try:
        results = [[result_of(run, terms, table.grids) for run in folds] for folds in seeds]
    except (UserError, MemoryError, RuntimeError) as error:
        failure = str(error)
        if is_out_of_memory(error):
            failure = (
                f"out of memory. Try --only {row.model} --overwrite --set {row.model}:recipe.accumulate=2"
            )
        elif not isinstance(error, UserError):
            raise
        say(f"{row.name} failed: {failure}")
        return MeasuredRow(row, runs, [], {}, failure)
    names = [each.name for each in runs[0].config.benchmark.classes]
    figures = summarised([figures_of(folds, names) for folds in results])
    return MeasuredRow(row, runs, [result for folds in results for result in folds], figures)
