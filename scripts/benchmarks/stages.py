"""The stages of predict, each run alone in this process, and then `Model.predict` on the same points."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.inputs import SPREAD
from benchmarks.labelled import Tally, fill_caches
from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.timing import timed
from jaxpc import io
from jaxpc.data.features import feature_scaler
from jaxpc.data.grid import Grid
from jaxpc.data.summary import summarise
from jaxpc.data.survey import places
from jaxpc.data.thinning import ThinnedFile
from jaxpc.inference.intake import SPOOL_BYTES
from jaxpc.inference.labelling import write_results
from jaxpc.inference.model import Model
from jaxpc.inference.voting import blend, covering_batches
from jaxpc.io.spool import Spool, SpooledFile

T = TypeVar("T")


def measure(settings: Settings) -> Results:
    fill_caches(settings)
    inputs, model = settings.inputs, settings.inputs.load_model()
    _stages(model, inputs.survey(10_000), settings.work)  # loads Numba's and XLA's programs
    sources = {
        f"{inputs.origin} scans": inputs.survey(settings.plain_points),
        f"the same, spread {SPREAD}-fold": inputs.survey(settings.points // 4, SPREAD),
    }
    for name, path in sources.items():
        seconds = _stages(model, path, settings.work)
        total = sum(seconds.values())
        shares = {f"{stage} %": 100 * each / total for stage, each in seconds.items()}
        yield {"job": f"stages, {name}", "points": io.open_points(path).count, "seconds": total, **shares}

    fields = model.card.inputs.features
    source = io.open_points(inputs.survey(settings.plain_points))
    (points,) = source.chunks([*fields, "classification"], settings.plain_points)
    xyz, features = np.ascontiguousarray(points.xyz), {name: points.fields[name] for name in fields}
    for dtype in settings.dtypes if hasattr(model.network, "dtype") else ["float32"]:
        card = model.card
        if dtype != getattr(model.network, "dtype", dtype):
            card = dataclasses.replace(card, settings=card.settings | {"dtype": dtype})
        (variant := Model(card, model.variables)).warm_up()
        codes, taken = timed(lambda: variant.predict(xyz, **features))
        tally = Tally().add(points.fields["classification"], codes)
        yield {
            "job": f"Model.predict, {dtype}",
            "points": len(xyz),
            "seconds": taken,
            "accuracy %": tally.accuracy,
            "correct": tally.beats_guessing,
        }


def _stages(model: Model, path: Path, work: Path) -> dict[str, float]:
    seconds: dict[str, float] = {}

    def stage(name: str, job: Callable[[], T]) -> T:
        result, seconds[name] = timed(job)
        return result

    card, source = model.card, io.open_points(path)
    with tempfile.TemporaryFile(dir=work) as spool, tempfile.TemporaryFile(dir=work) as scratch:
        spooled = SpooledFile(source, Spool(spool, SPOOL_BYTES))
        summary = stage("reading", lambda: summarise(spooled, card.inputs.features))
        grid, scaler = Grid.around([summary], card.inputs.grid), feature_scaler(summary, card.feature_ranges)
        thinned = stage("thinning", lambda: ThinnedFile(summary, grid, scaler, {}, scratch))
        tiles = places(thinned, [], card.blocks.side(grid.step) / 2)
        batches = stage("cutting", lambda: list(covering_batches(tiles, card, model.predictor.batch)))
        answers = stage("network", lambda: list(model.predictor.answers(batches)))
        stage("voting", lambda: [place.keep(results) for place, results in blend(answers)])
        options = io.LabelOptions(model.classes)
        stage("writing", lambda: write_results(model, thinned, source, work / "stages.laz", options))
    return seconds
