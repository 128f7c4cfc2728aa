"""Each network's speed on blocks of a simulated street, geometry included, beside the PyTorch yardstick."""

import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpc import io, models, recipes, runtime
from jaxpc.config import Benchmark, PointClass, Recipe
from jaxpc.data.features import fit_ranges
from jaxpc.data.loader import Sampler
from jaxpc.data.store import Store
from jaxpc.data.summary import summarise
from jaxpc.inference.predictor import Predictor
from jaxpc.io.names import COLOURS
from jaxpc.simulation import STREET_CLASSES, street
from jaxpc.training.step import Moment, Stepper

FEATURES = (*COLOURS, "intensity")
CLASSES = tuple(PointClass(name, code) for code, name in STREET_CLASSES.items())
# What jaxpc.process does for us, so that the peer has it too.
KEEP_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def measure() -> Iterator[dict[str, Any]]:
    """A CPU gets one block a core for GA-Attention; otherwise the batch is the recipe's."""
    gpu = not runtime.on_cpu()
    paper, ours = recipes.ga_attention(0.05, FEATURES), recipes.corridor_net(0.05, FEATURES)
    cases = [
        dataclasses.replace(paper, batch=paper.batch if gpu else runtime.cores()),
        dataclasses.replace(ours, batch=32 if gpu else ours.batch),
        *([recipes.corridor_net(0.05, FEATURES, large=True)] if gpu else []),
    ]
    with tempfile.TemporaryDirectory() as folder:
        io.write_points(Path(folder, "street.las"), street(1_000_000, seed=0))
        summary = [summarise(io.open_points(Path(folder, "street.las")), FEATURES, "classification")]
        benchmark = Benchmark("street", CLASSES, ("street.las",))
        store = Store.prepare(summary, benchmark, fit_ranges(summary, FEATURES), 0.05, Path(folder))
        for recipe in cases:
            yield _measure(recipe, store)


def measure_peer(python: str, yardstick: Path) -> Iterator[dict[str, Any]]:
    """The yardstick's own figures for its network alone, eager and compiled, at each batch size."""
    device, batches = ("cpu", (1, runtime.cores())) if runtime.on_cpu() else ("cuda", (16,))
    for batch in batches:
        for mode in ([], ["--compile"]):
            command = [python, str(yardstick), "--device", device, "--batch", str(batch), *mode]
            report = json.loads(subprocess.check_output(command, env=os.environ | KEEP_MEMORY))
            yield {
                "network": f"PyTorch GA-Attention, {'compiled' if mode else 'eager'}, no geometry",
                "batch": f"{batch} x 12,288",
                "inference points/s": report["inference_network"],
                "training points/s": report["training_network"],
            }


def _measure(recipe: Recipe, store: Store) -> dict[str, Any]:
    # The nearest points fill every block, so that no padding is counted as work.
    full = dataclasses.replace(recipe.blocks, shape="nearest", size=25)
    sampler = Sampler(store, recipe.inputs, full, range(recipe.batch), 0, 0, recipe.augmentation)
    block, labels = sampler(0)
    points = int(block.count.sum())

    network = models.build(recipe.network, len(CLASSES), recipe.settings)
    variables = models.initialise(network, recipe.inputs.channels)
    stepper = Stepper(network, recipe, np.ones(len(CLASSES), np.float32), runtime.batch_mesh(recipe.batch))
    state = stepper.to_devices(stepper.initial_state(variables))
    started = time.perf_counter()
    update = stepper.update(recipe.loss).lower(state, Moment.of(0, 1, seed=0), block, labels).compile()
    compiling = time.perf_counter() - started
    losses = []

    def train() -> None:
        nonlocal state
        state, figures = jax.block_until_ready(update(state, Moment.of(0, 1, seed=0), block, labels))
        losses.append(float(figures["loss"]))

    training = _seconds(train)
    if not losses[-1] < losses[0]:
        raise RuntimeError(f"{recipe.network} did not learn its batch: {losses}")
    infer = Predictor(network, state.variables, recipe.batch)
    return {
        "network": f"{recipe.network}, {models.parameter_count(variables):,} parameters",
        "batch": f"{recipe.batch} x {recipe.blocks.points:,}",
        "inference points/s": round(points / _seconds(lambda: np.asarray(infer(block).probabilities))),
        "training points/s": round(points / training),
        "loader points/s a core": round(points / _seconds(lambda: sampler(1))),
        "step compiles in s": round(compiling),
        "step MB a device": update.memory_analysis().temp_size_in_bytes // 10**6,
    }


def _seconds(job: Callable[[], object], warmups: int = 2, runs: int = 11) -> float:
    times = []
    for _ in range(warmups + runs):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warmups:])
