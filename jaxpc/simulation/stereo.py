"""What a stereo camera, tilted down at the road, records of a pothole."""

from typing import NamedTuple

import numpy as np

from jaxpc.simulation.hollows import Hollow
from jaxpc.simulation.materials import DARK, GREY, ROAD, surface
from jaxpc.simulation.solids import turn

FOCAL_LENGTH = 1.0  # in widths of the image
BASELINE = 0.12  # metres
DEPTH_NOISE = 0.0015
BAND = 20_000  # pixels traced at a time


class Frame(NamedTuple):
    """Each field is an image."""

    xyz: np.ndarray  # metres to the right of, below and in front of the camera
    disparity: np.ndarray  # pixels
    colour: np.ndarray  # 8-bit RGB
    pothole: np.ndarray


def photograph(hollow: Hollow, height: int, width: int, rng: np.random.Generator) -> Frame:
    """Where matching fails, the disparity is zero or negative, and the point infinite or at negative z."""
    tilt, distance = np.radians(rng.uniform(30, 45)), rng.uniform(1.5, 1.9)  # from straight down
    cos, sin = np.cos(tilt), np.sin(tilt)
    camera = np.array([[1, 0, 0], [0, -cos, -sin], [0, sin, -cos]]) @ turn(rng.uniform(0, 2 * np.pi))
    eye = rng.uniform(-1, 1, 2) * [0.3, 0.1] @ camera[:2] - distance * camera[2]  # from the hollow's centre
    rows, columns = np.indices((height, width)).reshape(2, -1) + 0.5
    focal = FOCAL_LENGTH * width
    pixels = np.column_stack([(columns - width / 2) / focal, (rows - height / 2) / focal, np.ones(len(rows))])
    bands = np.array_split(pixels @ camera, len(pixels) // BAND + 1)
    depth, sunk = np.concatenate([_trace(hollow, eye, rays) for rays in bands], axis=1)

    disparity = focal * BASELINE / (depth + rng.normal(0, DEPTH_NOISE, len(depth)))
    disparity[(columns < 0.02 * width + 0.5) | (rng.random(len(depth)) < 0.002)] = 0
    disparity[rng.choice(len(depth), len(depth) // 500 + 1)] = -1
    with np.errstate(divide="ignore", invalid="ignore"):
        xyz = pixels * (focal * BASELINE / disparity)[:, None]

    paint = np.where(sunk[:, None] > 0, hollow.lining["colour"], surface(rng, ROAD, GREY + DARK[1:]).colour)
    colour = 255 * np.clip(paint * (rng.uniform(0.8, 1.2, len(depth)) / (1 + 3 * sunk))[:, None], 0, 1)
    images = xyz, disparity, colour.astype(np.uint8), sunk > 0
    return Frame(*(image.reshape(height, width, *image.shape[1:]) for image in images))


def _trace(hollow: Hollow, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The depth at which each ray ends, and how much of that is inside the hollow."""
    depth = np.zeros(len(rays))
    for _ in range(5):  # the road is nearly level, so this converges at once
        depth = (hollow.road(eye[:2] + depth[:, None] * rays[:, :2]) - eye[2]) / rays[:, 2]
    sunk = hollow.further(hollow.centre + eye + depth[:, None] * rays, rays)
    return np.array([depth + sunk, sunk])
