"""An inventory from above, over a sample of the survey's points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go
import shapely

from jaxpc.report.assets import SHOWN, Table
from jaxpc.report.colouring import BACKGROUND, INK, class_colours

BACKDROP = {"ground": "#3d4450", "other": "#7a6652", "vegetation": "#27623a"}
CLOSE = 1.0  # metres; vegetation nearer than this to a wire is marked


def asset_map(tables: Mapping[str, Table], backdrop: Mapping[str, np.ndarray]) -> go.Figure:
    traces = [
        go.Scattergl(
            x=plan[:, 0].round(2),
            y=plan[:, 1].round(2),
            name=name,
            mode="markers",
            marker={"size": 3, "color": BACKDROP[name]},
            hoverinfo="skip",
        )
        for name, plan in backdrop.items()
        if len(plan)
    ]
    colours = class_colours(["cable", "pothole", "pole"])
    for name, colour, size in zip(("spans", "potholes", "poles"), colours, (4, 6, 10), strict=True):
        if rows := tables[name].rows:
            style = {"name": name, "legendgroup": name}
            if name != "poles":
                traces.append(_lines(tables[name].shapes, colour).update(style, showlegend=False))
            traces.append(_markers(rows, "", {"size": size, "color": colour}).update(style))
    known = [row for row in tables["spans"].rows if row["vegetation_clearance"] is not None]
    if close := [row for row in known if row["vegetation_clearance"] < CLOSE]:
        marker = {"size": 11, "color": "#6dffb0", "symbol": "circle-open", "line": {"width": 2}}
        traces.append(_markers(close, "vegetation_", marker).update(name=f"vegetation within {CLOSE:g} m"))
    axis = {"tickformat": ".12~g", "gridcolor": "#232933", "zeroline": False, "automargin": True}
    layout = {
        "template": "none",
        "paper_bgcolor": BACKGROUND,
        "plot_bgcolor": BACKGROUND,
        "font": {"color": INK},
        "xaxis": axis,
        "yaxis": axis | {"scaleanchor": "x"},
        "legend": {"itemsizing": "constant", "orientation": "h", "y": 1.06},
        "margin": {"l": 70, "r": 15, "t": 45, "b": 35},
        "height": 680,
    }
    return go.Figure(traces, layout)


def _lines(shapes: np.ndarray, colour: str) -> go.Scattergl:
    plans = map(shapely.get_coordinates, shapely.simplify(shapes, 0.005))
    x, y = np.vstack([part for plan in plans for part in (plan, [[np.nan, np.nan]])]).T
    return go.Scattergl(x=x, y=y, mode="lines", line={"color": colour, "width": 1.5}, hoverinfo="skip")


def _markers(rows: list[dict[str, Any]], prefix: str, marker: dict[str, Any]) -> go.Scattergl:
    def label(row: dict[str, Any]) -> str:
        shown = [key for key in SHOWN if row.get(key) not in (None, "") and key not in ("x", "y")]
        return "<br>".join([row["id"], *(f"{SHOWN[k][0]}: {SHOWN[k][1].format(row[k])}" for k in shown)])

    x, y = ([row[prefix + axis] for row in rows] for axis in "xy")
    return go.Scattergl(
        x=x, y=y, mode="markers", marker=marker, text=list(map(label, rows)), hoverinfo="text"
    )
