"""A recipe's optimiser and learning rate."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxpc.config import Optimiser
from jaxpc.training.orthogonal import orthogonalise


def learning_rate(settings: Optimiser, epochs: int, done: Array) -> Array:
    """The rate once the share `done` of a run is over, so that any budget gets the whole schedule."""
    peak, least = settings.learning_rate, settings.least_rate
    if settings.schedule == "cosine":
        falling = (done - settings.warmup) / (1 - settings.warmup)
        rate = least + (peak - least) * (1 + jnp.cos(jnp.pi * falling)) / 2
    else:
        drops: Any = sum(done * epochs >= epoch for epoch in settings.decay_at)
        drops += jnp.floor(done * epochs / settings.decay_every) if settings.decay_every else 0
        rate = jnp.maximum(peak * settings.decay**drops, least)
    return jnp.where(done < settings.warmup, peak * done / (settings.warmup or 1), rate)


class Descent:
    """Works on all parameters as one vector, which compiles far sooner than hundreds of arrays."""

    def __init__(self, settings: Optimiser) -> None:
        self._settings, coupled = settings, settings.method in ("adam", "sgd")
        self._decoupled_decay = 0 if coupled else settings.weight_decay
        self._transform = optax.chain(
            optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
            optax.clip(settings.clip_values) if settings.clip_values else optax.identity(),
            optax.add_decayed_weights(settings.weight_decay) if coupled else optax.identity(),
            (optax.trace if settings.method == "sgd" else optax.scale_by_adam)(settings.momentum),
        )

    def initial_state(self, params: Any) -> Any:
        return self._transform.init(ravel_pytree(params)[0])

    def step(self, params: Any, gradient: Array, state: Any, rate: Array) -> tuple[Any, Any]:
        """`gradient` is flat, as `ravel_pytree` makes it."""
        flat, unravel = ravel_pytree(params)
        direction, state = self._transform.update(gradient, state, flat)
        if self._settings.method == "muon":
            direction = ravel_pytree(orthogonalise(unravel(direction)))[0]
        direction += self._decoupled_decay * flat
        if self._settings.rate_factors:
            direction = ravel_pytree(jax.tree.map_with_path(self._scaled, unravel(direction)))[0]
        return unravel(flat - rate * direction), state

    def _scaled(self, path: Any, direction: Array) -> Array:
        for start, factor in self._settings.rate_factors.items():
            if any(part.key.startswith(start) for part in path):
                direction *= factor
        return direction
