"""Time and peak memory of whole processes on simulated streets of growing length. Linux only."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxpc import io
from jaxpc.simulation import street

LASPY_COPY = """
import sys, laspy
with laspy.open(sys.argv[1]) as source, laspy.open(sys.argv[2], "w", header=source.header) as copy:
    for chunk in source.chunk_iterator(1_000_000):
        copy.write_points(chunk)
"""
PREPARE_STORE = """
import sys
from pathlib import Path
from jaxpc import process
process.keep_freed_memory()
from jaxpc import config_files, io, model_card
from jaxpc.data import store, summary
card = config_files.read_json(model_card.ModelCard, Path(sys.argv[1], "model.json"))
read = summary.summarise(io.open_points(Path(sys.argv[2])), card.inputs.features, "classification")
store.Store.prepare([read], card.benchmark, card.feature_ranges, card.inputs.grid, Path(sys.argv[3]))
"""


def measure(sizes: Sequence[int], model: Path | None) -> Iterator[dict[str, Any]]:
    """`model` is an export for simulated streets; without one, a CorridorNet is trained briefly."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan, labelled = folder / "scan.laz", folder / "labelled.laz"
        if model is None:
            model = folder / "model"
            _run("-m", "jaxpc.simulate", "street", folder / "data", "--points", 2_000_000)
            _run("-m", "jaxpc.train", "--data", folder / "data", "--workdir", folder / "run", "--steps", 200)
            _run("-m", "jaxpc.export", folder / "run", model)
        predict = ("-m", "jaxpc.predict", model, scan, "--output", labelled, "--overwrite")
        io.write_points(scan, street(10_000, seed=9))
        _run(*predict)  # fills the compilation caches
        for size in sizes:
            io.write_points(scan, street(size, seed=9))
            jobs: dict[str, tuple[object, ...]] = {
                "predict, LAZ to LAZ": predict,
                "prepare a training store": ("-c", PREPARE_STORE, model, scan, folder / "store"),
                "laspy copy": ("-c", LASPY_COPY, scan, folder / "copy.laz"),
            }
            for job, words in jobs.items():
                seconds, megabytes = _run(*words)
                yield {"job": job, "points": size, "seconds": round(seconds, 1), "peak MB": megabytes}
            shutil.rmtree(folder / "store")
            if (accuracy := _accuracy(scan, labelled)) < 0.8:
                raise RuntimeError(f"only {accuracy:.0%} of the labels are right")


def _run(*words: object) -> tuple[float, int]:
    """Seconds and peak resident megabytes of one Python process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"failed: {words}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 // 10**6


def _accuracy(truth: Path, labelled: Path) -> float:
    right = total = 0
    for one, other in zip(
        *(io.open_points(path).chunks(["classification"]) for path in (truth, labelled)), strict=True
    ):
        right += int((one.fields["classification"] == other.fields["classification"]).sum())
        total += len(one.xyz)
    return right / total
