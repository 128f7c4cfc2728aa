"""What scenes are made of: boxes, cylinders and balls, each a unit shape under an affine map."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

BOX, CYLINDER, BALL = range(3)  # each spans -1 to 1; a cylinder lies along its third axis


class Surface(NamedTuple):
    code: int  # the class of the points that land on it
    colour: ArrayLike  # RGB from 0 to 1, for all solids or for each
    reflectance: ArrayLike
    echo: float = 1.0  # the share of pulses that come back; low for glass
    free_path: float = 0.0  # the mean depth in metres that a pulse reaches in foliage


SOLID = np.dtype(
    [
        ("centre", "f8", 3),
        ("axes", "f8", (3, 3)),  # one half-axis a row
        ("shape", "i8"),
        ("code", "i8"),
        ("colour", "f8", 3),
        ("reflectance", "f8"),
        ("echo", "f8"),
        ("free_path", "f8"),
    ]
)


def solids(shape: int, centres: ArrayLike, axes: ArrayLike, surface: Surface) -> np.ndarray:
    centres = np.reshape(centres, (-1, 3))
    made = np.empty(len(centres), SOLID)
    made["centre"], made["axes"], made["shape"] = centres, axes, shape
    for name, value in surface._asdict().items():
        made[name] = value
    return made


def upright(shape: int, centres: ArrayLike, radii: ArrayLike, surface: Surface) -> np.ndarray:
    """Solids whose half-axes lie along x, y and z."""
    return solids(shape, centres, np.asarray(radii)[..., None] * np.eye(3), surface)


def boxes(spans: ArrayLike, surface: Surface) -> np.ndarray:
    """Upright boxes from rows of (x from, x to, y from, y to, z from, z to)."""
    ends = np.reshape(spans, (-1, 3, 2))
    return upright(BOX, ends.mean(2), np.abs(ends[..., 1] - ends[..., 0]) / 2, surface)


def rods(starts: ArrayLike, ends: ArrayLike, radius: float, surface: Surface) -> np.ndarray:
    """Round cylinders between pairs of points."""
    starts, ends = np.reshape(starts, (-1, 3)), np.reshape(ends, (-1, 3))
    half = (ends - starts) / 2
    # A Householder reflection that takes z to the rod takes x and y to two normals of it.
    mirror = half / np.linalg.norm(half, axis=1, keepdims=True)
    mirror[:, 2] += np.copysign(1, mirror[:, 2])
    axes = radius * (np.eye(3) - mirror[:, :, None] * mirror[:, None] / np.abs(mirror[:, 2:, None]))
    axes[:, 2] = half
    return solids(CYLINDER, starts + half, axes, surface)


def joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytearray().join(parts), SOLID)  # np.concatenate is slow on records


def bounds(parts: np.ndarray) -> np.ndarray:
    """The low and the high corner of a box around them all."""
    reach = np.abs(parts["axes"]).sum(1)
    return np.array([(parts["centre"] - reach).min(0), (parts["centre"] + reach).max(0)])


def turn(angle: float) -> np.ndarray:
    """The frame that is turned anticlockwise about z by `angle` radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def placed(parts: np.ndarray, origin: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Move solids built around zero to `origin`, with their x, y and z along the rows of `frame`."""
    moved = parts.copy()
    moved["centre"] = origin + parts["centre"] @ frame
    moved["axes"] = parts["axes"] @ frame
    return moved
