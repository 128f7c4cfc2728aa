"""Label point files: the same files come out, with a class on every point."""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpc import io
from jaxpc.atomic import refuse_existing, remove_partials
from jaxpc.console import progress
from jaxpc.data.features import FeatureScaler, feature_scaler
from jaxpc.data.grid import Grid
from jaxpc.data.prefetch import map_ahead, prefetch
from jaxpc.data.rebatch import Rebatcher
from jaxpc.data.summary import Summary, open_with, summarise
from jaxpc.data.survey import Layout
from jaxpc.data.thinning import RESULT, ThinnedFile
from jaxpc.errors import UserError
from jaxpc.inference.model import Model
from jaxpc.inference.outputs import Journal, Outcome, Outputs
from jaxpc.process import stop_if_interrupted


def label_files(
    model: Model,
    outputs: Outputs,
    reading: io.ReadOptions,
    writing: io.LabelOptions,
    overwrite: bool = False,
    scratch: Path | None = None,
) -> Outcome:
    """Label every input. One that fails is listed in the outcome and does not stop the rest."""
    if scratch and not scratch.is_dir():
        raise UserError(f"--scratch {scratch}: no such folder")
    outcome = Outcome()
    features = model.card.inputs.features
    journal = Journal(outputs, repr((model.digest, reading, dataclasses.astuple(writing))))

    sources: dict[Path, io.PointFile] = {}
    pending: set[Path] = set()
    for path, output in outputs.files.items():
        with outcome.noting_failure(path):
            sources[path] = open_with(path, reading, features)
            if not overwrite and journal.is_current(path):
                outcome.skipped.append(str(output))
                continue
            refuse_existing(output, overwrite)
            io.check_output(sources[path], output, writing)
            pending.add(path)
    if not pending:
        return outcome

    # Finished files are read too: they lend their margins to the rest.
    summaries: list[Summary] = []
    scalers: list[FeatureScaler] = []
    for path, source in sources.items():
        with outcome.noting_failure(path):
            summary = summarise(source, features)
            scalers.append(feature_scaler(summary, model.card.feature_ranges))
            summaries.append(summary)
    wanted = {file for file, summary in enumerate(summaries) if summary.source.path in pending}
    if not wanted:
        return outcome
    outputs.folder.mkdir(parents=True, exist_ok=True)
    remove_partials(outputs.files.values())

    def thin(file: int, grid: Grid) -> ThinnedFile | None:
        with outcome.noting_failure(summaries[file].source.path):
            space = tempfile.TemporaryFile(dir=scratch or outputs.folder)  # noqa: SIM115
            return ThinnedFile(summaries[file], grid, scalers[file], {}, space)
        return None

    def labelled() -> Iterator[ThinnedFile]:
        for _, thinned, lenders in prefetch(Layout(summaries, model.card.inputs.grid).thinned(wanted, thin)):
            with outcome.noting_failure(thinned.summary.source.path):
                model.label(thinned, lenders)
                yield thinned

    def write(thinned: ThinnedFile) -> None:
        path = thinned.summary.source.path
        with outcome.noting_failure(path):
            outcome.replaced += _write(model, thinned, sources[path], outputs.files[path], writing)
            journal.add(path)
            outcome.written.append(str(outputs.files[path]))
            outcome.points += thinned.summary.points

    with progress("files", len(wanted), "files", shown=len(wanted) > 1) as bar:
        for _ in map_ahead(write, labelled(), threads=1):
            bar.update()
    return outcome


def _write(
    model: Model, thinned: ThinnedFile, source: io.PointFile, output: Path, options: io.LabelOptions
) -> int:
    results = Rebatcher(thinned.point_results(), np.empty(0, RESULT))
    with progress(f"writing {output.name}", thinned.summary.points) as bar:

        def take(count: int) -> tuple[np.ndarray, np.ndarray]:
            stop_if_interrupted()
            part = results.take(count)
            if len(part) < count:
                raise UserError(f"{source.path} changed while it was being labelled")
            bar.update(count)
            return model.codes(part["label"], unlabelled=-1), part["confidence"].astype(np.float32)

        return io.write_labelled(source, output, take, options)
