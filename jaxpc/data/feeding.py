"""Batches made ahead of their use, on a thread or in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import grain

from jaxpc import process
from jaxpc.errors import UserError

T = TypeVar("T")
_worker: dict[str, Any] = {}


@contextmanager
def batches(sampler: Callable[[int], T], steps: range, workers: int = 0) -> Iterator[Iterator[T]]:
    """What `sampler` makes of each step, in order. With no `workers`, one thread of this process calls it."""
    with ExitStack() as stack:
        make = sampler
        if workers:
            context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
            pool = ProcessPoolExecutor(workers, context, _start_worker, (sampler,))
            stack.callback(pool.shutdown, cancel_futures=True)

            def make(step: int) -> T:
                try:
                    return pool.submit(_make, step).result()
                except BrokenProcessPool:
                    if process.interrupted():  # a scheduler signals the workers too; the run is about to save
                        return sampler(step)
                    raise UserError(
                        "a loader worker died, perhaps for lack of memory; try fewer --workers"
                    ) from None

        options = grain.ReadOptions(num_threads=max(workers, 1), prefetch_buffer_size=2 * max(workers, 1))
        iterator = iter(grain.MapDataset.range(steps.start, steps.stop).map(make).to_iter_dataset(options))
        stack.callback(iterator.close)
        yield iterator


def _start_worker(sampler: Callable[[int], Any]) -> None:
    _worker["sampler"] = sampler
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _make(step: int) -> Any:
    return _worker["sampler"](step)
