"""Things that stand by a railway. Each is built around its foot, with x along the line and y away from it."""

import numpy as np

from jaxpc.simulation.materials import BRIGHT, BROWN, DARK, GATE, GREEN, GREY, PALE, STRUCTURE, surface
from jaxpc.simulation.solids import boxes, joined, rods


def cabinets(rng: np.random.Generator) -> np.ndarray:
    """A short row of relay cabinets on a plinth."""
    count, width, height = rng.integers(1, 4), rng.uniform(0.7, 1.3), rng.uniform(1.3, 2.0)
    row = [(n * width, (n + 0.9) * width, 0, 0.6, 0, height) for n in range(count)]
    plinth = (-0.2, count * width + 0.1, -0.2, 0.8, -1, 0.15)
    return boxes([*row, plinth], surface(rng, STRUCTURE, GREY + PALE + GREEN))


def platform(rng: np.random.Generator, length: float) -> np.ndarray:
    """Its edge is on y = 0, and it has a shelter."""
    top, shelter = rng.uniform(0.7, 1.1), rng.uniform(-0.3, 0.2) * length
    deck = [(x, x + length / 4, 0, 3.2, -1.5, top) for x in np.arange(-2, 2) * length / 4]
    walls = [
        (shelter, shelter + 4, 3.0, 3.1, top, top + 2.4),
        (shelter, shelter + 4, 1.4, 3.2, top + 2.4, top + 2.5),
    ]
    return joined(
        [
            boxes(deck, surface(rng, STRUCTURE, GREY + PALE)),
            boxes(walls, surface(rng, STRUCTURE, GREY + DARK)),
        ]
    )


def half_bridge(rng: np.random.Generator, half_span: float, soffit: float) -> np.ndarray:
    """A road bridge from the middle of the line outwards: deck, parapets, pier and abutment."""
    half, deck = 3.5, soffit + 0.9
    spans = [
        (-half, half, 0, 24, soffit, deck),
        *[(side * half, side * (half - 0.25), 0, 24, deck, deck + 1.1) for side in (-1, 1)],
        (0.5 - half, half - 0.5, half_span, half_span + 0.8, -3, soffit),
        (-half, half, 18, 24, -4, soffit),
    ]
    return boxes(spans, surface(rng, STRUCTURE, GREY + PALE + BROWN))


def gate(rng: np.random.Generator, length: float) -> np.ndarray:
    """A housing with a signal, and a striped boom along x that is lowered, or now and then raised."""
    white, red = surface(rng, GATE, PALE), surface(rng, GATE, BRIGHT[:1])
    angle, pivot = 1.45 if rng.random() < 0.25 else 0.0, np.array([0, -0.25, 1.5])
    marks = pivot + np.outer(np.linspace(-0.6, length, 7), [np.cos(angle), 0, np.sin(angle)])
    return joined(
        [
            boxes([(-0.2, 0.2, -0.2, 0.2, -0.5, 1.7), (-0.25, 0.25, 0.05, 0.15, 2.6, 3.1)], white),
            rods([0, 0, 1.7], [0, 0, 3.1], 0.05, white),
            rods(marks[:-1:2], marks[1::2], 0.07, red),
            rods(marks[1::2], marks[2::2], 0.07, white),
        ]
    )
