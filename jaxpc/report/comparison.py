"""One picture of truth, prediction and errors side by side."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxpc.atomic import atomic
from jaxpc.report.colouring import BACKGROUND, INK, WRONG, Colouring, colourings
from jaxpc.report.render import in_image, render
from jaxpc.report.sample import Sample, framed
from jaxpc.report.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Sizes in pixels. Panels are rendered at twice theirs and averaged down.
PANEL, GAP, HEADER, LEGEND_ROW, CHARACTER = 660, 24, 112, 30, 10


def draw_comparison(path: Path, sample: Sample, class_names: Sequence[str], title: str) -> None:
    with atomic(path) as partial:
        partial.write_bytes(comparison_png(sample, class_names, title))


def comparison_png(sample: Sample, class_names: Sequence[str], title: str) -> bytes:
    import matplotlib.style

    png = io.BytesIO()
    style = {"text.parse_math": False, "text.color": INK, "font.size": 12, "figure.facecolor": BACKGROUND}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        _figure(sample, class_names, title).savefig(png, format="png", pil_kwargs={"compress_level": 3})
    return png.getvalue()


def _figure(sample: Sample, class_names: Sequence[str], title: str) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.transforms import Affine2D

    visible = framed(sample)
    truth, prediction, errors = colourings(visible, class_names)
    panels = _panels(visible, [truth, prediction, errors])
    legend_top = HEADER + len(panels[0]) + GAP + LEGEND_ROW // 2
    entries = _legend([truth, prediction], 0, 2 * PANEL) + _legend([errors], 2 * (PANEL + GAP), PANEL)
    width, height = 3 * PANEL + 4 * GAP, legend_top + max((y for _, y, *_ in entries), default=0) + LEGEND_ROW
    figure = Figure(figsize=(width / 100, height / 100), dpi=100)
    from_top_left = Affine2D().scale(1, -1).translate(GAP, height)

    def write(x: float, y: float, text: str, size: int = 12, colour: str = INK, align: str = "left") -> None:
        figure.text(x, y, text, size=size, color=colour, ha=align, va="center", transform=from_top_left)

    write(0, 38, printable(title, 95), size=19)
    write(width - 2 * GAP, 38, printable(sample.name, 45), colour="#9aa3b2", align="right")
    headings = [truth.title, prediction.title, _error_heading(sample)]
    for column, (heading, panel) in enumerate(zip(headings, panels, strict=True)):
        write(column * (PANEL + GAP), HEADER - 20, heading, size=15)
        figure.figimage(panel, GAP + column * (PANEL + GAP), height - HEADER - len(panel))
    for x, y, name, colour in entries:
        write(x, legend_top + y, "●", size=15, colour=colour)
        write(x + 26, legend_top + y, name)
    return figure


def _panels(sample: Sample, views: list[Colouring]) -> list[np.ndarray]:
    from matplotlib.colors import to_rgba_array
    from PIL import Image

    size = 2 * PANEL
    camera, light = render(sample.xyz, np.where(sample.truth < 0, views[1].keys, views[0].keys), size)
    images = []
    for view in views:
        palette = 255 * to_rgba_array([*view.colours, BACKGROUND])[:, :3].astype(np.float32)
        images.append(palette.take(np.append(view.keys, -1)[camera.shown], axis=0) * light[..., None])
    # Errors show through whatever stands in front of them.
    columns, rows = camera.pixels[sample.wrong & in_image(camera.pixels, size - 1)].T
    for down, across in np.ndindex(2, 2):
        images[-1][rows + down, columns + across] = 255 * to_rgba_array(WRONG)[0, :3]

    used = np.flatnonzero((camera.shown >= 0).any(axis=1))
    crop = slice(used[0], used[-1] + 1) if len(used) else slice(None)
    return [np.asarray(Image.fromarray(image[crop].round().astype(np.uint8)).reduce(2)) for image in images]


def _legend(views: list[Colouring], left: int, width: int) -> list[tuple[int, int, str, str]]:
    """Position, name and colour of each entry that the views use, in columns."""
    used = np.unique(np.concatenate([view.keys for view in views]))
    names = [printable(views[0].names[index], 24) for index in used]
    pitch = 60 + CHARACTER * max(map(len, names), default=0)
    columns = width // pitch
    return [
        (left + n % columns * pitch, n // columns * LEGEND_ROW, name, views[0].colours[index])
        for n, (name, index) in enumerate(zip(names, used, strict=True))
    ]


def _error_heading(sample: Sample) -> str:
    wrong = sample.wrong[sample.truth >= 0]
    return (
        f"Errors: {100 * wrong.mean():.1f} % of this sample" if len(wrong) else "Errors: no labelled points"
    )
