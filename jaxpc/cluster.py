"""Several processes that share one job, on JAX's distributed runtime. Alone, a process is its own cluster."""

import itertools
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
from jax._src.distributed import global_state  # its key-value store has no public name

from jaxpc import console, runtime
from jaxpc.errors import UserError

T = TypeVar("T")
SILENCE_SECONDS = 60  # after which a process counts as dead
_LAUNCHERS = {"OMPI_COMM_WORLD_RANK": "ompi", "SLURM_PROCID": "slurm"}
_PATIENCE_MS = 30 * 24 * 3600 * 1000  # a slow peer is waited for; a dead one is noticed by its silence
_rounds = itertools.count()


def join(coordinator: str | None, processes: int | None, rank: int | None) -> None:
    """Call this before JAX computes anything. Without a `coordinator`, the launcher's variables tell."""
    runtime.start()
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    if coordinator:
        # Detection would ask a cloud's metadata server, and the default is to listen on every interface.
        given: dict[str, Any] = {
            "cluster_detection_method": "deactivate",
            "coordinator_bind_address": coordinator,
        }
    elif launcher := next((name for variable, name in _LAUNCHERS.items() if variable in os.environ), None):
        given = {"cluster_detection_method": launcher}
    else:
        raise UserError(
            "--distributed needs srun or mpirun; otherwise pass --coordinator, --processes and --rank"
        )
    jax.distributed.initialize(
        coordinator, processes, rank, heartbeat_timeout_seconds=SILENCE_SECONDS, **given
    )
    # Gloo greets on file descriptor 1, where only results belong.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if not leading():
        console.mute()


def size() -> int:
    return global_state.num_processes or 1


def rank() -> int:
    return global_state.process_id


def leading() -> bool:
    """Whether this is the one process that writes logs, checkpoints and results."""
    return rank() == 0


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's stretch of `items`. The leader's is empty only if all are."""
    first, last = (math.ceil(len(items) * each / size()) for each in (rank(), rank() + 1))
    return items[first:last]


def gather(value: T) -> list[T]:
    """Every process's `value`, by rank, through JSON. It returns once all have called it."""
    if size() == 1:
        return [value]
    client, turn = global_state.client, next(_rounds)
    assert client is not None
    client.key_value_set(f"jaxpc/{turn}/{rank()}", json.dumps(value))
    texts = (client.blocking_key_value_get(f"jaxpc/{turn}/{other}", _PATIENCE_MS) for other in range(size()))
    return [json.loads(text) for text in texts]


def from_leader(value: T) -> T:
    return gather(value if leading() else None)[0]  # type: ignore[return-value]


@contextmanager
def leaving_on_failure(program: str) -> Iterator[None]:
    """A process that fails leaves at once: an orderly exit would wait for peers that are waiting for it."""
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code:  # interrupted, as all are: let the leader finish saving
            raise
        _leave(str(stop.code))
    except jax.errors.JaxRuntimeError as error:
        cause = str(error).partition("\n")[0][:300]
        _leave(f"{program}: error: another process of this job stopped or cannot be reached ({cause})")
    except Exception:
        sys.excepthook(*sys.exc_info())
        _leave(f"{program}: process {rank()} failed")


def _leave(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr, flush=True)
    os._exit(1)
