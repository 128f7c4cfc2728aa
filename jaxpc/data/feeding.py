"""Batches made ahead of their use, on a thread or in worker processes."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from jaxpc.errors import UserError

T = TypeVar("T")


class WorkerDied(UserError):
    pass


@contextmanager
def batches(sampler: Callable[[int], T], steps: range, workers: int = 0) -> Iterator[Iterator[T]]:
    """What `sampler` makes of each step, in order. With no `workers`, one thread of this process calls it."""
    import grain  # slow to import, and workers do without

    make, context = sampler, multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    # A pipe each: a pool's shared queue hangs for ever if a worker dies while writing to it.
    pipes = [context.Pipe(duplex=False) for _ in range(workers)]
    if workers:

        def make(step: int) -> T:
            try:
                return pipes[(step - steps.start) % workers][0].recv()
            except (EOFError, OSError):
                raise WorkerDied(
                    "a loader worker died, perhaps for lack of memory; try fewer --workers"
                ) from None

    with ExitStack() as stack:
        options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
        dataset = grain.MapDataset.range(steps.start, steps.stop).map(make).to_iter_dataset(options)
        iterator = stack.enter_context(closing(iter(dataset)))
        for number, (_, sender) in enumerate(pipes):
            worker = context.Process(
                target=_work, args=(sampler, steps[number::workers], sender), daemon=True
            )
            with sender:
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield iterator


def _work(sampler: Callable[[int], Any], steps: range, sender: Connection) -> None:
    for number in (
        signal.SIGINT,
        signal.SIGTERM,
    ):  # sent to the whole job, which needs batches until it has saved
        signal.signal(number, signal.SIG_IGN)
    with suppress(BrokenPipeError):  # the trainer is gone
        for step in steps:
            sender.send(sampler(step))
