"""A perspective view of points: which one each pixel shows, and how brightly it is lit."""

from typing import NamedTuple

import numpy as np

ELEVATION = np.radians(30)
AZIMUTHS = np.radians([27, -27, 153, -153])  # from the main axis: either end, either side
LARGEST_DOT = 9  # radius in pixels
RARE = 0.015  # classes with a smaller share, such as poles and cables, get larger and brighter dots


class View(NamedTuple):
    shown: np.ndarray  # [size, size]: the index of the point in each pixel, or -1
    pixels: np.ndarray  # [n, 2]: each point's column and row, which may be outside the image
    depth: np.ndarray  # [n]


def render(xyz: np.ndarray, classes: np.ndarray, size: int) -> tuple[View, np.ndarray]:
    """A view of points whose main axis is x, from where it shows every class best, and its light."""
    if not len(xyz):
        return View(np.full((size, size), -1), np.empty((0, 2), int), np.empty(0)), np.ones((size, size))
    bold = np.bincount(classes)[classes] < RARE * len(classes)
    few = slice(None, None, 1 + len(xyz) // 30_000)

    def visibility(azimuth: float) -> float:
        shown = _view(xyz[few], bold[few], azimuth, size // 3).shown
        return np.log1p(np.bincount(classes[few][np.unique(shown[shown >= 0])])).sum()

    view = _view(xyz, bold, max(AZIMUTHS, key=visibility), size)
    by_height = np.interp(xyz[:, 2], np.quantile(xyz[:, 2], [0.02, 0.5, 0.98]), [0.75, 0.92, 1.0])
    log_depth = np.append(np.log(view.depth), np.nan).astype(np.float32)[view.shown]
    light = by_height[view.shown] * _eye_dome(log_depth)
    return view, np.where(bold[view.shown] | (view.shown < 0), 1, light)


def in_image(pixels: np.ndarray, size: int) -> np.ndarray:
    return ((pixels >= 0) & (pixels < size)).all(axis=1)


def _view(xyz: np.ndarray, bold: np.ndarray, azimuth: float, size: int) -> View:
    screen, depth = _project(xyz, azimuth)
    low, high = np.quantile(screen, [0.002, 0.998], axis=0, method="nearest")
    zoom = 0.97 * size / max((high - low).max(), 1e-9)
    pixels = np.rint((screen - (low + high) / 2) * zoom + size / 2).astype(int)
    inside = np.flatnonzero(in_image(pixels, size))
    order = inside[np.argsort(-depth[inside])]
    radii = _dot_radius(pixels[order]) * np.median(depth) / depth[order]
    radii = np.clip(np.where(bold[order], np.maximum(1.15 * radii, 2.9), radii), 1, LARGEST_DOT)
    return View(np.append(order, -1)[_nearest(pixels[order], radii, size)], pixels, depth)


def _project(xyz: np.ndarray, azimuth: float) -> tuple[np.ndarray, np.ndarray]:
    """The camera stands off the near end by the scene's breadth, so a long street recedes."""
    ahead = np.array([np.cos(azimuth), np.sin(azimuth), -np.tan(ELEVATION)]) * np.cos(ELEVATION)
    right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
    low, high = np.quantile(xyz, [0.01, 0.99], axis=0)
    length, breadth = (high - low)[0], max(*(high - low)[1:], (high - low)[0] / 20, 1e-6)
    target = (low + high) / 2 - [np.sign(ahead[0]) * max(length / 2 - 1.5 * breadth, 0), 0, 0]
    view = (xyz - target) @ np.array([right, np.cross(ahead, right), ahead]).T
    depth = view[:, 2] - view[:, 2].min() + 1.6 * breadth
    return view[:, :2] / depth[:, None], depth


def _dot_radius(pixels: np.ndarray, cell: int = 24) -> float:
    """The radius at which dots about fill the more crowded parts of the picture."""
    crowds = np.unique(pixels // cell @ [1, 1 << 16], return_counts=True)[1]
    return 0.7 * cell / np.sqrt(np.quantile(crowds, 0.72))


def _nearest(pixels: np.ndarray, radii: np.ndarray, size: int) -> np.ndarray:
    """For each pixel the last of the dots that covers it, or -1."""
    pad = LARGEST_DOT
    canvas = np.full((size + 2 * pad, size + 2 * pad), -1)
    centres = (pixels + pad) @ [1, canvas.shape[1]]
    rows, columns = np.mgrid[-pad : pad + 1, -pad : pad + 1]
    distances = np.hypot(rows, columns)
    for distance in np.unique(distances[distances <= radii.max()]):
        dots = np.flatnonzero(radii >= distance)
        for offset in (rows * canvas.shape[1] + columns)[distances == distance]:
            np.maximum.at(canvas.reshape(-1), centres[dots] + offset, dots)
    return canvas[pad:-pad, pad:-pad]


def _eye_dome(log_depth: np.ndarray) -> np.ndarray:
    """Darken what lies behind its neighbours on screen, which shows shape without normals."""
    behind = np.zeros_like(log_depth)
    for shift in (-4, 4):
        for axis in (0, 1):
            behind += np.fmax(log_depth - np.roll(log_depth, shift, axis), 0)
    return 0.5 + 0.5 * np.exp(-30 * behind)
