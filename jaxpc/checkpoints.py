"""Runs and exports on disk. The only module that knows Orbax.

A run is `run.json` and `checkpoints/STEP`, each with the training state and the best weights so far.
An export is `model.json` and `weights/`. Loading either runs no code from it.
"""

import dataclasses
import hashlib
import itertools
import json
import logging
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxpc.atomic import atomic, refuse_existing
from jaxpc.config import Benchmark, Config, record
from jaxpc.config_files import parse, read_tree, write_json
from jaxpc.console import say
from jaxpc.errors import UserError
from jaxpc.formats import CHECKPOINTS, FORMAT_VERSION, MODEL_FILE, RUN_FILE, STABLEHLO, WEIGHTS
from jaxpc.model_card import ModelCard
from jaxpc.stablehlo import serialise

T = TypeVar("T")
KEPT_CHECKPOINTS = 2
_PROGRESS = "progress.json"
_UNSAVED = "the checkpoint could not be saved"

# Orbax logs a traceback for each failure that it also raises, and those are explained here.
logging.getLogger("absl").addFilter(
    lambda entry: "Traceback" not in entry.getMessage() and not entry.exc_info
)


@record
class RunRecord:
    """What the first launch settled."""

    format_version: int
    request: dict[str, Any]  # the arguments, to tell a resume from a clash
    data: str
    data_digest: str
    config: Config
    steps: int
    validate_every: int
    model: ModelCard
    versions: tuple[dict[str, str], ...]  # of the code, at the first launch and at each resume that differed


class Checkpoint(NamedTuple):
    state: Any
    best: Any  # the variables that scored best so far
    progress: dict[str, Any]


class Checkpoints:
    """The checkpoints of a run, for the one process that writes them. Each appears whole or not at all."""

    def __init__(self, run: Path) -> None:
        self._run, self._thread = run, ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        for partial in run.glob(f"{CHECKPOINTS}/.*.partial"):
            shutil.rmtree(partial)

    def save(self, step: int, checkpoint: Checkpoint) -> None:
        """Start saving NumPy arrays, once the save before is done."""
        self.wait()
        self._saving = self._thread.submit(self._write, step, checkpoint)

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def raise_failure(self) -> None:
        if self._saving and self._saving.done():
            self.wait()

    def close(self) -> None:
        with self._thread:
            self.wait()

    def restore(self, like: Any) -> Checkpoint | None:
        """The newest sound checkpoint, with its state shaped `like` this one. Newer ones are set aside."""

        def read(folder: Path) -> Checkpoint:
            progress = read_tree(folder / _PROGRESS)["progress"]
            checkpoint = Checkpoint(_read_item(folder, "state", like), _read_item(folder, "best"), progress)
            for newer in itertools.takewhile(folder.__ne__, _newest_first(self._run)):
                newer.rename(newer.with_name(f"damaged-{newer.name}-{secrets.token_hex(2)}"))
            return checkpoint

        return _newest_sound(self._run, read) if _newest_first(self._run) else None

    def _write(self, step: int, checkpoint: Checkpoint) -> None:
        items = {"state": checkpoint.state, "best": checkpoint.best}
        notes = {"progress": checkpoint.progress, "sha256": {name: _digest(items[name]) for name in items}}
        with _explained(self._run, _UNSAVED):
            with atomic(self._run / CHECKPOINTS / str(step)) as partial:
                for name, tree in items.items():
                    _save(partial / name, tree)
                (partial / _PROGRESS).write_text(json.dumps(notes))
            for old in _newest_first(self._run)[KEPT_CHECKPOINTS:]:
                shutil.rmtree(old)


def read_run(folder: Path) -> RunRecord | None:
    return _read_versioned(RunRecord, folder / RUN_FILE) if (folder / RUN_FILE).is_file() else None


def read_model(folder: Path) -> tuple[ModelCard, Any]:
    """The card and variables of an export, or of a run's best checkpoint."""
    if run := read_run(folder):
        if not _newest_first(folder):
            raise UserError(f"{folder} has no checkpoint yet; run its train command again to resume it")
        return run.model, _newest_sound(folder, lambda checkpoint: _read_item(checkpoint, "best"))
    if (folder / MODEL_FILE).is_file():
        card, weights = _read_versioned(ModelCard, folder / MODEL_FILE), folder / WEIGHTS
    else:
        problem = f"it has no {RUN_FILE} or {MODEL_FILE}" if folder.is_dir() else "no such folder"
        raise UserError(f"{folder} is not a run or an exported model: {problem}")
    with _explained(weights), _checkpointer() as checkpointer:
        return card, checkpointer.restore(weights.resolve())


