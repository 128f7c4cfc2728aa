"""The three ways to colour a sample: by truth, by prediction and by error."""

import colorsys
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxpc.report.sample import Sample

BACKGROUND, INK = "#12161d", "#e8ebf0"
UNLABELLED, CORRECT, WRONG = "#454b57", "#8f98a6", "#ff3366"

# Words in a class's name, and the colours of the first, second, ... class that has one of them.
NATURAL = {
    "cable|wire|conductor|catenary|powerline": ["#ffe81f", "#fff7a8"],
    "pole|pylon|tower|mast|post": ["#ff4a2e", "#ff9580"],
    "pothole": ["#ff9526"],
    "marking": ["#f5f5f0"],
    "vehicle|car|truck|van|bus": ["#3d9bff", "#8cc8ff", "#3d5cf0"],
    "grass|terrain|low vegetation": ["#b3cf72", "#cfe0a0"],
    "medium vegetation|bush|shrub": ["#7fc65a"],
    "vegetation|tree|natural": ["#3fae5a", "#8fd47a", "#2a8a58"],
    "building|facade|roof|wall|house": ["#e0b48c", "#c4825e", "#f0d9bd"],
    "ground|road|floor|sidewalk|pavement|parking": ["#858c99", "#a89f8d", "#b9bfca", "#6c6f86"],
    "water": ["#35c4dc"],
    "rail": ["#c58cff"],
}


class Colouring(NamedTuple):
    title: str
    keys: np.ndarray  # for each point, its index into the names and colours
    names: list[str]
    colours: list[str]


def colourings(sample: Sample, class_names: Sequence[str]) -> list[Colouring]:
    names, colours = [*class_names, "unlabelled"], [*class_colours(class_names), UNLABELLED]
    verdict = np.where(sample.truth < 0, 2, sample.wrong)
    return [
        Colouring("Truth", sample.truth.astype(int) % len(names), names, colours),
        Colouring("Prediction", sample.predicted.astype(int) % len(names), names, colours),
        Colouring("Errors", verdict, ["correct", "wrong", "unlabelled"], [CORRECT, WRONG, UNLABELLED]),
    ]


def class_colours(names: Sequence[str]) -> list[str]:
    """A different colour for each class, and a natural one where its name is familiar."""
    unused = {words: iter(colours) for words, colours in NATURAL.items()}
    spare = _spare_colours()

    def choose(name: str) -> str:
        spaced = re.sub(r"[\W_]+", " ", name.lower())
        matches = (colours for words, colours in unused.items() if re.search(rf"\b({words})s?\b", spaced))
        return next(itertools.chain(*matches, spare))

    return [choose(name) for name in names]


def _spare_colours() -> Iterator[str]:
    """Hues a golden angle apart, in three strengths."""
    for turn, (lightness, saturation) in enumerate(itertools.cycle([(0.68, 0.7), (0.48, 0.6), (0.8, 0.8)])):
        rgb = colorsys.hls_to_rgb((0.76 + 0.381966 * turn) % 1, lightness, saturation)
        yield "#" + bytes(round(255 * channel) for channel in rgb).hex()
