"""Class codes, and surfaces whose colours and reflectances overlap between the classes."""

import numpy as np

from jaxpc.simulation.solids import Surface

ROAD, VEGETATION, BUILDING, CABLE, POLE, VEHICLE, POTHOLE = 11, 5, 6, 14, 15, 64, 65
GROUND, RAIL, STRUCTURE, GATE = 2, 10, 66, 67  # of a railway
UNCLASSIFIED, MARKING, FENCE = 0, 66, 67  # of a furnished street

Palette = list[tuple[float, float, float]]
DARK: Palette = [(0.14, 0.14, 0.15), (0.22, 0.23, 0.26), (0.25, 0.22, 0.2)]
GREY: Palette = [(0.33, 0.33, 0.34), (0.43, 0.42, 0.41), (0.54, 0.53, 0.5)]
PALE: Palette = [(0.8, 0.78, 0.72), (0.72, 0.66, 0.55), (0.68, 0.7, 0.72)]
BROWN: Palette = [(0.36, 0.29, 0.22), (0.5, 0.33, 0.25), (0.48, 0.43, 0.3)]
GREEN: Palette = [(0.22, 0.31, 0.17), (0.33, 0.42, 0.22), (0.42, 0.45, 0.28)]
BRIGHT: Palette = [(0.6, 0.15, 0.13), (0.17, 0.27, 0.5)]


def surface(
    rng: np.random.Generator, code: int, palette: Palette, echo: float = 1.0, free_path: float = 0.0
) -> Surface:
    """A colour from near the palette, and a reflectance that says nothing about the class."""
    colour = np.multiply(
        palette[rng.integers(len(palette))], rng.uniform(0.85, 1.15) + rng.normal(0, 0.03, 3)
    )
    return Surface(code, colour, rng.uniform(0.15, 0.7), echo, free_path)
