"""Following each wire from a seed, past its neighbours and across gaps, to its ends."""

from typing import NamedTuple

import numpy as np
import shapely

from jaxpc.inventory.catenary import Catenary
from jaxpc.inventory.cloud import Cloud
from jaxpc.inventory.supports import Supports
from jaxpc.inventory.wire_points import SEED_POINTS, WirePoints

LEAST_POINTS, LEAST_LENGTH = 8, 3.0  # of a piece of wire
LONGEST = 1500.0
WIDEST_GAP = 30.0  # or the length known so far, if that is more
LOOSEST = 0.25  # the standard error of height up to which points are tried
TRIALS = 48
ROUNDS = 40
KEPT = 300  # points of each wire


class Wire(NamedTuple):
    curve: Catenary
    points: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray) -> "Wire":
        return cls(Catenary.fit(points), points)

    @property
    def stations(self) -> np.ndarray:
        return self.curve.locate(self.points)[0]


def trace_wires(cloud: Cloud, supports: Supports) -> list[Wire]:
    free, wires = WirePoints(cloud), []
    for seed in free.seeds():
        if wire := _follow(Wire.through(seed), free, supports):
            free.claim(wire.curve, 1.5 * wire.curve.tolerance)
            order = np.argsort(wire.stations)
            kept = np.linspace(0, len(order) - 1, min(len(order), KEPT)).astype(int)
            wires.append(Wire(wire.curve, wire.points[order[kept]]))
    return _join_pieces(wires, supports)


def _follow(wire: Wire, free: WirePoints, supports: Supports) -> Wire | None:
    anchor, sizes = wire.curve.origin[None], set()
    for _ in range(ROUNDS):
        curve = wire.curve
        gap = max(WIDEST_GAP, curve.end - curve.start)
        posts, here = supports.touching(curve), curve.locate(anchor)[0][0]
        start = np.max(posts[posts <= here], initial=max(curve.start - gap, here - LONGEST))
        end = np.min(posts[posts > here], initial=min(curve.end + gap, here + LONGEST))
        found = _best_continuation(curve.between(start, end), curve, free)
        if len(found) < SEED_POINTS - 1:
            return None
        wire = Wire.through(found)
        if len(found) in sizes:
            break
        sizes.add(len(found))
    (start, _), (end, _) = supports.ends(wire.curve, wire.stations)
    points = wire.points[(wire.stations >= start) & (wire.stations <= end)]
    if len(points) < LEAST_POINTS:
        return None
    wire = Wire.through(points)
    return wire if wire.curve.end - wire.curve.start >= LEAST_LENGTH else None


def _best_continuation(allowed: Catenary, curve: Catenary, free: WirePoints) -> np.ndarray:
    """The points on the curve once it is bent, within its uncertainty, through the point that gains most."""
    points = free.along(allowed, 1.0)
    stations, aside, above = curve.locate(points)
    spread = curve.spread(stations)
    near = (stations >= allowed.start) & (stations <= allowed.end) & (spread < LOOSEST)
    near &= np.hypot(aside, above) < curve.tolerance + 4 * spread
    points, stations, aside, above = points[near], stations[near], aside[near], above[near]
    beyond = np.flatnonzero((stations < curve.start) | (stations > curve.end))
    tried = beyond[np.argsort(stations[beyond])][:: len(beyond) // TRIALS + 1]
    squares = np.zeros((1 + len(tried), len(points)))  # the first row leaves the curve as it is
    for offsets, covariance in zip((aside, above), curve.covariances(stations[tried], stations), strict=True):
        gains = covariance / (covariance[np.arange(len(tried)), tried, None] + curve.noise**2 / 4)
        squares += np.vstack([offsets, offsets - gains * offsets[tried, None]]) ** 2
    scores = np.maximum(1 - squares / curve.tolerance**2, 0).sum(1)
    scores[0] += 1.5  # a curve bent through a point always gains that one
    chosen = squares[scores.argmax()] < curve.tolerance**2
    return _without_loose_ends(points[chosen], stations[chosen])


def _without_loose_ends(points: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """A few points beyond a gap are as likely to be strays, or another wire crossing this one's path."""
    if len(points) < SEED_POINTS:
        return points
    order = np.argsort(stations)
    gaps = np.diff(stations[order])
    runs = np.split(order, 1 + np.flatnonzero(gaps > max(2.0, 6 * np.median(gaps))))
    firm = [n for n, run in enumerate(runs) if len(run) >= 3 and np.ptp(stations[run]) >= 1]
    return points[np.concatenate(runs[firm[0] : firm[-1] + 1])] if firm else points


def _join_pieces(wires: list[Wire], supports: Supports) -> list[Wire]:
    """Pieces that one curve fits, with no pole between them, are one wire. The best fits join first."""
    lines = [
        shapely.LineString(curve.between(curve.start - WIDEST_GAP, curve.end + WIDEST_GAP).ends)
        for curve, _ in wires
    ]
    pairs = shapely.STRtree(lines).query(np.array(lines, object), "dwithin", 0.3).T.tolist()
    costs = [(_strain(wires[a], wires[b], supports), a, b) for a, b in pairs if a < b]
    owners = list(range(len(wires)))

    def owner(piece: int) -> int:
        return piece if owners[piece] == piece else owner(owners[piece])

    for _, a, b in sorted(cost for cost in costs if cost[0] < 1):
        a, b = owner(a), owner(b)
        if a != b and _strain(wires[a], wires[b], supports) < 1:
            wires[a], owners[b] = Wire.through(np.vstack([wires[a].points, wires[b].points])), a
    return [wire for piece, wire in enumerate(wires) if owners[piece] == piece]


def _strain(one: Wire, other: Wire, supports: Supports) -> float:
    """Under 1 if the two can be one wire."""
    if abs(one.curve.heading @ other.curve.heading) < 0.995:
        return np.inf
    both = Wire.through(np.vstack([one.points, other.points]))
    strain = max(
        np.sqrt(np.mean(both.curve.distances(piece.points) ** 2)) / (2.5 * piece.curve.noise)
        for piece in (one, other)
    )
    if strain >= 1:
        return strain
    posts = supports.touching(both.curve)
    return np.inf if np.any((posts > both.curve.start + 1) & (posts < both.curve.end - 1)) else strain
