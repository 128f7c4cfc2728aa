"""What the machine can do at best, and how much of that a compiled program uses."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from benchmarks.timing import timed
from jaxpc import runtime


class Work(NamedTuple):
    """Floating-point operations and bytes of memory traffic: of a program, or of a second at best."""

    flops: float
    traffic: float

    @classmethod
    def of(cls, traced: Any, compiled: Any, devices: int) -> "Work":
        """XLA counts a loop's body once and a callback not at all, so both figures are lower bounds.

        The matrix products are also counted with their loops, and the larger count is taken.
        """
        cost = compiled.cost_analysis()
        flops = max(cost.get("flops", 0), _products(traced.jaxpr.jaxpr))
        return cls(devices * flops, devices * cost.get("bytes accessed", 0))


def machine_limits(dtype: str) -> Work:
    """A second of large matrix products, and of streaming through memory, on all devices."""
    devices, side = jax.local_device_count(), 1536 if runtime.on_cpu() else 8192
    sharding = NamedSharding(runtime.batch_mesh(devices), P(runtime.BATCH_AXIS))
    square = jnp.ones((devices, side, side), dtype, device=sharding)
    long = jnp.ones((devices, 2**26), jnp.float32, device=sharding)
    multiply, add = jax.jit(jnp.matmul), jax.jit(lambda x: x + 1, donate_argnums=0)

    def stream() -> None:
        nonlocal long
        long = add(long).block_until_ready()

    jobs = (lambda: multiply(square, square).block_until_ready()), stream
    products, streaming = (min(timed(job)[1] for _ in range(8)) for job in jobs)
    return Work(2 * devices * side**3 / products, 2 * long.nbytes / streaming)


def _products(jaxpr: Jaxpr) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            left, out = (each[0].aval.shape for each in (equation.invars, equation.outvars))  # type: ignore[attr-defined]
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += 2 * math.prod(out) * math.prod(left[axis] for axis in contracted)
        inner = [_products(each) for each in jaxprs_in_params(equation.params)]
        total += equation.params.get("length", 1) * max(inner, default=0)
    return total
