"""A benchmark's training and validation files, made ready to draw blocks from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxpc import io
from jaxpc.config import Benchmark, Config
from jaxpc.data.features import FeatureRange
from jaxpc.data.files import read_options, split_files
from jaxpc.data.store import Store
from jaxpc.data.summary import Summary, open_with, summarise
from jaxpc.errors import UserError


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


def prepare_store(
    config: Config, summaries: Sequence[Summary], ranges: Sequence[FeatureRange], cache: Path
) -> Store:
    store = Store.prepare(summaries, config.benchmark, ranges, config.recipe.inputs.grid, cache)
    if not store.tile_counts.any():
        more = f" and {len(summaries) - 1} more files" if len(summaries) > 1 else ""
        raise UserError(f"{summaries[0].source.path}{more}: no point has one of the classes")
    return store


def prepare_dataset(
    config: Config, data: Path, files: Files, ranges: Sequence[FeatureRange], cache: Path
) -> Dataset:
    train = prepare_store(config, files.train, ranges, cache)
    if files.val:
        return Dataset(train, prepare_store(config, files.val, ranges, cache))
    numbers = {summary.source.path: number for number, summary in enumerate(files.train)}
    for region in config.benchmark.holdout:
        if data / region.file not in numbers:
            raise UserError(f"benchmark.holdout names {region.file}, which is not a training file in {data}")
    parts = train.split([(numbers[data / region.file], region) for region in config.benchmark.holdout])
    if not all(part.tile_counts.any() for part in parts):
        raise UserError(
            f"{data}: too few labelled points to both train and validate on; add validation files"
        )
    return Dataset(*parts)
