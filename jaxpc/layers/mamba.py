"""Mamba's mixer (Gu and Dao, 2023). Axes: B sequences, L steps, E inner channels, S states."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxpc import ops
from jaxpc.layers.abstraction import glorot_normal
from jaxpc.layers.linear import Dense, initial_kernel
from jaxpc.ops.forms import varying_like

STATES, TAPS = 16, 4


class Mixer(nn.Module):
    """Maps [B, L, C] to the same. It is causal, so padding at the end of a sequence changes nothing."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        length, width = x.shape[1:]
        inner, rank = 2 * width, math.ceil(width / 16)
        u, gate = jnp.split(Dense(2 * inner, False, glorot_normal, name="expand")(x), 2, -1)
        taps = self.param("taps", initial_kernel, (TAPS, inner))
        history = jnp.pad(u, ((0, 0), (TAPS - 1, 0), (0, 0)))
        u = self.param("taps_bias", nn.initializers.zeros, (inner,))
        u = nn.silu(sum((history[:, tap : tap + length] * taps[tap] for tap in range(TAPS)), u))

        selection = Dense(rank + 2 * STATES, False, glorot_normal, name="select")(u)
        step, write, read = jnp.split(selection, [rank, rank + STATES], -1)
        step = nn.softplus(
            Dense(inner, False, name="step")(step) + self.param("step_bias", _step_bias, inner)
        )
        log_rate = self.param(
            "log_rate", lambda _: jnp.log(jnp.arange(1.0, STATES + 1))[:, None].repeat(inner, 1)
        )
        y = selective_scan(u, step, -jnp.exp(log_rate), write, read)
        y += self.param("skip", nn.initializers.ones, (inner,)) * u
        return Dense(width, False, glorot_normal, name="out")(y * nn.silu(gate))


def _step_bias(key: Array, size: int) -> Array:
    """Biases whose softplus is log-uniform between 0.001 and 0.1."""
    return jnp.log(jnp.expm1(10 ** jax.random.uniform(key, (size,), minval=-3, maxval=-1)))


def selective_scan(u: Array, step: Array, rate: Array, write: Array, read: Array) -> Array:
    """y_t = read_t · h_t, where h_t = exp(step_t rate) h_(t-1) + step_t write_t u_t, from h = 0.

    `u`, `step` and the result are [B, L, E], `rate` is [S, E], and `write` and `read` are [B, L, S].
    """
    return (_in_turn if ops.on_host() else _in_parallel)(rate, step, step * u, write, read)


def _affine(rate: Array, step: Array, dose: Array, write: Array) -> tuple[Array, Array]:
    """The factor and the term [..., S, E] that take a state to the next."""
    return jnp.exp(step[..., None, :] * rate), write[..., None] * dose[..., None, :]


@jax.checkpoint
def _in_parallel(rate: Array, step: Array, dose: Array, write: Array, read: Array) -> Array:
    """Affine maps compose associatively, so all the states take about 2 log L rounds."""

    def compose(first: tuple[Array, Array], then: tuple[Array, Array]) -> tuple[Array, Array]:
        return first[0] * then[0], first[1] * then[0] + then[1]

    _, states = jax.lax.associative_scan(compose, _affine(rate, step, dose, write), axis=1)
    return (states * read[..., None]).sum(-2)


def _in_turn(rate: Array, *sequences: Array) -> Array:
    """A CPU core gains nothing from that, and is faster with one state that stays in its cache."""

    def advance(state: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
        factor, term = _affine(rate, *now[:-1])
        state = factor * state + term
        return state, (now[-1][:, None] @ state)[:, 0]

    start = varying_like(jnp.zeros((len(sequences[0]), *rate.shape)), rate, *sequences)
    by_step = tuple(each.swapaxes(0, 1) for each in sequences)
    return jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), start, by_step)[1].swapaxes(0, 1)
