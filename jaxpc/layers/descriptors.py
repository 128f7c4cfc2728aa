"""Fixed descriptions of the shape around each point, which a network short of labels need not learn.

None of them changes when a cloud is turned about the vertical, apart from where columns begin.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxpc.layers.padding import gather
from jaxpc.ops.forms import fill_on_host, on_host

_PAIRS = (0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)
_TINY = 1e-4
_FIELD = 48.0  # units of length in plan, beyond which columns wrap around


@jax.jit
def neighbourhood_shape(xyz: Array, index: Array) -> Array:
    """Size, flatness, thinness, slant and lopsidedness of the neighbourhoods `index` [B, N, K]: [B, N, 10].

    They come from invariants of the covariance, which tell what its eigenvalues do at far less cost.
    """
    moments = (_host_moments if on_host() else _offset_moments)(xyz, index)
    means = moments[:3]
    covariance = [moments[3 + number] - means[a] * means[b] for number, (a, b) in enumerate(_PAIRS)]
    size = _root(covariance[0] + covariance[1] + covariance[2])
    xx, yy, zz, xy, xz, yz = (value / size**2 for value in covariance)

    in_plan, slant = xx * yy - xy * xy, xz * xz + yz * yz
    area = in_plan + (xx + yy) * zz - slant + _TINY  # near zero for a line
    volume = zz * in_plan - xx * yz * yz - yy * xz * xz + 2 * xy * xz * yz  # and this for a plane
    shape = [_root(area), _root(volume / area), _root(zz), zz, _root(in_plan), in_plan / area, _root(slant)]
    lopsided = [means[2] / size, _root(means[0] ** 2 + means[1] ** 2) / size]
    return jnp.stack([jnp.log(size + 0.01), *shape, *lopsided], -1)


def _offset_moments(xyz: Array, index: Array) -> Array:
    """The means over j of p_j - p_i and of the products of its `_PAIRS` of axes: [9, B, N]."""
    by_rank = index.swapaxes(1, 2)
    offsets = [gather(axis, by_rank) - axis[:, None] for axis in jnp.moveaxis(xyz, -1, 0)]
    return jnp.stack([each.mean(1) for each in offsets + [offsets[a] * offsets[b] for a, b in _PAIRS]])


@jax.custom_jvp
def _host_moments(xyz: Array, index: Array) -> Array:
    from jaxpc.ops import host_neighbourhoods  # accelerators never wait for Numba's import

    out = jax.ShapeDtypeStruct((9, *xyz.shape[:2]), jnp.float32)
    return fill_on_host(host_neighbourhoods.offset_moments, [out], xyz.astype(jnp.float32), index)[0]


_host_moments.defjvp(lambda inputs, tangents: jax.jvp(_offset_moments, inputs, tangents))


def column_profile(xyz: Array, real: Array, side: float) -> Array:
    """Each point's place among those above and below it, in square columns of `side`: [B, N, 5].

    This is what tells a wire, with nothing near beneath it, from a branch; and a pole from a wall's edge.
    """
    across = math.ceil(_FIELD / side)

    def profile(xyz: Array, real: Array) -> Array:
        x, y = jnp.floor(xyz[:, :2] / side).astype(jnp.int32).T % across
        column, z = jnp.where(real, x * across + y, across**2), xyz[:, 2]
        extremes = jnp.full((across**2 + 1, 2), -jnp.inf).at[column].max(jnp.stack([z, -z], -1))[column]
        depth, height = extremes[:, 0] - z, z + extremes[:, 1]
        powers = jnp.stack([jnp.ones_like(z), height, height**2], -1)
        count, total, squares = jnp.zeros((across**2 + 1, 3)).at[column].add(powers)[column].T
        mean = total / count
        lengths = jnp.stack([depth, height, height - mean, _root(squares / count - mean**2)], -1)
        return jnp.concatenate([soften(lengths), jnp.log(count)[:, None]], -1)

    return jax.vmap(profile)(xyz, real)


def soften(length: Array) -> Array:
    """Linear for short lengths, and a square root for long ones."""
    return length * jax.lax.rsqrt(jnp.abs(length) + 0.1)


def _root(value: Array) -> Array:
    return jnp.sqrt(jnp.maximum(value, 0) + 1e-6)