def export(run: Path, folder: Path, overwrite: bool = False, stablehlo: bool = False) -> None:
    card, variables = read_model(run)
    if run.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{folder} holds the run itself; export to another folder")
    if folder.resolve() == Path.cwd():
        raise UserError(f"{folder} is the current folder; export to a folder of its own")
    if folder.is_file() or any(folder.glob("*")):
        refuse_existing(folder, overwrite)
        if folder.is_file() or {path.name for path in folder.iterdir()} - {MODEL_FILE, WEIGHTS, STABLEHLO}:
            raise UserError(f"{folder} is more than an exported model, so it is left alone")
    write_export(card, variables, folder, serialise(card, variables) if stablehlo else None)


def write_export(card: ModelCard, variables: Any, folder: Path, program: bytes | None = None) -> None:
    card = dataclasses.replace(card, benchmark=_shareable(card.benchmark))
    with atomic(folder) as partial, _explained(folder, _UNSAVED):
        write_json(partial / MODEL_FILE, card)
        _save(partial / WEIGHTS, variables)
        if program:
            (partial / STABLEHLO).write_bytes(program)


def _checkpointer() -> ocp.Checkpointer:
    """One that acts alone: by default, Orbax waits for every process of a job."""
    rank = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=rank, active_processes={rank})
    return ocp.Checkpointer(
        ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


def _save(folder: Path, tree: Any) -> None:
    with _checkpointer() as checkpointer:
        checkpointer.save(folder.resolve(), tree)
    for marker in folder.glob("commit_success.txt"):  # Orbax writes the user's whole path in it
        marker.write_text("")


def _newest_first(run: Path) -> list[Path]:
    folders = [path for path in run.glob(f"{CHECKPOINTS}/*") if path.name.isdecimal()]
    return sorted(folders, key=lambda path: -int(path.name))


def _newest_sound(run: Path, read: Callable[[Path], T]) -> T:
    *newer, oldest = _newest_first(run)
    for folder in newer:
        try:
            with _explained(folder):
                return read(folder)
        except UserError as error:
            say(f"warning: {error}. Falling back to the checkpoint before it")
    with _explained(oldest):
        return read(oldest)


def _read_item(checkpoint: Path, name: str, like: Any = None) -> Any:
    expected = read_tree(checkpoint / _PROGRESS)["sha256"][name]
    with _checkpointer() as checkpointer:
        tree = checkpointer.restore((checkpoint / name).resolve(), args=ocp.args.StandardRestore(like))
    if _digest(tree) != expected:
        raise ValueError(f"the checksum of `{name}` is wrong")
    return tree


def _digest(tree: Any) -> str:
    """Of the arrays in any order, as Orbax restores named tuples as dicts unless it is given their shape."""
    leaves = sorted(hashlib.sha256(np.asarray(leaf).tobytes()).digest() for leaf in jax.tree.leaves(tree))
    return hashlib.sha256(b"".join(leaves)).hexdigest()


def _shareable(benchmark: Benchmark) -> Benchmark:
    """Without what would tell where a private survey is: held-out rectangles, and the names of its files."""
    if benchmark.how_to_get:
        return dataclasses.replace(benchmark, holdout=())
    val, test = ((split,) if getattr(benchmark, split) else () for split in ("val", "test"))
    benchmark = dataclasses.replace(benchmark, name="survey", variant="", folders=(), index=None)
    return dataclasses.replace(benchmark, train=("train",), val=val, test=test, holdout=())


def _read_versioned(kind: type[T], path: Path) -> T:
    tree = read_tree(path)
    version = tree.get("format_version") if isinstance(tree, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}; this jaxpc reads {FORMAT_VERSION}. Upgrade it")
    return parse(kind, tree, path)


@contextmanager
def _explained(path: Path, problem: str = "the checkpoint is damaged or incomplete") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds
        cause = re.sub(r' "[^"]*"', "", str(error).partition("\n")[0])[:200]  # without its long paths
        raise UserError(f"{path}: {problem} ({cause})") from error
