"""Scores from one confusion matrix: rows are true classes, columns predicted ones."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpc.block import UNLABELLED
from jaxpc.errors import UserError


def confusion_matrix(
    truth: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count pairs of class indices, leaving out unlabelled truth. `weights` are numbers of points."""
    scored = truth != UNLABELLED
    pairs = truth[scored].astype(np.int64) * classes + predicted[scored]
    counts = np.bincount(pairs, None if weights is None else weights[scored], classes * classes)
    return counts.astype(np.int64).reshape(classes, classes)


def scores(confusion: np.ndarray, names: Sequence[str], missed: np.ndarray | int = 0) -> dict[str, Any]:
    """OA, mean recall and IoUs as fractions. A class neither present nor predicted has no IoU.

    `missed` counts each class's points that were given no class at all.
    """
    hits, actual = confusion.diagonal(), confusion.sum(1) + missed
    if not actual.any():
        raise UserError("there is nothing to score: no point has a label")
    unions = actual + confusion.sum(0) - hits
    iou = {name: float(h / u) if u else None for name, h, u in zip(names, hits, unions, strict=True)}
    result = {
        "oa": float(hits.sum() / actual.sum()),
        "macc": float(np.mean(hits[actual > 0] / actual[actual > 0])),
        "miou": _mean(list(iou.values())),
        "iou": iou,
        "confusion": confusion.tolist(),
        "class_points": dict(zip(names, actual.tolist(), strict=True)),
        "points": int(actual.sum()),
    }
    poles, cables = (_named(names, words) for words in ("pole", "cable|wire|utility line"))
    if poles and cables:
        result["infra_miou"] = _mean([iou[name] for name in poles + cables])
    return result


def score_table(result: dict[str, Any]) -> str:
    """The scores in per cent, for a terminal."""
    width = max(len("pole and cable"), *map(len, result["iou"]))

    def row(name: str, value: float | None, points: str = "") -> str:
        return f"{name:<{width}} {'n/a' if value is None else f'{100 * value:.1f}':>6} {points:>14}".rstrip()

    lines = [f"{'class':<{width}} {'IoU':>6} {result.get('unit', 'points'):>14}"]
    lines += [row(name, value, f"{result['class_points'][name]:,}") for name, value in result["iou"].items()]
    lines += ["", row("mIoU", result["miou"], f"{result['points']:,}")]
    if "infra_miou" in result:
        lines.append(row("pole and cable", result["infra_miou"]))
    return "\n".join([*lines, row("mean recall", result["macc"]), row("accuracy", result["oa"])])


def _named(names: Sequence[str], words: str) -> list[str]:
    return [name for name in names if re.search(rf"\b({words})s?\b", name.replace("_", " "), re.IGNORECASE)]


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return float(np.mean(present)) if present else None
