"""The jitted update, which shares its batch among the devices."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxpc.block import Block
from jaxpc.config import Loss, Recipe
from jaxpc.layers.signals import SIGNALS, Signals
from jaxpc.runtime import BATCH_AXIS, compiler_options, sum_over_devices
from jaxpc.training.losses import training_loss
from jaxpc.training.optimiser import Descent, learning_rate


class State(NamedTuple):
    variables: Any
    optimiser: Any


class Moment(NamedTuple):
    """Where a step lies in its run. The run's length and seed are thus not compiled into the step."""

    done: Any  # the share of the run
    key: Any  # [2] uint32

    @classmethod
    def of(cls, step: int, steps: int, seed: int) -> "Moment":
        return cls(np.float32((step + 0.5) / steps), np.array([seed % 2**32, step], np.uint32))


class Stepper:
    def __init__(self, network: nn.Module, recipe: Recipe, weights: np.ndarray, mesh: Mesh) -> None:
        self._network, self._recipe, self._weights, self._mesh = network, recipe, weights, mesh
        self._descent = Descent(recipe.optimiser)

    def initial_state(self, variables: Any) -> State:
        shapes = jax.eval_shape(self._descent.initial_state, variables["params"])
        return State(variables, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    def to_devices(self, state: State) -> State:
        return jax.device_put(jax.tree.map(np.array, state), NamedSharding(self._mesh, P()))

    @functools.cache  # noqa: B019
    def update(self, terms: Loss) -> Any:
        """(state, moment, block, labels) to the next state and the step's figures."""
        specs = P(), P(), P(BATCH_AXIS), P(BATCH_AXIS)

        @functools.partial(jax.jit, donate_argnums=0, compiler_options=compiler_options())
        @jax.shard_map(mesh=self._mesh, in_specs=specs, out_specs=P(), check_vma=False)
        def update(state: State, moment: Moment, block: Block, labels: Any) -> tuple[State, dict[str, Array]]:
            key = jax.random.wrap_key_data(moment.key, impl="threefry2x32")
            variables, gradient, figures = self._differentiate(state.variables, key, block, labels, terms)
            # Every device differentiates the whole loss, so its own share comes out once per device.
            gradient = jax.lax.pmean(gradient, BATCH_AXIS)
            rate = learning_rate(self._recipe.optimiser, self._recipe.epochs, moment.done)
            params, optimiser = self._descent.step(variables["params"], gradient, state.optimiser, rate)
            return State({**variables, "params": params}, optimiser), {**figures, "learning_rate": rate}

        return update

    def _differentiate(
        self, variables: Any, key: Array, block: Block, labels: Any, terms: Loss
    ) -> tuple[Any, Array, dict[str, Array]]:
        """The variables with their new statistics, the flat gradient, and the batch's figures."""

        def objective(params: Any) -> tuple[Array, Any]:
            logits, changed = self._network.apply(
                {**variables, "params": params},
                block,
                train=True,
                rngs={"dropout": key},
                mutable=["batch_stats", SIGNALS],
            )
            signals = Signals.of(changed)
            loss = training_loss(logits, signals, labels, terms, jnp.asarray(self._weights))
            return loss, ({name: changed[name] for name in changed if name != SIGNALS}, signals.overflow)

        (loss, (changed, overflow)), gradients = jax.value_and_grad(objective, has_aux=True)(
            variables["params"]
        )
        figures = {"loss": loss, "overflow": sum_over_devices(overflow)}
        return {**variables, **changed}, ravel_pytree(gradients)[0], figures
