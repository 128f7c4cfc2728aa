"""The points that a picture shows, and how they are framed."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    name: str
    xyz: np.ndarray  # float64 [n, 3], with n up to about 150,000
    truth: np.ndarray  # [n] indices into the class names; -1 is unlabelled
    predicted: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return (self.truth >= 0) & (self.truth != self.predicted)

    def subset(self, keep: np.ndarray) -> "Sample":
        return Sample(self.name, self.xyz[keep], self.truth[keep], self.predicted[keep])


def framed(sample: Sample) -> Sample:
    """Without stray far points, centred on zero, and turned about z so that the main axis is x."""
    sample = sample.subset(np.isfinite(sample.xyz).all(axis=1))
    if not len(sample.xyz):
        return sample
    low, high = np.quantile(sample.xyz, [0.01, 0.99], axis=0, method="nearest")
    # Height is judged against the plan too, or a lone pole on flat ground would count as stray.
    margin = np.maximum(high - low, [0, 0, (high - low)[:2].min()]) * 0.75
    sample = sample.subset(((sample.xyz >= low - margin) & (sample.xyz <= high + margin)).all(axis=1))
    x, y, z = (sample.xyz - sample.xyz.mean(axis=0)).T
    stretch = np.mean((x + 1j * y) ** 2)  # its angle is twice that of the main axis
    # A square tile has no main axis, so it keeps the map's.
    heading = np.angle(stretch) / 2 if abs(stretch) > 0.15 * np.mean(x * x + y * y) else 0.0
    plan = (x + 1j * y) * np.exp(-1j * heading)
    return Sample(sample.name, np.column_stack([plan.real, plan.imag, z]), sample.truth, sample.predicted)
