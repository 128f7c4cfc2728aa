"""A benchmark's training and validation files, made ready to draw blocks from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jaxpc import io
from jaxpc.config import Benchmark, Config
from jaxpc.data.features import FeatureRange
from jaxpc.data.files import read_options, split_files
from jaxpc.data.store import Store
from jaxpc.data.summary import Summary, open_with, summarise
from jaxpc.errors import UserError
from jaxpc.training.holdout import choose_holdout


class Files(NamedTuple):
    train: list[Summary]
    val: list[Summary]


class Dataset(NamedTuple):
    train: Store
    val: Store


def read_files(benchmark: Benchmark, data: Path, features: Sequence[str]) -> Files:
    """Summarise the files, after checking that every one is there and has the fields."""
    paths = [split_files(benchmark, data, split) for split in ("train", "val")]
    fields = [*features, benchmark.label_field]
    sources = [[open_with(path, read_options(benchmark), fields) for path in split] for split in paths]

    def read(source: io.PointFile) -> Summary:
        return summarise(source, features, source.resolve(benchmark.label_field))

    return Files(*([read(source) for source in split] for split in sources))


def _store(
    config: Config, summaries: Sequence[Summary], ranges: Sequence[FeatureRange], cache: Path
) -> Store:
    store = Store.prepare(summaries, config.benchmark, ranges, config.recipe.inputs.grid, cache)
    if not store.tile_counts.any():
        more = f" and {len(summaries) - 1} more files" if len(summaries) > 1 else ""
        raise UserError(f"{summaries[0].source.path}{more}: no point has one of the classes")
    return store


def prepare_dataset(
    config: Config, data: Path, files: Files, ranges: Sequence[FeatureRange], cache: Path
) -> tuple[Config, Dataset]:
    """Without validation files, the config comes back with the areas that were held out instead."""
    train = _store(config, files.train, ranges, cache)
    if files.val:
        return config, Dataset(train, _store(config, files.val, ranges, cache))
    numbers = {summary.source.path: number for number, summary in enumerate(files.train)}
    if not config.benchmark.holdout:
        holdout = choose_holdout(
            train, [each.source.path.relative_to(data).as_posix() for each in files.train]
        )
        config = replace(config, benchmark=replace(config.benchmark, holdout=holdout))
    for region in config.benchmark.holdout:
        if data / region.file not in numbers:
            raise UserError(f"benchmark.holdout names {region.file}, which is not a training file in {data}")
    parts = train.split([(numbers[data / region.file], region) for region in config.benchmark.holdout])
    if not all(part.tile_counts.any() for part in parts):
        raise UserError(
            f"{data}: too few labelled points to both train and validate on; add validation files"
        )
    return config, Dataset(*parts)
