"""Things that stand beside a road. Each is built around its foot, with x along the road and z up."""

import numpy as np

from jaxpc.simulation.materials import (
    BRIGHT,
    BROWN,
    BUILDING,
    DARK,
    FENCE,
    GREEN,
    GREY,
    PALE,
    UNCLASSIFIED,
    VEGETATION,
    VEHICLE,
    surface,
)
from jaxpc.simulation.solids import BALL, BOX, CYLINDER, joined, rods, solids, upright

FOOTING = 3.0  # walls go this far below their foot, to meet sloping ground


def tree(rng: np.random.Generator, height: float) -> np.ndarray:
    """A trunk that forks into branches, each ending in a clump of leaves that pulses can pass through."""
    fork = np.array([*rng.normal(0, 0.15, 2), height * rng.uniform(0.28, 0.42)])
    crown = np.array([*np.repeat(height * rng.uniform(0.26, 0.4), 2), (height - fork[2]) / 2])
    directions = rng.normal(size=(22, 3))
    directions *= rng.uniform(0.4, 0.85, (22, 1)) / np.linalg.norm(directions, axis=1, keepdims=True)
    clumps = fork + crown * (directions + np.array([0, 0, 1]))
    bark = surface(rng, VEGETATION, BROWN + GREY + DARK)
    leaves = surface(rng, VEGETATION, 2 * GREEN + BROWN, free_path=rng.uniform(0.7, 2.0))
    return joined(
        [
            rods([0, 0, -0.5], fork, height * rng.uniform(0.012, 0.024), bark),
            rods(fork, clumps[:6], height * 0.006, bark),
            upright(BALL, clumps, crown[0] * rng.uniform(0.25, 0.5, (22, 3)), leaves),
        ]
    )


def hedge(rng: np.random.Generator, length: float) -> np.ndarray:
    """A row of bushes that have grown together."""
    count, height = int(length / 0.7) + 1, rng.uniform(0.8, 2.4)
    centres = np.linspace([-length / 2, 0, 0.4 * height], [length / 2, 0, 0.4 * height], count)
    radii = np.array([0.9, 0.55, 0.6 * height]) * rng.uniform(0.8, 1.2, (count, 3))
    leaves = surface(rng, VEGETATION, 2 * GREEN + BROWN, free_path=rng.uniform(0.15, 0.4))
    return upright(BALL, centres + rng.normal(0, 0.08, (count, 3)), radii, leaves)


def garden_wall(rng: np.random.Generator, length: float) -> np.ndarray:
    radii = [length / 2, 0.12, rng.uniform(0.7, 1.7)]
    return upright(BOX, [0, 0, 0], radii, surface(rng, BUILDING, GREY + PALE + BROWN))


def fence(rng: np.random.Generator, length: float) -> np.ndarray:
    """Pickets on two rails."""
    finish, height = surface(rng, FENCE, BROWN + GREY + PALE + DARK), rng.uniform(1.0, 1.7)
    pickets = np.linspace([-length / 2, 0, 0], [length / 2, 0, 0], int(length / 0.16))
    rails = [[0, 0.03, 0.3], [0, 0.03, height - 0.2]]
    return joined(
        [
            upright(BOX, pickets, [rng.uniform(0.02, 0.05), 0.01, height], finish),
            upright(BOX, rails, [length / 2, 0.02, 0.04], finish),
        ]
    )


def wheelie_bin(rng: np.random.Generator) -> np.ndarray:
    finish = surface(rng, UNCLASSIFIED, DARK + GREEN + BRIGHT)
    return upright(BOX, [[0, 0, 0.5], [0, 0, 1.05]], [[0.27, 0.32, 0.55], [0.3, 0.36, 0.03]], finish)


def house(rng: np.random.Generator, width: float) -> np.ndarray:
    """A front with recessed windows on y = 0, the body behind it at positive y, and often a gable."""
    storeys, bays, depth = rng.choice([1, 2, 2, 3, 4]), max(2, int(width / 2.6)), rng.uniform(7, 11)
    eaves, pier = 2.8 * storeys + 0.5, width / bays * rng.uniform(0.22, 0.32)
    wall = surface(rng, BUILDING, 2 * PALE + GREY + BROWN + GREEN[2:])
    glass = surface(rng, BUILDING, DARK, echo=0.35)
    middle, tall = (eaves - FOOTING) / 2, (eaves + FOOTING) / 2
    piers = np.linspace([pier - width / 2, 0.1, middle], [width / 2 - pier, 0.1, middle], bays + 1)
    bands = np.linspace([0, 0.1, 0.2], [0, 0.1, eaves - 0.7], storeys + 1)
    parts = [
        upright(BOX, [0, depth / 2 + 0.2, middle], [width / 2, depth / 2, tall], wall),
        upright(BOX, [0, 0.19, middle], [width / 2 - pier, 0.01, tall], glass),
        upright(BOX, piers, [pier, 0.1, tall], wall),
        upright(BOX, bands, [width / 2, 0.1, 0.7], wall),
    ]
    if rng.random() < 0.75:  # a box balanced on its edge, with the lower half inside the house
        run, rise = depth / 4 + 0.25, min(depth * rng.uniform(0.15, 0.25), eaves / 2)
        axes = [[width / 2 + 0.03, 0, 0], [0, run, rise], [0, -run, rise]]
        parts.append(solids(BOX, [0, depth / 2, eaves], axes, surface(rng, BUILDING, DARK + BROWN)))
    if storeys > 1 and rng.random() < 0.4:  # a balcony
        parts.append(upright(BOX, [rng.uniform(-1, 1), -0.4, 3.4], [width / 5, 0.45, 0.5], wall))
    return joined(parts)


def vehicle(rng: np.random.Generator) -> np.ndarray:
    """A car, or now and then a van."""
    paint = surface(rng, VEHICLE, DARK + GREY + PALE + BRIGHT + GREEN[:1], echo=0.92)
    glass, rubber = surface(rng, VEHICLE, DARK, echo=0.35), surface(rng, VEHICLE, DARK)
    hubs = np.array([[x, y, 0.32] for x in (-1.3, 1.3) for y in (-0.8, 0.8)])

    def arch(x: float, z: float, length: float, height: float, width: float, glazed: bool) -> np.ndarray:
        axes = [[length, 0, 0], [0, 0, height], [0, width, 0]]
        return solids(CYLINDER, [x, 0, z], axes, glass if glazed else paint)

    parts = [
        rods(hubs - np.array([0, 0.11, 0]), hubs + np.array([0, 0.11, 0]), 0.32, rubber),
        upright(BOX, [0, 0, 0.5], [2.0, 0.86, 0.26], paint),
        arch(0, 0.68, 2.15, 0.32, 0.88, glazed=False),
        arch(-0.3, 0.85, 1.5, 0.6, 0.74, glazed=True),
        upright(BALL, [-0.35, 0, 1.36], [1.0, 0.78, 0.14], paint),
    ]
    if rng.random() < 0.2:
        parts.append(upright(BOX, [-0.7, 0, 1.3], [1.45, 0.89, rng.uniform(0.6, 0.9)], paint))
    built, size = joined(parts), rng.uniform(0.92, 1.1, 3)
    built["centre"] *= size
    built["axes"] *= size
    return built
