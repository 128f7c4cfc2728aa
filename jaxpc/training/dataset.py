"""A benchmark's training and validation files, made ready to draw blocks from."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jaxpc import io
from jaxpc.config import Benchmark, Config, Region
from jaxpc.data.features import FeatureRange
from jaxpc.data.files import name_in, read_options, split_files
from jaxpc.data.store import Store
from jaxpc.data.summary import Summary, open_with, summarise
from jaxpc.errors import UserError
from jaxpc.training.holdout import ENOUGH_FILES, choose_holdout


class Files(NamedTuple):
    train: list[Summary]
    val: list[Summary]

    @property
    def digest(self) -> str:
        """Changes when points or labels do."""
        contents = [[(each.fingerprint, sorted(each.labels.items())) for each in split] for split in self]
        return hashlib.sha256(repr(contents).encode()).hexdigest()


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
    names = [name_in(data, each.source.path) for each in files.train]
    if not config.benchmark.holdout:
        config = replace(config, benchmark=replace(config.benchmark, holdout=choose_holdout(train, names)))
    held: list[list[Region]] = [[] for _ in names]
    for region in config.benchmark.holdout:
        if region.file not in names:
            raise UserError(f"benchmark.holdout names {region.file}, which is not a training file in {data}")
        held[names.index(region.file)].append(region)
    parts = train.view(_also_elsewhere(held, files.train), within=False), train.view(held, within=True)
    if not all(part.tile_counts.any() for part in parts):
        raise UserError(
            f"{data}: too few labelled points to both train and validate on; add validation files"
        )
    return config, Dataset(*parts)


def _also_elsewhere(held: list[list[Region]], files: Sequence[Summary]) -> list[list[Region]]:
    """Held-out ground is also kept from a copy of its file and, among few files, from a second pass."""
    places = [(len(files) < ENOUGH_FILES and each.source.crs) or each.fingerprint for each in files]
    shared: dict[str, list[Region]] = {place: [] for place in places}
    for place, regions in zip(places, held, strict=True):
        shared[place] += regions
    return [shared[place] for place in places]
