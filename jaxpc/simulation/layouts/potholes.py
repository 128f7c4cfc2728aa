"""The 67 stereo frames of Fan et al., as smaller images."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from scipy.io import savemat

from jaxpc.io.files import writing
from jaxpc.simulation.layouts.files import STATEMENT
from jaxpc.simulation.layouts.layout import Job, Layout
from jaxpc.simulation.potholes import BrokenRoad
from jaxpc.simulation.stereo import photograph

# Each folder's frames, and their height and width as published.
FOLDERS = {"dataset1": (22, 1028, 1730), "dataset2": (40, 1030, 1720), "dataset3": (5, 1028, 1710)}
FULL_SIZE = sum(frames * height * width for frames, height, width in FOLDERS.values())
HOLE_SIZE = 0.6  # of those in the scanned road, to fill about as much of a frame as the real ones do
RED = np.array([153, 0, 0], np.uint8)
MAT_TEXT = 116  # bytes of free text at the start of a .mat file


def write(job: Job) -> None:
    scale = np.sqrt(job.points / FULL_SIZE)
    for folder, (frames, height, width) in zip(job.shared(list(FOLDERS)), FOLDERS.values(), strict=True):
        road, rng = BrokenRoad(folder.seed), np.random.default_rng(folder.seed)
        for index in range(frames):
            hollow, name = road.section(index).hollows[0], f"{index + 1:02d}"
            hollow = replace(hollow, radius=HOLE_SIZE * hollow.radius)
            frame = photograph(hollow, round(scale * height), round(scale * width), rng)
            _write_mat(folder.path / f"ptcloud/{name}.mat", "xyzPoints", 1000 * frame.xyz)
            _write_mat(folder.path / f"disp/{name}.mat", "disp", frame.disparity)
            _write_png(folder.path / f"label/{name}.png", frame.pothole[..., None] * RED)
            _write_png(folder.path / f"rgb/{name}.png", frame.colour)
            job.bar.update(frame.pothole.size)


def _write_mat(path: Path, variable: str, values: np.ndarray) -> None:
    with writing(path) as stream:
        savemat(stream, {variable: values.astype(np.float32)})
        stream.seek(0)
        stream.write(f"MATLAB 5.0 MAT-file, {STATEMENT}".encode().ljust(MAT_TEXT))


def _write_png(path: Path, image: np.ndarray) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", STATEMENT)
    with writing(path) as stream:
        Image.fromarray(image).save(stream, "PNG", pnginfo=text)


LAYOUT = Layout("potholes", write, {0: "road", 1: "pothole"}, 270_000, 20_000, FULL_SIZE)
