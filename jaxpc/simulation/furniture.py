"""Things found indoors. Each stands on z = 0 around x = 0, with its back to y = 0, facing negative y.

A solid's code is the number of its part, from 0.
"""

from collections.abc import Callable

import numpy as np

from jaxpc.simulation.materials import BRIGHT, BROWN, DARK, GREEN, GREY, PALE, Palette, surface
from jaxpc.simulation.solids import BALL, BOX, CYLINDER, boxes, joined, rods, solids, turn, upright

Span = tuple[float, float, float, float, float, float]
WOOD, CLOTH = BROWN + PALE + GREY, DARK + GREY + BRIGHT + GREEN + BROWN


def bag(rng: np.random.Generator) -> np.ndarray:
    """A rucksack with a pocket and a handle."""
    x, y, z = rng.uniform([0.15, 0.1, 0.2], [0.2, 0.14, 0.28])
    angles = np.linspace(0, np.pi, 6)
    handle = np.column_stack([0.07 * np.cos(angles), np.full(6, -y), 1.85 * z + 0.11 * np.sin(angles)])
    lumps = [[0, -y, z], [0, -y, 0.45 * z], [0, -1.8 * y, 0.7 * z]]
    radii = [[x, y, z], [x, y, 0.45 * z], [0.7 * x, 0.6 * y, 0.5 * z]]
    body = upright(BALL, lumps, radii, surface(rng, 0, CLOTH))
    return joined([body, rods(handle[:-1], handle[1:], 0.012, surface(rng, 1, DARK))])


def waste_bin(rng: np.random.Generator) -> np.ndarray:
    """Round, open, and wider at the top."""
    radius, half, finish = rng.uniform(0.13, 0.2), rng.uniform(0.16, 0.3), surface(rng, 0, CLOTH)
    frames = np.array([turn(angle) for angle in np.arange(14) * np.pi / 7])
    axes = np.array([[0.004, 0, 0], [0, 0.27 * radius, 0], [0.15 * radius, 0, half]]) @ frames
    middle = np.array([0, -1.2 * radius, 0])
    staves = solids(BOX, middle + radius * frames[:, 0] + [0, 0, half], axes, finish)
    return joined([staves, upright(CYLINDER, middle, [0.85 * radius, 0.85 * radius, 0.02], finish)])


def box(rng: np.random.Generator) -> np.ndarray:
    x, y, z = rng.uniform([0.15, 0.25, 0.18], [0.3, 0.45, 0.38])
    return _parts(rng, BROWN + PALE, [(-x, x, -y, 0, 0, z)])


def cabinet(rng: np.random.Generator) -> np.ndarray:
    """A tall closed case, with two doors and their handles."""
    x, y, z = rng.uniform([0.35, 0.4, 1.1], [0.5, 0.55, 1.9])
    doors = [(side * 0.015, side * (x - 0.02), -y - 0.025, -y, 0.1, z - 0.03) for side in (-1, 1)]
    handles = [(side * 0.05, side * 0.08, -y - 0.07, -y, 0.5 * z, 0.65 * z) for side in (-1, 1)]
    return _parts(rng, WOOD, [(-x, x, -y, 0, 0, z)], doors + handles)


def chair(rng: np.random.Generator) -> np.ndarray:
    x, y, seat, top = rng.uniform([0.2, 0.42, 0.42, 0.8], [0.26, 0.5, 0.5, 1.05])
    back = (-x, x, -0.05, 0, seat + rng.choice([0, 0.15]), top)
    posts = [(side * x, side * (x - 0.04), -0.04, 0, seat, top) for side in (-1, 1)]
    return _parts(
        rng, CLOTH, [(-x, x, -y, 0, seat - 0.06, seat)], [back, *posts], _legs(x, y, seat - 0.06, 0.04)
    )


def desk(rng: np.random.Generator) -> np.ndarray:
    """A top on a pedestal of drawers and on panels."""
    x, y, z = rng.uniform([0.6, 0.6, 0.7], [0.85, 0.75, 0.76])
    side = rng.choice([-1, 1])
    panels = [(-side * x, -side * (x - 0.03), -y, 0, 0, z), (-x, x, -0.05, -0.02, 0.3, z)]
    return _parts(
        rng, WOOD, [(-x, x, -y, 0, z, z + 0.04)], [(side * x, side * (x - 0.42), 0.03 - y, 0, 0, z)], panels
    )


def display(rng: np.random.Generator) -> np.ndarray:
    x, neck = rng.uniform([0.22, 0.1], [0.34, 0.18])
    stand = [(-0.03, 0.03, -0.09, -0.06, 0, neck + 0.15), (-0.12, 0.12, -0.2, 0, 0, 0.02)]
    return _parts(rng, DARK, [(-x, x, -0.13, -0.09, neck, neck + 1.2 * x)], stand)


def door(rng: np.random.Generator) -> np.ndarray:
    """A leaf with a handle, set back in its frame."""
    x, z = rng.uniform([0.4, 1.98], [0.5, 2.1])
    jambs = [(side * x, side * (x + 0.07), -0.07, 0, 0, z) for side in (-1, 1)]
    leaf = [(-x, x, -0.02, 0, 0, z), (x - 0.2, x - 0.06, -0.09, -0.02, 1.0, 1.04)]
    return _parts(rng, WOOD, leaf, [*jambs, (-x - 0.07, x + 0.07, -0.07, 0, z, z + 0.07)])


