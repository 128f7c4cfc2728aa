"""Colour, intensity and other fields on one scale, however each file stores them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxpc.config import record
from jaxpc.console import say
from jaxpc.data.summary import Summary
from jaxpc.errors import UserError
from jaxpc.io.names import COLOURS, canonical_names

SAME_SCALE = 4.0  # intensities within this factor of the training data's are taken as they are


@record
class FeatureRange:
    """The values of a field that become 0 and 1, and their root mean square in the training files."""

    name: str
    low: float
    high: float
    rms: float


class FeatureScaler(NamedTuple):
    """Scales the features of one file."""

    ranges: Sequence[FeatureRange]
    gains: Sequence[float]

    def __call__(self, fields: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """[count, features] in [0, 1]. Missing values get the middle."""
        scaled = np.empty((count, len(self.ranges)), np.float32)
        for column, each, gain in zip(scaled.T, self.ranges, self.gains, strict=True):
            values = fields[each.name] * np.float32(gain)
            if each.name in COLOURS:
                values = np.floor(values + 1e-3)  # the high byte, whether the factor was 256 or 257
            values = (values - each.low) / (each.high - each.low)
            column[:] = np.where(np.isfinite(values), values.clip(0, 1), 0.5)
        return scaled


def feature_names(typed: Iterable[str]) -> tuple[str, ...]:
    """Field names, with `rgb` and its synonyms spelt out."""
    names = (canonical_names([name])[0] for name in typed if name != "none")
    spelt = (COLOURS if name in ("rgb", "color", "colour") else (name,) for name in names)
    return tuple(dict.fromkeys(field for fields in spelt for field in fields))


def is_blank(summary: Summary, name: str) -> bool:
    """Whether a field holds nothing but zeros. The three colours count as one field."""
    return all(summary.statistics[each].rms == 0 for each in _siblings(summary, name))


def fit_ranges(
    summaries: Sequence[Summary], names: Sequence[str], full_scale: Mapping[str, float] | None = None
) -> tuple[FeatureRange, ...]:
    """From 0 to a feature's `full_scale`, or else three standard deviations either side of its mean.

    Colour keeps its own range.
    """
    summaries = [summary for summary in summaries if summary.usable]
    ranges = []
    for name in names:
        fixed = (full_scale or {}).get(name)
        for summary in () if fixed else summaries:
            _require(summary, name)
        if name in COLOURS:
            ranges.append(FeatureRange(name, 0, 255, 0))
            continue
        files = [summary.statistics[name] for summary in summaries]
        typical = sorted(file.rms for file in files)[len(files) // 2]
        if fixed:
            ranges.append(FeatureRange(name, 0, fixed, typical))
            continue
        gains = np.array([_intensity_gain(file.rms, typical) if name == "intensity" else 1 for file in files])
        counts = [file.count for file in files]
        mean = np.average(gains * [file.mean for file in files], weights=counts)
        squares = np.average(np.square(gains * [file.rms for file in files]), weights=counts)
        reach = 3 * max(squares - mean**2, 0) ** 0.5 or 1
        ranges.append(FeatureRange(name, float(mean - reach), float(mean + reach), typical))
    return tuple(ranges)


def feature_scaler(
    summary: Summary, ranges: Sequence[FeatureRange], as_stored: Container[str] = ()
) -> FeatureScaler:
    """Decide, for a whole file, its colour depth and how its intensity compares with the training data's."""
    gains = []
    for each in ranges:
        gain = 1.0
        if each.name in as_stored:
            gains.append(gain)
            continue
        _require(summary, each.name)
        if each.name in COLOURS:
            brightest = max(summary.statistics[name].high for name in _siblings(summary, each.name))
            gain = 255.0 if brightest <= 1 else 1.0 if brightest <= 255 else 1 / 256
        elif each.name == "intensity" and summary.usable:
            gain = _intensity_gain(summary.statistics[each.name].rms, each.rms)
            if gain != 1:
                say(f"{summary.source.path}: intensity multiplied by {gain:.4g} to match the training data")
        gains.append(gain)
    return FeatureScaler(ranges, gains)


def _intensity_gain(rms: float, wanted: float) -> float:
    """1 for a like scale, a power of 256 for another bit depth, and otherwise what equals the levels."""
    gain = wanted / rms
    if 1 / SAME_SCALE < gain < SAME_SCALE:
        return 1.0
    depth = 256.0 ** round(np.log2(gain) / 8)
    return depth if 0.5 < gain / depth < 2 else gain


def _siblings(summary: Summary, name: str) -> list[str]:
    return [each for each in COLOURS if each in summary.statistics] if name in COLOURS else [name]


def _require(summary: Summary, name: str) -> None:
    if summary.usable and is_blank(summary, name):
        feature = "colour" if name in COLOURS else name
        raise UserError(f"{summary.source.path}: the model needs {feature}, which is zero on every point")
