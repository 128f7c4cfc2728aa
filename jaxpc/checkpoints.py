"""Runs and exports on disk. The only module that knows Orbax.

A run is `run.json` and `checkpoints/STEP`, each with the training state and the best weights so far.
An export is `model.json` and `weights/`. Loading either runs no code from it.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import jax
import orbax.checkpoint as ocp

from jaxpc.atomic import atomic, refuse_existing
from jaxpc.config import Benchmark, Config, record
from jaxpc.config_files import parse, read_tree, write_json
from jaxpc.errors import UserError
from jaxpc.formats import CHECKPOINTS, FORMAT_VERSION, MODEL_FILE, RUN_FILE, WEIGHTS
from jaxpc.model_card import ModelCard

T = TypeVar("T")
KEPT_CHECKPOINTS = 2
_UNSAVED = "the checkpoint could not be saved"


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


class Checkpoints:
    """The checkpoints of a run, for the process that trains it."""

    def __init__(self, run: Path) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=KEPT_CHECKPOINTS, cleanup_tmp_directories=True)
        self._run = run
        self._manager = ocp.CheckpointManager((run / CHECKPOINTS).resolve(), options=options)

    def save(self, step: int, state: Any, best: Any, progress: dict[str, Any]) -> None:
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(jax.device_get(state)),
            best=ocp.args.StandardSave(best),
            progress=ocp.args.JsonSave(progress),
        )
        with _explained(self._run, _UNSAVED):
            self._manager.save(step, args=items, force=True)

    def restore(self, like: Any) -> tuple[Any, Any, dict[str, Any]] | None:
        """The newest state, shaped `like` this one, with its best weights and progress."""
        if (step := self._manager.latest_step()) is None:
            return None
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(like),
            best=ocp.args.StandardRestore(),
            progress=ocp.args.JsonRestore(),
        )
        with _explained(self._run):
            saved = self._manager.restore(step, args=items)
        return saved["state"], saved["best"], saved["progress"]

    def close(self) -> None:
        """Wait for the last save."""
        with _explained(self._run, _UNSAVED):
            self._manager.close()


def read_run(folder: Path) -> RunRecord | None:
    return _read_versioned(RunRecord, folder / RUN_FILE) if (folder / RUN_FILE).is_file() else None


def read_model(folder: Path) -> tuple[ModelCard, Any]:
    """The card and variables of an export, or of a run's best checkpoint."""
    if run := read_run(folder):
        steps = [
            int(path.parent.name)
            for path in folder.glob(f"{CHECKPOINTS}/*/best")
            if path.parent.name.isdigit()
        ]
        if not steps:
            raise UserError(f"{folder} has no checkpoint yet; run its train command again to resume it")
        card, weights = run.model, folder / CHECKPOINTS / str(max(steps)) / "best"
    elif (folder / MODEL_FILE).is_file():
        card, weights = _read_versioned(ModelCard, folder / MODEL_FILE), folder / WEIGHTS
    else:
        problem = f"it has no {RUN_FILE} or {MODEL_FILE}" if folder.is_dir() else "no such folder"
        raise UserError(f"{folder} is not a run or an exported model: {problem}")
    with _explained(weights), _checkpointer() as checkpointer:
        return card, checkpointer.restore(weights.resolve())


def export(run: Path, folder: Path, overwrite: bool = False) -> None:
    card, variables = read_model(run)
    if run.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{folder} holds the run itself; export to another folder")
    if folder.is_file() or any(folder.glob("*")):
        refuse_existing(folder, overwrite)
        if folder.is_file() or {path.name for path in folder.iterdir()} - {MODEL_FILE, WEIGHTS}:
            raise UserError(f"{folder} is more than an exported model, so it is left alone")
    write_export(card, variables, folder)


def write_export(card: ModelCard, variables: Any, folder: Path) -> None:
    card = dataclasses.replace(card, benchmark=_shareable(card.benchmark))
    with atomic(folder) as partial, _explained(folder, _UNSAVED), _checkpointer() as checkpointer:
        write_json(partial / MODEL_FILE, card)
        checkpointer.save((partial / WEIGHTS).resolve(), variables)


def _checkpointer() -> ocp.Checkpointer:
    return ocp.Checkpointer(ocp.StandardCheckpointHandler())


def _shareable(benchmark: Benchmark) -> Benchmark:
    """Without what would tell where a private survey is: held-out rectangles, and the names of its files."""
    if benchmark.how_to_get:
        return dataclasses.replace(benchmark, holdout=())
    val, test = ((split,) if getattr(benchmark, split) else () for split in ("val", "test"))
    return dataclasses.replace(benchmark, name="survey", train=("train",), val=val, test=test, holdout=())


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
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{path}: {problem} ({cause})") from error