def shelf(rng: np.random.Generator) -> np.ndarray:
    """An open case, partly filled with books."""
    x, y, z = rng.uniform([0.4, 0.28, 1.3], [0.65, 0.38, 2.0])
    levels = np.linspace(0.04, z, round(z / 0.38) + 1)
    case = [(-x, x, -0.02, 0, 0, z), *[(side * x, side * (x - 0.03), -y, 0, 0, z) for side in (-1, 1)]]
    boards = [(-x, x, -y, 0, level - 0.03, level) for level in levels]
    books = [(-x, rng.uniform(-0.6, 0.6) * x, -0.7 * y, 0, level, level + 0.22) for level in levels[:-1]]
    return joined([_parts(rng, WOOD, case + boards), boxes(books, surface(rng, 1, CLOTH))])


def table(rng: np.random.Generator) -> np.ndarray:
    x, y, z = rng.uniform([0.5, 0.7, 0.68], [0.85, 0.95, 0.76])
    return _parts(rng, WOOD, [(-x, x, -y, 0, z, z + 0.04)], _legs(x, y, z, 0.06))


def bed(rng: np.random.Generator) -> np.ndarray:
    x, y, z = rng.uniform([0.5, 1.95, 0.4], [0.85, 2.1, 0.6])
    frame = _parts(
        rng, WOOD, [(-x, x, -y, 0, 0.12, z)], [(-x, x, -0.06, 0, 0, z + 0.45), *_legs(x, y, 0.12, 0.08)]
    )
    bedding = [[0, -0.3, z + 0.04], [0, -0.62 * y, z]], [[0.7 * x, 0.2, 0.09], [x, 0.38 * y, 0.1]]
    return joined([frame, upright(BALL, *bedding, surface(rng, 2, CLOTH + PALE))])


def pillow(rng: np.random.Generator) -> np.ndarray:
    """Plump in the middle, with rolled edges, and lying or leaning."""
    x, y, thick, lean = rng.uniform([0.22, 0.17, 0.06, 0], [0.34, 0.22, 0.09, 0.9])
    frame = np.array([[1, 0, 0], [0, np.cos(lean), np.sin(lean)], [0, -np.sin(lean), np.cos(lean)]])
    centre, cloth = np.array([0, -y, thick + y * np.sin(lean)]), surface(rng, 0, CLOTH + PALE)
    roll = solids(CYLINDER, centre, np.array([[0, y, 0], [0, 0, 0.55 * thick], [x, 0, 0]]) @ frame, cloth)
    return joined([roll, solids(BALL, centre, np.diag([x, y, thick]) @ frame, cloth)])


def sink(rng: np.random.Generator) -> np.ndarray:
    """A hollow basin with a tap, on its waste pipe."""
    x, y, low, high = rng.uniform([0.24, 0.38, 0.2, 0.36], [0.36, 0.5, 0.24, 0.42])
    sides = [(side * x, side * (x - 0.04), -y, 0, low, high) for side in (-1, 1)]
    basin = [
        *sides,
        (-x, x, -y, 0.04 - y, low, high),
        (-x, x, -0.1, 0, low, high),
        (-x, x, -y, 0, low - 0.02, low),
    ]
    bend = [0, -0.05, high + 0.16]
    starts, ends = [[0, -0.05, high], bend, [0, -y / 2, 0]], [bend, [0, -0.2, high + 0.13], [0, -y / 2, low]]
    return joined([_parts(rng, PALE, basin), rods(starts, ends, 0.02, surface(rng, 1, GREY))])


def sofa(rng: np.random.Generator) -> np.ndarray:
    x, y, seat, top = rng.uniform([0.7, 0.75, 0.38, 0.75], [1.0, 0.9, 0.46, 0.95])
    arms = [(side * x, side * (x - 0.18), -y, 0, 0.04, seat + 0.2) for side in (-1, 1)]
    cloth = surface(rng, 0, CLOTH)
    back = boxes([(-x, x, -0.24, 0, 0.04, top), *arms], cloth._replace(code=1))
    return joined([boxes((-x, x, 0.02 - y, 0, 0.04, seat), cloth), back])


def toilet(rng: np.random.Generator) -> np.ndarray:
    x, y, seat, top = rng.uniform([0.17, 0.22, 0.38, 0.72], [0.2, 0.26, 0.44, 0.84])
    china, middle = surface(rng, 1, PALE), -0.2 - y
    drums = [[0, middle + 0.05, seat / 2], [0, middle, seat]], [[0.6 * x, 0.8 * y, seat / 2], [x, y, 0.025]]
    return joined(
        [
            _parts(rng, PALE, [(-1.15 * x, 1.15 * x, -0.19, 0, seat, top), (-0.1, 0.1, -0.3, 0, 0.15, seat)]),
            upright(CYLINDER, *drums, china),
            upright(BALL, [0, middle, seat - 0.08], [0.95 * x, 0.95 * y, 0.11], china),
        ]
    )


def _legs(x: float, y: float, height: float, width: float) -> list[Span]:
    return [
        (side * x, side * (x - width), back - width, back, 0, height)
        for side in (-1, 1)
        for back in (0, width - y)
    ]


def _parts(rng: np.random.Generator, palette: Palette, *parts: list) -> np.ndarray:
    """Each part is a list of spans, as `boxes` takes them."""
    return joined([boxes(spans, surface(rng, number, palette)) for number, spans in enumerate(parts)])


# In the order of ScanObjectNN's labels.
FURNITURE: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "bag": bag,
    "bin": waste_bin,
    "box": box,
    "cabinet": cabinet,
    "chair": chair,
    "desk": desk,
    "display": display,
    "door": door,
    "shelf": shelf,
    "table": table,
    "bed": bed,
    "pillow": pillow,
    "sink": sink,
    "sofa": sofa,
    "toilet": toilet,
}
