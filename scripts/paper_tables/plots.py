"""The papers' two plots: scores against density, and training curves."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from jaxpc.atomic import atomic
from jaxpc.training.logs import read_history
from paper_tables.figures import Measured

CURVE_POINTS = 100


def draw(measured: Measured, path: Path) -> Path:
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots()
    (_density if measured.table.plot == "density" else _curves)(axes, measured)
    axes.grid(alpha=0.3)
    figure.suptitle(measured.table.title)
    caveats = "\n".join(textwrap.fill(caveat, 130) for caveat in measured.caveats)
    axes.set_title(caveats, fontsize=8, color="firebrick", loc="left", parse_math=False)
    if axes.lines:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, handlelength=3.5)
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=130)
    return path


def _density(axes: Axes, measured: Measured) -> None:
    grids, networks = measured.table.grids, list(dict.fromkeys(row.row.model for row in measured.rows))
    centimetres = [round(100 * grid) for grid in grids]
    for row in (row for row in measured.rows if row.figures):
        means, spreads = np.array([row.figures[f"miou at {grid}"] for grid in grids], float).T
        colour, style = f"C{networks.index(row.row.model)}", "--" if row.row.variant else "-"
        axes.plot(centimetres, means, style, marker="o", markersize=4, color=colour, label=row.row.name)
        axes.fill_between(centimetres, means - spreads, means + spreads, color=colour, alpha=0.15)
    axes.set_xticks(centimetres)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="Grid of the test files (cm)", ylabel="mIoU (%)")


def _curves(axes: Axes, measured: Measured) -> None:
    """A line for each run. A cut budget holds the whole schedule, so its steps are shares of it."""
    for number, row in enumerate(measured.rows):
        for index, (run, result) in enumerate(zip(row.runs, row.results, strict=False)):
            logged = np.array(
                [(each["step"], each["accuracy"]) for each in read_history(run.folder) if "accuracy" in each]
            )
            parts = np.array_split(logged, min(CURVE_POINTS, len(logged)))
            epochs = [part[-1, 0] / result["steps"] * run.config.recipe.epochs for part in parts]
            accuracies = [100 * part[:, 1].mean() for part in parts]
            axes.plot(epochs, accuracies, ".-", color=f"C{number}", label=None if index else row.row.name)
    axes.set(xlabel="Epoch of the schedule", ylabel="Training accuracy (%)", xlim=(0, None))
