"""The input of every network."""

from typing import Any, NamedTuple

UNLABELLED = -1  # the class index of padding, and of points that are neither learnt from nor scored


class Block(NamedTuple):
    """B clouds padded to N points, in random order, as NumPy or JAX arrays."""

    xyz: Any  # [B, N, 3] float32, recentred
    features: Any  # [B, N, F] float32
    count: Any  # type: ignore[assignment]  # [B] int32: the first `count` points of a cloud are real


class ObjectLabels(NamedTuple):
    """The truth for a batch of objects. That for a batch of scans is one array of classes, [B, N]."""

    classes: Any  # [B] int32
    masks: Any  # [B, N] int32: 1 on the object, 0 on its background, UNLABELLED if that is not known


def centre_count(count: Any) -> Any:
    """How many of the `count` points of a block of rings are its dense centre. They come first."""
    return (4 * count + 6) // 7
