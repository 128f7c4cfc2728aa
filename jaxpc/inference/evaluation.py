"""Score a model on labelled files, on every original point."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxpc import io, metrics
from jaxpc.config import Benchmark, PointClass, Region
from jaxpc.data.features import feature_scaler
from jaxpc.data.files import expand, read_options, split_files
from jaxpc.data.grid import Grid, class_of
from jaxpc.data.labels import class_of_code
from jaxpc.data.prefetch import prefetch
from jaxpc.data.store import inside
from jaxpc.data.summary import Summary, open_with, summarise
from jaxpc.data.survey import Layout
from jaxpc.data.thinning import ThinnedFile
from jaxpc.data.tiles import LABEL
from jaxpc.errors import UserError
from jaxpc.inference.model import Model
from jaxpc.model_card import ModelCard
from jaxpc.report.evaluation import SAMPLE_POINTS, Evaluation, listed, sample_of

Parts = dict[Path, Sequence[Region] | None]  # files, each with the rectangles that count or None for all


def choose_parts(benchmark: Benchmark, names: Sequence[str | Path], split: str | None) -> Parts:
    """One split of a data set's folder, or else just the files that are named."""
    data = Path(names[0])
    if len(names) > 1 or (not data.is_dir() and isinstance(names[0], str)):
        return dict.fromkeys(expand(names))
    own = benchmark.train + benchmark.val + benchmark.test
    if not data.is_dir() or any((data / name).exists() for name in own):
        return split_parts(benchmark, data, split or ("test" if benchmark.test else "val"))
    if (data / (split or "test")).is_dir():
        return dict.fromkeys(expand([data / (split or "test")]))
    return dict.fromkeys(expand([data]))


def split_parts(benchmark: Benchmark, data: Path, split: str) -> Parts:
    if split == "val" and benchmark.holdout and not benchmark.val:
        files = dict.fromkeys(region.file for region in benchmark.holdout)
        return {data / file: [each for each in benchmark.holdout if each.file == file] for file in files}
    if not getattr(benchmark, split):
        raise UserError(f"this model has no {split} files in {data}; name the files to score with --data")
    return dict.fromkeys(split_files(benchmark, data, split))


def evaluate(
    model: Model,
    parts: Parts,
    benchmark: Benchmark,
    scratch: Path | None = None,
) -> Evaluation:
    """`benchmark` is the model's own, or a copy that reads labels otherwise."""
    card, features = model.card, model.card.inputs.features
    sources = [open_with(path, read_options(benchmark), features) for path in parts]
    readings = [_reading(source, benchmark) for source in sources]
    summaries = [
        summarise(source, features, source.resolve(reading.label_field))
        for source, reading in zip(sources, readings, strict=True)
    ]
    classes = [
        class_of_code(reading, summary.labels, summary.source.path)
        for summary, reading in zip(summaries, readings, strict=True)
    ]
    if all(index < 0 for table in classes for index in table.values()):
        raise UserError(
            f"{sources[0].path}: there is nothing to score, as no point has one of the model's classes"
        )
    scalers = [feature_scaler(summary, card.feature_ranges) for summary in summaries]

    def thin(file: int, grid: Grid) -> ThinnedFile:
        space = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        return ThinnedFile(summaries[file], grid, scalers[file], classes[file], space)

    confusion = np.zeros((len(card.names),) * 2, np.int64)
    sample, regions = None, list(parts.values())
    for file, thinned, lenders in prefetch(
        Layout(summaries, card.inputs.grid).thinned(range(len(parts)), thin)
    ):
        drawn: list[np.ndarray] = []
        for place, results in model.label_tiles(thinned, lenders):
            xyz = place.tile.points[:, :3] * np.float64(thinned.grid.step) + thinned.grid.corner(place.id)
            counted = place.own
            if (rectangles := regions[file]) is not None:
                counted = counted & np.any([inside(region, xyz) for region in rectangles], axis=0)
            for run in thinned.records(place.id):
                rows = place.tile.rows(run)
                weights = run.sums[:, 0] * counted[rows]
                confusion += metrics.confusion_matrix(
                    class_of(run.keys), results["label"][rows], len(confusion), weights
                )
            if sample is None and sum(map(len, drawn)) < SAMPLE_POINTS:
                drawn.append(np.column_stack([xyz, place.tile.points[:, LABEL], results["label"]])[counted])
        sample = sample or sample_of(sources[file].path.name, drawn)
    scores = metrics.scores(confusion, card.names)
    facts = {"network": card.network, "files": listed(list(parts))}
    return Evaluation({**scores, "trained_on": _trained_on(card, summaries, regions)}, facts, sample)


def _reading(source: io.PointFile, benchmark: Benchmark) -> Benchmark:
    """How a file is labelled: as the benchmark's own are, or else with the codes that `predict` writes."""
    try:
        source.resolve(benchmark.label_field)
    except UserError:
        if "classification" not in source.fields:
            raise
        classes = tuple(PointClass(each.name, each.code) for each in benchmark.classes)
        own = dataclasses.replace(
            benchmark, classes=classes, label_field="classification", ignore_others=False
        )
        return own.ignoring({0} - {each.code for each in classes})
    return benchmark


def _trained_on(card: ModelCard, summaries: Sequence[Summary], regions: Sequence[object]) -> str:
    """Whether the model has seen these files: "all", "some", "validation" or "none"."""
    prints = [summary.fingerprint for summary in summaries]
    trained = [each in card.trained_on and part is None for each, part in zip(prints, regions, strict=True)]
    if any(trained):
        return "all" if all(trained) else "some"
    return "validation" if set(prints) & {*card.validated_on, *card.trained_on} else "none"
