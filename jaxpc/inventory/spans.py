"""Spans: wires from pole to pole, with their clearances."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from jaxpc.inventory.assets import Pole, Span
from jaxpc.inventory.catenary import Catenary
from jaxpc.inventory.clearance import SEARCHES, ground_clearance, vegetation_clearance
from jaxpc.inventory.cloud import Cloud
from jaxpc.inventory.roles import Role
from jaxpc.inventory.strays import stands_out
from jaxpc.inventory.supports import Supports
from jaxpc.inventory.voxels import occupied
from jaxpc.inventory.wires import trace_wires

STEP = 1.0  # metres of wire in which it counts as seen
LEAST_STEPS = (8, 6, 4)  # for a wire on no pole, on one and on two
WIRE_ABOVE = "a wire above its top"


def find_spans(cloud: Cloud, poles: Sequence[Pole]) -> Iterator[Span]:
    supports, hung = Supports(poles), []
    for wire in trace_wires(cloud, supports):
        (start, first), (end, second) = supports.ends(wire.curve, wire.stations)
        if occupied(wire.stations, STEP) >= LEAST_STEPS[(first is not None) + (second is not None)]:
            hung.append((wire.curve.between(start, end), (first, second)))
    lines = shapely.STRtree([shapely.LineString(curve.ends) for curve, _ in hung])
    for (curve, ends), line in zip(hung, lines.geometries, strict=True):
        neighbours = [hung[near][0] for near in lines.query(line, "dwithin", SEARCHES[1])]
        if span := _span(cloud, curve, ends, neighbours):
            _doubt_tops(span, curve)
            yield span


def _doubt_tops(span: Span, curve: Catenary) -> None:
    """A pole that ends well below its wire was not seen to its top."""
    for pole, end in zip(span.poles, curve.ends, strict=True):
        if pole and end[2] > pole.top[2] + 0.5 and WIRE_ABOVE not in pole.doubts:
            pole.doubts.append(WIRE_ABOVE)


def _span(
    cloud: Cloud, curve: Catenary, poles: tuple[Pole | None, Pole | None], neighbours: Sequence[Catenary]
) -> Span | None:
    def tube(roles: list[Role], radius: float) -> tuple[np.ndarray, np.ndarray]:
        start, end = curve.ends
        stations, aside, above = curve.locate(cloud.along(roles, start, end, radius))
        distances = np.hypot(aside, above)
        inside = (distances < radius) & (stations >= curve.start) & (stations <= curve.end)
        return stations[inside] - curve.start, distances[inside]

    own, errors = tube([Role.CABLE], curve.tolerance)
    # A wire may run through leaves, but a line along a wall, a roof or a kerb is part of it.
    rivals = np.append(tube([Role.VEGETATION], curve.tolerance)[0], tube([Role.OTHER, Role.GROUND], 0.3)[0])
    if not stands_out(own, rivals, STEP):
        return None
    seen = occupied(own, STEP) / np.ceil((curve.end - curve.start) / STEP)
    ground, ground_seen = ground_clearance(cloud, curve)
    doubts = {
        "an end on no pole": any(pole is None for pole in poles),
        "mostly unseen": seen < 0.5,
        "unseen ground": ground is None,
    }
    return Span(
        geometry=shapely.LineString(curve.at(curve.spaced(1.0))),
        points=len(own),
        fit_error=float(np.sqrt(np.mean(errors**2))),
        seen=min(1.0, seen),
        doubts=[doubt for doubt, holds in doubts.items() if holds],
        middle=curve.at((curve.start + curve.end) / 2),
        length=curve.length,
        sag=curve.sag,
        poles=poles,
        ground=ground,
        ground_seen=ground_seen,
        vegetation=vegetation_clearance(cloud, curve, neighbours),
    )
