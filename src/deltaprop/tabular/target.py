"""What is predicted: classes, or quantities in their own units."""

from dataclasses import dataclass
from typing import TypeAlias, final

import numpy as np
from scipy import special

from deltaprop.arrays import Array

LEAST_PROBABILITY = 1e-7
MOST_CLASSES = 2_000


@final
@dataclass(frozen=True, eq=False)
class Classes:
    """The networks' targets are the places of the labels among these, and they give softmaxes."""

    labels: Array
    shares: Array
    """Of the training rows' weight."""
    factors: Array | None = None
    """Each class's weight, during training."""

    @property
    def outputs(self) -> int:
        return len(self.labels)


@final
@dataclass(frozen=True, eq=False)
class Quantities:
    """The networks' targets are standardised. Each array has an entry for each output."""

    mean: Array
    scale: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, y: Array, weights: Array | None = None) -> "Quantities":
        size = np.abs(y).max(axis=0).clip(min=1e-300)  # Squares of the values may overflow.
        low, high = y.min(axis=0), y.max(axis=0)
        mean = np.average(y / size, axis=0, weights=weights)
        deviation = np.sqrt(np.average((y / size - mean) ** 2, axis=0, weights=weights))
        return cls(mean * size, np.where(low < high, deviation * size, 1), low, high)

    @property
    def outputs(self) -> int:
        return len(self.mean)

    def standardised(self, y: Array) -> Array:
        return np.asarray(((y - self.mean) / self.scale).clip(-1e9, 1e9), np.float32)

    def in_units(self, outputs: Array) -> Array:
        """As with trees, no prediction leaves the range that training saw."""
        return np.asarray((outputs * self.scale + self.mean).clip(self.low, self.high))


Target: TypeAlias = Classes | Quantities


def row_losses(targets: Array, outputs: Array) -> Array:
    """Log loss for labels and probabilities; otherwise the mean of the squared errors."""
    if targets.ndim == 2:
        return np.asarray(np.square(outputs - targets, dtype=np.float64).mean(axis=1))
    return np.asarray(
        -np.log(
            outputs[np.arange(len(targets)), targets].clip(min=LEAST_PROBABILITY), dtype=np.float64
        )
    )


def tempered(probabilities: Array, temperature: float) -> Array:
    """A temperature above 1 makes them less sure, and keeps their order."""
    return np.asarray(
        special.softmax(
            np.log(probabilities.clip(min=1e-30), dtype=np.float64) / temperature, axis=1
        )
    )
