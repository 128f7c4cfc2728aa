"""Dense cubic grids [B, R, R, R, C]: points in, convolution, points out."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpc import ops
from jaxpc.layers.padding import gather


def voxel_means(place: Array, features: Array, real: Array, side: int) -> Array:
    """The mean `features` of the real points in each cell, or zeros. `place` [B, N, 3] is in cells."""
    cells = _number(jnp.round(place).astype(jnp.int32), side)
    values = jnp.where(real[..., None], jnp.pad(features, ((0, 0), (0, 0), (0, 1)), constant_values=1), 0)
    sums = jax.vmap(lambda rows, at: jax.ops.segment_sum(rows, at, side**3))(values, cells)
    return (sums[..., :-1] / jnp.maximum(sums[..., -1:], 1)).reshape(-1, side, side, side, features.shape[-1])


def trilinear(grid: Array, place: Array) -> Array:
    """The grid's values [B, N, C] at `place` [B, N, 3], which lies between 0 and R - 1."""
    side, rows = grid.shape[1], grid.reshape(len(grid), -1, grid.shape[-1])
    corners = np.array(list(itertools.product((0, 1), repeat=3)))
    low = jnp.floor(place)[:, :, None]
    weights = jnp.where(corners, place[:, :, None] - low, 1 + low - place[:, :, None]).prod(-1)
    cells = _number(jnp.minimum(low.astype(jnp.int32) + corners, side - 1), side)
    return (weights[..., None] * gather(rows, cells)).sum(2)


def _number(cell: Array, side: int) -> Array:
    return (cell[..., 0] * side + cell[..., 1]) * side + cell[..., 2]


def convolve(grid: Array, kernel: Array) -> Array:
    """Correlate a zero-padded grid with `kernel` [K, K, K, C, O], for odd K."""
    if ops.on_host():
        return _convolve_spectra(grid, kernel)
    return jax.lax.conv_general_dilated(
        grid, kernel, (1, 1, 1), "SAME", dimension_numbers=("NXYZC", "XYZIO", "NXYZC")
    )


def _convolve_spectra(grid: Array, kernel: Array) -> Array:
    """A Fourier transform along x and y leaves one short convolution along z for each frequency.

    Complex numbers are pairs of real ones along an axis, so that every step is a real matrix product.
    """
    (batch, side), (taps, *_, inputs, outputs) = grid.shape[:2], kernel.shape
    period = side + taps // 2  # long enough that nothing wraps round into the grid
    half = period // 2 + 1  # the other frequencies of x are these ones' conjugates

    def transform(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrices [frequency of x * part, x] and [frequency of y * part, part * y]."""
        wave = np.exp(-2j * np.pi * np.outer(np.arange(period), positions) / period)
        along_x = np.stack([wave.real, wave.imag], 1)[:half]
        along_y = np.stack([np.hstack([wave.real, -wave.imag]), np.hstack([wave.imag, wave.real])], 1)
        return np.float32(along_x).reshape(2 * half, -1), np.float32(along_y).reshape(2 * period, -1)

    def spectrum(values: Array, along_x: np.ndarray, along_y: np.ndarray) -> Array:
        """From [x, y, ...] to [frequency, part, ...]."""
        partly = (along_x @ values.reshape(len(values), -1)).reshape(half, 2 * len(values), -1)
        return (jnp.broadcast_to(along_y, (half, *along_y.shape)) @ partly).reshape(-1, 2, *values.shape[2:])

    along_x, along_y = transform(np.arange(side))
    signal = spectrum(jnp.moveaxis(grid, 0, 2), along_x, along_y)  # [frequency, part, B, z, C]
    signal = jnp.pad(signal, [(0, 0)] * 3 + [(taps // 2, taps // 2), (0, 0)])
    windows = jnp.concatenate([signal[..., tap : tap + side, :] for tap in range(taps)], -1)
    windows = windows.reshape(-1, 2 * batch * side, taps * inputs)
    response = spectrum(kernel.reshape(taps, taps, -1, outputs), *transform(taps // 2 - np.arange(taps)))
    products = windows @ jnp.concatenate([response[:, 0], response[:, 1]], -1)
    parts = products.reshape(-1, 2, batch * side, 2, outputs)
    result = jnp.stack([parts[:, 0, :, 0] - parts[:, 1, :, 1], parts[:, 0, :, 1] + parts[:, 1, :, 0]], 1)

    twice = np.repeat(np.where(2 * np.arange(half) % period, 2, 1), 2)  # for the conjugates left out
    partly = jnp.broadcast_to(along_y.T, (half, *along_y.T.shape)) @ result.reshape(half, 2 * period, -1)
    values = np.float32(along_x.T * twice / period**2) @ partly.reshape(2 * half, -1)
    return jnp.moveaxis(values.reshape(side, side, batch, side, outputs), 2, 0)
