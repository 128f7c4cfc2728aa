"""The folder of a run, and the care that only a run's own files are ever deleted."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxpc.checkpoints import RunRecord
from jaxpc.config_files import write_json
from jaxpc.errors import UserError
from jaxpc.formats import CHECKPOINTS, RUN_FILE

CONFIG, METRICS, TENSORBOARD, REPORT, STORE = (
    "config.json",
    "metrics.jsonl",
    "tensorboard",
    "report.html",
    ".store",
)


@contextmanager
def claim(run: Path) -> Iterator[None]:
    """Hold the folder for this process. A launch that fails before it becomes a run leaves nothing."""
    if run.is_file() or (any(run.glob("[!.]*")) and not (run / RUN_FILE).exists()):
        raise UserError(f"{run} exists and is not a run; choose another --workdir")
    created = not run.exists()
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / ".lock", timeout=0).acquire()
    except Timeout:
        raise UserError(f"another process is training in {run}") from None
    try:
        with lock:
            yield
    finally:
        if not (run / RUN_FILE).exists():
            shutil.rmtree(run if created else run / STORE, ignore_errors=True)


def begin(run: Path, record: RunRecord) -> None:
    """Make the folder a new run, in place of any earlier one."""
    for name in (CHECKPOINTS, TENSORBOARD):
        if (run / name).exists():
            shutil.rmtree(run / name)
    for name in (METRICS, REPORT):
        (run / name).unlink(missing_ok=True)
    write_record(run, record)


def write_record(run: Path, record: RunRecord) -> None:
    write_json(run / RUN_FILE, record)
    write_json(run / CONFIG, record.config)


def clear_store(run: Path) -> None:
    shutil.rmtree(run / STORE, ignore_errors=True)
