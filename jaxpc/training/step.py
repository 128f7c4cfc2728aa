"""The jitted update and the jitted validation step, each sharing its batch among the devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxpc.block import Block
from jaxpc.config import Loss, Optimiser
from jaxpc.runtime import BATCH_AXIS, sum_over_devices
from jaxpc.training.losses import segmentation_loss


class State(NamedTuple):
    variables: Any
    optimiser: Any


class Stepper:
    def __init__(self, network: nn.Module, settings: Optimiser, weights: np.ndarray, mesh: Mesh) -> None:
        self._network, self._weights, self._mesh = network, jnp.asarray(weights), mesh
        self._schedule = optax.warmup_cosine_decay_schedule(0, settings.learning_rate, settings.warmup, 1)  # type: ignore[arg-type]
        # The rate is applied afterwards, so that the length of a run is not compiled into its step.
        self._adamw = optax.chain(
            optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
            optax.adamw(1.0, weight_decay=settings.weight_decay),
        )

    def initial_state(self, variables: Any) -> State:
        shapes = jax.eval_shape(self._adamw.init, variables["params"])
        return State(variables, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    def to_devices(self, state: State) -> State:
        return jax.device_put(jax.tree.map(np.array, state), NamedSharding(self._mesh, P()))

    @functools.cache  # noqa: B019
    def update(self, terms: Loss) -> Any:
        """(state, share of the run done, block, labels) to the next state and the step's figures."""

        def update(state: State, done: Array, block: Block, labels: Array) -> tuple[State, dict[str, Array]]:
            def objective(params: Any) -> tuple[Array, Any]:
                variables = {**state.variables, "params": params}
                logits, changed = self._network.apply(variables, block, train=True, mutable=["batch_stats"])
                return segmentation_loss(logits, labels, terms, self._weights), changed

            params, rate = state.variables["params"], self._schedule(done)
            (loss, changed), gradients = jax.value_and_grad(objective, has_aux=True)(params)
            # Every device differentiates the whole loss, so its own share comes out once per device.
            gradients = jax.lax.pmean(gradients, BATCH_AXIS)
            steps, optimiser = self._adamw.update(gradients, state.optimiser, params)
            params = jax.tree.map(lambda value, step: value + rate * step, params, steps)
            return State({**changed, "params": params}, optimiser), {"loss": loss, "learning_rate": rate}

        return jax.jit(self._shared(update, P(), P()), donate_argnums=0)

    @functools.cache  # noqa: B019
    def score(self, terms: Loss) -> Any:
        """(variables, block, labels) to the loss and the confusion matrix."""

        def score(variables: Any, block: Block, labels: Array) -> tuple[Array, Array]:
            logits: Any = self._network.apply(variables, block, train=False)
            truth, guess = (jax.nn.one_hot(x.ravel(), logits.shape[-1]) for x in (labels, logits.argmax(-1)))
            return segmentation_loss(logits, labels, terms, self._weights), sum_over_devices(truth.T @ guess)

        return jax.jit(self._shared(score, P()))

    def _shared(self, function: Callable[..., Any], *leading: P) -> Callable[..., Any]:
        specs = (*leading, P(BATCH_AXIS), P(BATCH_AXIS))
        return jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=P(), check_vma=False)
