"""The unbroken road, from the points around a pothole: a quadric, or two planes that meet at a crown."""

from typing import NamedTuple, Self

import numpy as np

TRIALS = 64
LEAST_NOISE = 0.001  # metres
STIFFNESS = 0.02  # it stays flat where the points say little
CROWN_HEADINGS, CROWN_OFFSETS = 36, 25


class RoadSurface(NamedTuple):
    centre: np.ndarray
    crown: np.ndarray | None  # a line in plan: its unit normal, and its offset from the centre
    terms: np.ndarray
    noise: float

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        centre = points.mean(0)
        plan, z = points[:, :2] - centre[:2], points[:, 2] - centre[2]
        terms, misfit, weights, noise = _robust_fit(_basis(plan, None), z, _plane_misfit(plan, z))
        sample = np.flatnonzero(weights > 0)[:: len(z) // 600 + 1]
        crown = _best_crown(plan[sample], z[sample])
        crowned, crowned_misfit, _, crowned_noise = _robust_fit(_basis(plan, crown), z, misfit)
        if weights @ crowned_misfit**2 < 0.95 * weights @ misfit**2:
            return cls(centre, crown, crowned, crowned_noise)
        return cls(centre, None, terms, noise)

    def at(self, plan: np.ndarray) -> np.ndarray:
        return self.centre[2] + _basis(plan - self.centre[:2], self.crown) @ self.terms


def _basis(plan: np.ndarray, crown: np.ndarray | None) -> np.ndarray:
    x, y = plan.T
    bends = [x * x, x * y, y * y] if crown is None else [np.abs(plan @ crown[:2] - crown[2])]
    return np.column_stack([np.ones(len(x)), x, y, *bends])


def _plane_misfit(plan: np.ndarray, z: np.ndarray) -> np.ndarray:
    """From the plane with the least median misfit, which leaves out a kerb or a broken edge."""
    basis, triples = _basis(plan, None)[:, :3], np.random.default_rng(0).integers(len(z), size=(TRIALS, 3))
    misfits = z - (np.linalg.pinv(basis[triples]) @ z[triples, None])[..., 0] @ basis.T
    return misfits[np.median(np.abs(misfits), axis=1).argmin()]


def _robust_fit(
    basis: np.ndarray, z: np.ndarray, misfit: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Tukey's biweight, from a first misfit. Returns the terms, misfits, weights and noise."""
    weights, stiffness = np.ones(len(z)), np.diag(np.where(np.arange(basis.shape[1]) < 3, 1e-6, STIFFNESS))
    for _ in range(6):
        noise = max(LEAST_NOISE, 1.48 * float(np.median(np.abs(misfit[weights > 0]))))
        weights = np.maximum(1 - (misfit / (4.5 * noise)) ** 2, 0) ** 2
        weighted = basis.T * weights
        terms = np.linalg.solve(weighted @ basis + stiffness, weighted @ z)
        misfit = z - basis @ terms
    return terms, misfit, weights, noise


def _best_crown(plan: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Of a grid of lines, the one along which folding a plane gains most."""
    reach = np.abs(plan).max()
    angles, offsets = np.meshgrid(
        np.linspace(0, np.pi, CROWN_HEADINGS, endpoint=False), np.linspace(-reach, reach, CROWN_OFFSETS)
    )
    lines = np.stack([np.cos(angles), np.sin(angles), offsets], -1).reshape(-1, 3)
    folds, plane = np.abs(lines[:, :2] @ plan.T - lines[:, 2:]), np.linalg.qr(_basis(plan, None)[:, :3]).Q
    folds -= folds @ plane @ plane.T
    return lines[((folds @ z) ** 2 / ((folds**2).sum(1) + STIFFNESS)).argmax()]
