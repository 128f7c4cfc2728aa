"""Potholes: labelled patches that lie below the road around them.

Each group of pothole points is laid on a grid whose pixels take the label and depth of the nearest point,
so uneven scan lines bias neither area nor volume.
"""

from collections.abc import Iterator

import contourpy
import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from jaxpc.inventory.assets import Pothole
from jaxpc.inventory.cloud import Cloud
from jaxpc.inventory.clusters import clusters
from jaxpc.inventory.road_surface import RoadSurface
from jaxpc.inventory.roles import Role
from jaxpc.inventory.voxels import thinned

LEAST_POINTS, LEAST_AREA, LEAST_DEPTH = 10, 0.01, 0.012
PIXEL, MOST_PIXELS = 0.015, 1_000_000
SPILL = 0.15  # metres that a hole may reach beyond its labels
RING = (0.04, 0.35)  # the road at these distances from the hole gives the surface
FURTHEST = 0.3  # a pixel takes nothing from a point further away
SMOOTHED = 7  # points in the median that gives the greatest depth
_AROUND = np.ones((3, 3), bool)


def find_potholes(cloud: Cloud) -> Iterator[Pothole]:
    for labelled in clusters(cloud, Role.POTHOLE, LEAST_POINTS):
        yield from _Patch(cloud, labelled).potholes()


class _Patch:
    def __init__(self, cloud: Cloud, labelled: np.ndarray) -> None:
        margin = SPILL + RING[1]
        low, high = labelled.min(0) - margin, labelled.max(0) + margin
        self.pixel = max(PIXEL, float(np.sqrt(np.prod((high - low)[:2]) / MOST_PIXELS)))
        self.corner = np.floor(low[:2] / self.pixel) * self.pixel
        middle, half = (low + high) / 2, (high - low) / 2
        along = np.eye(3)[half[:2].argmax()] * np.ptp(half[:2])
        road = cloud.along([Role.GROUND], middle - along, middle + along, half[:2].min())
        road = thinned(road[np.abs(road[:, 2] - middle[2]) < half[2] + 0.5], self.pixel / 2)
        hole = thinned(labelled, self.pixel / 2)
        self.labelled, self.points = labelled, np.vstack([hole, road])
        self.is_road = np.arange(len(self.points)) >= len(hole)
        shape = np.ceil((high[:2] - self.corner) / self.pixel).astype(int) + 1
        self.centres = self.corner + (np.moveaxis(np.indices(shape), 0, -1) + 0.5) * self.pixel
        self.tree = KDTree(self.points[:, :2], balanced_tree=False)
        self.gaps, self.nearest = self.tree.query(self.centres)
        marked = ~self.is_road[self.nearest] & (self.gaps < FURTHEST)
        self.marked = ndimage.binary_fill_holes(ndimage.binary_closing(marked, _AROUND))

    def potholes(self) -> Iterator[Pothole]:
        parts, _ = ndimage.label(ndimage.binary_opening(self.marked, _AROUND))
        counts = np.bincount(parts[self._pixels_of(self.labelled)])
        taken, boxes = np.zeros(parts.shape, bool), ndimage.find_objects(parts)
        margin = int((SPILL + RING[1]) / self.pixel) + 1
        for part in np.argsort(-counts, kind="stable")[: np.sum(counts >= LEAST_POINTS)]:
            if part and not taken[boxes[part - 1]][parts[boxes[part - 1]] == part].any():
                box = tuple(
                    slice(max(side.start - margin, 0), side.stop + margin) for side in boxes[part - 1]
                )
                if found := self._measure(box, parts[box] == part, taken[box]):
                    taken[box] |= found[1]
                    yield found[0]

    def _pixels_of(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(((points[:, :2] - self.corner) // self.pixel).astype(int).T)

    def _measure(
        self, box: tuple[slice, ...], core: np.ndarray, taken: np.ndarray
    ) -> tuple[Pothole, np.ndarray] | None:
        nearest, gaps, centres = self.nearest[box], self.gaps[box], self.centres[box]
        spill, inside = ndimage.distance_transform_edt(~core) * self.pixel < SPILL, core
        for _ in range(2):  # the labels may stop short of the rim, which spoils the first surface
            away = ndimage.distance_transform_edt(~inside) * self.pixel
            ring = (away > RING[0]) & (away < RING[1]) & self.is_road[nearest] & (gaps < FURTHEST)
            around = self.points[np.unique(nearest[ring])]
            if len(around) < LEAST_POINTS:
                return None
            surface = RoadSurface.fit(around)
            sunk = surface.at(self.points[nearest.ravel(), :2]) - self.points[nearest.ravel(), 2]
            depths = sunk.reshape(core.shape)
            sunken = ndimage.uniform_filter(depths, 3) > max(0.01, 2.5 * surface.noise)
            allowed = (core | self.marked[box] | (spill & sunken)) & ~taken
            inside = ndimage.binary_fill_holes(ndimage.binary_propagation(core, mask=allowed))

        own = self.points[np.unique(nearest[inside])]
        _, neighbours = KDTree(own[:, :2]).query(own[:, :2], min(SMOOTHED, len(own)))
        smooth = np.median((surface.at(own[:, :2]) - own[:, 2])[neighbours.reshape(len(own), -1)], axis=1)
        area, volume = inside.sum() * self.pixel**2, depths[inside].sum() * self.pixel**2
        if area < LEAST_AREA or smooth.max() < max(LEAST_DEPTH, 2.5 * surface.noise) or volume < area * 0.004:
            return None
        seen = float(np.mean(gaps[inside] <= max(PIXEL, 1.25 * np.quantile(gaps[ring], 0.9))))
        enclosed = np.sum(ring) >= 0.6 * np.sum((away > RING[0]) & (away < RING[1]))
        doubts = {"mostly unseen": seen < 0.5, "little road around it": not enclosed}
        outline, centre = _outline(inside, centres), centres[inside].mean(0)
        pothole = Pothole(
            geometry=shapely.Polygon(np.column_stack([outline, surface.at(outline)])),
            points=int(shapely.contains_xy(shapely.Polygon(outline), *self.labelled[:, :2].T).sum()),
            fit_error=surface.noise,
            seen=seen,
            doubts=[doubt for doubt, holds in doubts.items() if holds],
            centre=np.append(centre, surface.at(centre[None])),
            area=float(area),
            depth=float(smooth.max()),
            volume=float(volume),
        )
        return pothole, inside


def _outline(inside: np.ndarray, centres: np.ndarray) -> np.ndarray:
    pixel = centres[1, 0, 0] - centres[0, 0, 0]
    lines = contourpy.contour_generator(z=np.pad(inside, 1).T.astype(float)).lines(0.5)
    ring = shapely.Polygon(
        centres[0, 0] + (np.asarray(lines[np.argmax([len(line) for line in lines])]) - 1) * pixel
    )
    return shapely.get_coordinates(ring.simplify(pixel / 2))
