"""The input of every network."""

from typing import Any, NamedTuple

UNLABELLED = -1  # the class index of padding, and of points that are neither learnt from nor scored


class Block(NamedTuple):
    """B clouds padded to N points, in random order, as NumPy or JAX arrays."""

    xyz: Any  # [B, N, 3] float32, recentred
    features: Any  # [B, N, F] float32
    count: Any  # type: ignore[assignment]  # [B] int32: the first `count` points of a cloud are real
