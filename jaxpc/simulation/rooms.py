"""Furnished rooms with S3DIS's classes, each scanned from a few places on a tripod."""

import itertools
from collections.abc import Iterator

import numpy as np

from jaxpc.io.scenes import OBJECT_CODES
from jaxpc.simulation import furniture
from jaxpc.simulation.materials import BROWN, DARK, GREY, PALE, Palette, surface
from jaxpc.simulation.sampling import coordinates, drawn, first_points, moved
from jaxpc.simulation.scene import SECTION, random_stream
from jaxpc.simulation.solids import bounds, boxes, joined, placed, turn
from jaxpc.simulation.tripod import pan

KINDS = ("office", "hallway", "office", "copyRoom")
ROOM_POINTS = 50_000
ROOM_PITCH = 10.0  # metres from one room of a row to the next
STATIONS, PROFILES, PULSES = 4, 180, 450
WALL = 0.2  # thick


class Room:
    """The floor starts at zero. Walls are numbered anticlockwise, and the even ones lie along x.

    An office has every class, a hallway has stairs, and a copy room has cabinets and shelves.
    """

    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        self.names: list[str] = []  # of its objects
        self._parts: list[np.ndarray] = []
        self._rng = rng
        sizes = {"office": (5.0, 4.2), "hallway": (7.5, 2.3), "copyRoom": (3.8, 3.2)}
        self._size = np.array([*sizes[kind], 2.9]) * rng.uniform(0.92, 1.12, 3)
        self._shell()
        {"office": self._office, "hallway": self._hallway, "copyRoom": self._copy_room}[kind]()

    def scan(self, points: int) -> np.ndarray:
        """Points spread about evenly, in random order. Each one's class is its object's index in `names`."""
        rng, solids, views, weights = self._rng, joined(self._parts), [], []
        for along in np.linspace(0.25, 0.7, STATIONS):
            station = np.append(self._size[:2] * [along, rng.uniform(0.3, 0.7)], rng.uniform(1.45, 1.7))
            views.append(
                pan(solids, station, (np.arange(PROFILES) + rng.random()) * np.pi / PROFILES, PULSES, rng)
            )
            squares = (coordinates(views[-1]) - station) ** 2
            weights.append(
                np.sqrt((squares @ [1, 1, 1]) * (squares @ [1, 1, 0]))
            )  # the area that a pulse stands for
        seen = np.frombuffer(bytearray().join(views), views[0].dtype)
        return self._reoriented(seen.take(drawn(seen, points, rng, np.concatenate(weights))))

    def _reoriented(self, points: np.ndarray) -> np.ndarray:
        """Mirrored and turned at random, so that a class does not go with a corner."""
        plan = coordinates(points)[:, :2]
        plan = np.where(self._rng.random(2) < 0.5, plan, self._size[:2] - plan)
        points["x"], points["y"] = plan.T[self._rng.permutation(2)]
        return points

    def _shell(self) -> None:
        """Ceiling, floor, walls, a window in wall 0, a door in wall 2, a column, its beam and lamps."""
        rng, (x, y, z) = self._rng, self._size
        self._add("ceiling", self._boxes(PALE, (-WALL, x + WALL, -WALL, y + WALL, z, z + WALL)))
        self._add("floor", self._boxes(GREY + BROWN + DARK, (-WALL, x + WALL, -WALL, y + WALL, -WALL, 0)))
        paint = surface(rng, 0, 2 * PALE + GREY)
        left, right, sill, head = rng.uniform([0.2 * x, 0.55 * x, 0.85, 2.1], [0.35 * x, 0.7 * x, 1.1, 2.4])
        around = [(0, left, 0, z), (right, x, 0, z), (left, right, 0, sill), (left, right, head, z)]
        self._add("wall", boxes([(a, b, -WALL, 0, low, high) for a, b, low, high in around], paint))
        for span in [(x, x + WALL, -WALL, y + WALL), (0, x, y, y + WALL), (-WALL, 0, -WALL, y + WALL)]:
            self._add("wall", boxes((*span, 0, z), paint))
        bars = [(at - 0.03, at + 0.03, -0.14, -0.08, sill, head) for at in np.linspace(left, right, 4)]
        glass = boxes((left, right, -0.16, -0.14, sill, head), surface(rng, 0, DARK + GREY, echo=0.6))
        self._add("window", joined([glass, self._boxes(PALE + BROWN, *bars)]))
        self._against(2, rng.uniform(0.16, 0.2), "door", furniture.door(rng))
        at, width = rng.uniform(0.76, 0.82) * x, rng.uniform(0.3, 0.45)
        self._add("column", boxes((at, at + width, 0, width, 0, z), paint))
        self._add("beam", boxes((at, at + width, 0, y, z - rng.uniform(0.25, 0.4), z), paint))
        for at in (0.15 * x, 0.5 * x):
            self._add("clutter", self._boxes(PALE, (at, at + 0.25, y / 2 - 0.6, y / 2 + 0.6, z - 0.08, z)))

    def _office(self) -> None:
        rng = self._rng
        table, along = furniture.table(rng), rng.uniform(0.5, 0.6)
        (_, front, _), (_, _, top) = bounds(table)
        self._against(0, 1 - along, "table", table, out=0.1)
        self._against(0, 1 - along, "clutter", furniture.display(rng), out=0.2, up=top)
        for step in (-0.08, 0.08):
            facing = np.pi + rng.normal(0, 0.3)
            self._against(0, 1 - along + step, "chair", furniture.chair(rng), 0.7 - front, angle=facing)
        sofa_wall = int(rng.choice([1, 3]))
        self._against(sofa_wall, rng.uniform(0.4, 0.6), "sofa", furniture.sofa(rng), out=0.05)
        for along in (0.3, 0.65):
            self._against(4 - sofa_wall, along, "bookcase", furniture.shelf(rng))
        self._board(2, rng.uniform(0.55, 0.7))
        for along, thing in [(0.42, furniture.waste_bin), (0.58, furniture.box), (0.72, furniture.bag)]:
            self._against(2, along, "clutter", thing(rng), out=rng.uniform(0.02, 0.2))

    def _hallway(self) -> None:
        rng, (x, y, _) = self._rng, self._size
        steps = [(x - 0.27 * (7 - n), x, y - 1.1, y, 0, 0.17 * (n + 1)) for n in range(7)]
        self._add("stairs", self._boxes(GREY + BROWN, *steps))
        self._against(3, 0.5, "door", furniture.door(rng))
        self._board(2, rng.uniform(0.45, 0.55))
        self._against(0, rng.uniform(0.1, 0.6), "clutter", furniture.waste_bin(rng), out=0.05)

    def _copy_room(self) -> None:
        rng = self._rng
        self._against(1, 0.55, "clutter", furniture.cabinet(rng))
        self._against(3, 0.4, "bookcase", furniture.shelf(rng))
        self._against(2, 0.6, "table", furniture.desk(rng))
        self._against(0, 0.5, "clutter", furniture.box(rng), out=0.1)

    def _board(self, wall: int, along: float) -> None:
        half, low, high = self._rng.uniform([0.6, 0.9, 1.9], [0.95, 1.1, 2.1])
        spans = (-half, half, -0.035, 0, low, high), (-half, half, -0.1, 0, low - 0.03, low)
        self._against(wall, along, "board", self._boxes(PALE + DARK[:1], *spans))

    def _against(
        self,
        wall: int,
        along: float,
        name: str,
        thing: np.ndarray,
        out: float = 0,
        up: float = 0,
        angle: float = 0,
    ) -> None:
        """Stand a thing with its back `out` metres from a wall, at the share `along` of the wall's x or y."""
        x, y, _ = self._size
        foot = [(along * x, out), (x - out, along * y), (along * x, y - out), (out, along * y)][wall]
        self._add(name, placed(thing, np.array([*foot, up]), turn((wall + 2) * np.pi / 2 + angle)))

    def _boxes(self, palette: Palette, *spans: tuple) -> np.ndarray:
        return boxes(spans, surface(self._rng, 0, palette))

    def _add(self, name: str, thing: np.ndarray) -> None:
        thing["code"] = len(self.names)
        self.names.append(name)
        self._parts.append(thing)


def rooms(points: int, seed: int) -> Iterator[np.ndarray]:
    """Exactly `points` labelled points, a room at a time, in a row along x. Stairs are clutter."""
    return first_points((_labelled(seed, index) for index in itertools.count()), points)


def _labelled(seed: int, index: int) -> np.ndarray:
    room = Room(KINDS[index % len(KINDS)], random_stream(seed, SECTION, index))
    points = room.scan(ROOM_POINTS)
    points["classification"] = np.array([OBJECT_CODES[name] for name in room.names])[points["classification"]]
    return moved(points, np.array([index * ROOM_PITCH, 0, 0]))
