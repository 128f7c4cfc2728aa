"""A hanging wire: straight in plan, and a catenary in height.

A station is a distance in plan from the curve's origin, along its heading.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

# What is expected of the second derivative of height. It matters only while little of a wire is known.
USUAL_BEND, BEND_SPREAD = 0.003, 0.006
LEAST_NOISE = 0.015  # metres; errors that neighbouring points share do not show in a fit


@dataclass(frozen=True)
class Catenary:
    origin: np.ndarray  # on the curve
    heading: np.ndarray  # a unit vector in plan
    slope: float  # at the origin
    bend: float  # the second derivative there
    start: float
    end: float
    noise: float = LEAST_NOISE
    uncertainty: np.ndarray | None = None  # the covariance of the height, slope and bend at the origin

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        centre = points.mean(0)
        x, y, z = (points - centre).T
        angle = np.arctan2(2 * x @ y, x @ x - y @ y) / 2
        heading = np.array([np.cos(angle), np.sin(angle)])
        stations = x * heading[0] + y * heading[1]
        basis = parabola_basis(stations)
        normal = basis.T @ basis + np.diag([0, 1e-6, (LEAST_NOISE / BEND_SPREAD) ** 2])
        inverse, pull = np.linalg.inv(normal), np.array([0, 0, USUAL_BEND * (LEAST_NOISE / BEND_SPREAD) ** 2])
        terms = inverse @ (basis.T @ z + pull)
        for _ in range(2):  # fit a parabola to the heights less the catenary's own excess over one
            excess = terms[0] + _rise(stations, terms[1], max(terms[2], 0)) - basis @ _hanging(terms)
            terms = inverse @ (basis.T @ (z - excess) + pull)
        if terms[2] < 0:  # no wire arches
            terms = np.append(np.linalg.solve(normal[:2, :2], basis[:, :2].T @ z), 0)
        centre[2] += terms[0]
        curve = cls(centre, heading, terms[1], terms[2], stations.min(), stations.max())
        noise = max(LEAST_NOISE, float(np.median(curve.distances(points))) / 1.18)
        alike = max(1.0, len(points) / (1 + 4 * (curve.end - curve.start)))
        return replace(curve, noise=noise, uncertainty=inverse * noise**2 * alike)

    def between(self, start: float, end: float) -> Self:
        return replace(self, start=start, end=end)

    def at(self, stations: np.ndarray | float) -> np.ndarray:
        stations = np.asarray(stations)[..., None]
        offsets = np.concatenate([stations * self.heading, _rise(stations, self.slope, self.bend)], axis=-1)
        return self.origin + offsets

    def spaced(self, step: float) -> np.ndarray:
        """Stations from end to end, at most `step` apart."""
        return np.linspace(self.start, self.end, int((self.end - self.start) / step) + 2)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points' stations, and how far they are to the left of the curve and above it."""
        x, y, z = (points - self.origin).T
        stations = x * self.heading[0] + y * self.heading[1]
        return stations, y * self.heading[0] - x * self.heading[1], z - _rise(stations, self.slope, self.bend)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Across the curve, at each point's own station."""
        return np.hypot(*self.locate(points)[1:])

    def covariances(self, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Between the curve's errors at two lists of stations: sideways, and in height."""
        assert self.uncertainty is not None
        one, other = parabola_basis(one), parabola_basis(other)
        sideways = np.linalg.inv(np.linalg.inv(self.uncertainty)[:2, :2])
        return one[:, :2] @ sideways @ other[:, :2].T, one @ self.uncertainty @ other.T

    def spread(self, stations: np.ndarray) -> np.ndarray:
        """The standard error of the height."""
        basis = parabola_basis(stations)
        return np.sqrt(((basis @ self.uncertainty) * basis).sum(1))

    @property
    def ends(self) -> np.ndarray:
        return self.at(np.array([self.start, self.end]))

    @property
    def tolerance(self) -> float:
        """How far from the curve its own points lie."""
        return min(3.5 * self.noise, 0.16)

    @property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.at(self.spaced(0.25)), axis=0), axis=1).sum())

    @property
    def sag(self) -> float:
        """The greatest drop below the chord."""
        heights = self.at(self.spaced(0.25))[:, 2]
        return float((np.linspace(heights[0], heights[-1], len(heights)) - heights).max())


def parabola_basis(stations: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(stations)), stations, stations**2 / 2])


def _hanging(terms: np.ndarray) -> np.ndarray:
    return np.maximum(terms, [-np.inf, -np.inf, 0])


def _rise(stations: np.ndarray, slope: float, bend: float) -> np.ndarray:
    """(cosh(a + k s) - cosh a) / k, in a form that holds as k goes to zero."""
    k = max(bend, 1e-12) / np.hypot(1, slope)
    half = np.clip(k * stations / 2, -20, 20)
    return 2 / k * np.sinh(np.arcsinh(slope) + half) * np.sinh(half)
