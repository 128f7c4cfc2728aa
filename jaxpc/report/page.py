"""report.html: one file that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxpc.report.colouring import class_colours
from jaxpc.report.comparison import comparison_png
from jaxpc.report.sample import Sample
from jaxpc.report.templates import write_page

HEADLINES = {
    "miou": "mIoU",
    "infra_miou": "Pole and cable mIoU",
    "macc": "Mean accuracy",
    "oa": "Overall accuracy",
}


def write_report(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    scores: Mapping[str, Any] | None,
    history: Sequence[Mapping[str, Any]] = (),
    sample: Sample | None = None,
) -> None:
    """The classes are the keys of `scores["iou"]`. Without scores, a sample's classes are numbered."""
    from plotly.offline import get_plotlyjs

    from jaxpc.report import charts

    content: dict[str, Any] = {"curves": [charts.embedded(figure) for figure in charts.curves(history)]}
    if scores:
        content["headlines"] = {name: scores[key] for key, name in HEADLINES.items() if key in scores}
        content["classes"] = _class_rows(scores)
    if sample is not None:
        highest = int(np.max([sample.truth, sample.predicted], initial=0))
        names = list(scores["iou"]) if scores else [f"class {index}" for index in range(highest + 1)]
        content["picture"] = base64.b64encode(comparison_png(sample, names, title)).decode()
        content["cloud"] = charts.embedded(charts.cloud(sample, names))
    if content["curves"] or sample is not None:
        content["plotly"] = get_plotlyjs()
    write_page(path, "page.html.jinja", title=title, facts=facts, scores=scores, **content)


def _class_rows(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    confusion, names = np.asarray(scores["confusion"]), list(scores["iou"])
    with np.errstate(invalid="ignore"):
        shares = confusion / confusion.sum(axis=1, keepdims=True)
        precision = confusion.diagonal() / confusion.sum(axis=0)
    return [
        {
            "name": name,
            "colour": colour,
            "iou": scores["iou"][name],
            "precision": precision[row],
            "recall": shares[row, row],
            "points": confusion[row].sum(),
            "cells": list(zip(names, confusion[row], np.nan_to_num(shares[row]), strict=True)),
        }
        for row, (name, colour) in enumerate(zip(names, class_colours(names), strict=True))
    ]
