"""Small classified scenes with known assets, built without the simulators."""

import numpy as np

from jaxpc import io
from jaxpc.inventory.sources import open_sources
from jaxpc.inventory.survey import take_inventory

GROUND, VEGETATION, BUILDING, CABLE, POLE, POTHOLE = 2, 5, 6, 14, 15, 65
UTM = np.array([627_003.0, 4_842_005.0, 120.0])
SLOPE = 0.04


def labelled(xyz, code, noise=0.005):
    """Rows of x, y, z and code, with z given above ground that climbs along x."""
    xyz = xyz + np.random.default_rng(len(xyz)).normal(0, noise, xyz.shape)
    return np.column_stack([xyz[:, :2], xyz[:, 2] + SLOPE * xyz[:, 0], np.full(len(xyz), code)])


def box(count, low, high, code):
    return labelled(np.random.default_rng(count).uniform(low, high, (count, 3)), code)


def pole(x, y=0.0, height=9.0, lean=0.0, radius=0.12):
    """Seen from the south only, and leaning north by `lean` degrees."""
    up, angle = np.random.default_rng(0).uniform([0, np.pi], [height, 2 * np.pi], (600, 2)).T
    north = y + radius * np.sin(angle) + up * np.tan(np.radians(lean))
    return labelled(np.column_stack([x + radius * np.cos(angle), north, up]), POLE)


def wire(start, end, y, height, sag, per_metre=4):
    share = np.linspace(0, 1, int(per_metre * (end - start)))
    z = height - 4 * sag * share * (1 - share)
    return labelled(np.column_stack([start + share * (end - start), np.full(len(z), y), z]), CABLE)


def power_line():
    """Three poles 30 m apart, two wires side by side, one below them, and a bush under the first span."""
    parts = [box(12_000, (-4, -4, 0), (64, 4, 0), GROUND), box(1500, (14, -1, 1), (16, 1, 5), VEGETATION)]
    parts += [pole(0), pole(30, lean=2), pole(60, height=10)]
    for start in (0, 30):
        parts += [
            wire(start, start + 30, *each) for each in [(-0.2, 8.7, 0.6), (0.2, 8.7, 0.8), (0.2, 7.5, 1.0)]
        ]
    return np.vstack(parts)


def road(*holes):
    """A cambered road with a kerb at y = 1.5, and paraboloid holes given as (x, y, radius, depth)."""
    x, y = np.random.default_rng(0).uniform((0, -2), (6, 2), (50_000, 2)).T
    sunk = sum(depth * np.maximum(1 - ((x - a) ** 2 + (y - b) ** 2) / r**2, 0) for a, b, r, depth in holes)
    points = labelled(np.column_stack([x, y, 0.12 * (y > 1.5) - 0.03 * np.abs(y) - sunk]), GROUND, 0.003)
    points[sunk > 0, 3] = POTHOLE
    return points


def write(path, points, crs="EPSG:26917", unit=1.0, field="classification"):
    records = np.zeros(len(points), [("x", "f8"), ("y", "f8"), ("z", "f8"), (field, "u1")])
    records["x"], records["y"], records["z"] = ((points[:, :3] + UTM) / unit).T
    records[field] = points[:, 3]
    io.write_points(path, [records], crs)
    return path


def inventory(folder, *parts):
    """The rows of each table, for a file of each part."""
    paths = [write(folder / f"{number}.las", part) for number, part in enumerate(parts)]
    return {name: table.rows for name, table in take_inventory(open_sources(paths), folder).tables.items()}


def column(rows, key):
    return [row[key] for row in rows]
