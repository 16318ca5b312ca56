"""What is predicted: classes, or quantities in their own units."""

from dataclasses import dataclass
from typing import Any, TypeAlias, final

import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular.cells import EXACT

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

    def samples(self, cells: Array, y: Array, weights: Array | None) -> Samples:
        place_of = {label: place for place, label in enumerate(self.labels.tolist())}
        try:
            places = np.array([place_of[label] for label in y.tolist()], np.int32)
        except KeyError as error:
            raise ValueError(
                f"The label {error} is not among the training data's classes."
            ) from None
        if self.factors is not None:
            weights = self.factors[places] * (1 if weights is None else weights)
        return Samples(cells, places, weights)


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

    def merged(self, other: "Quantities", share: float) -> "Quantities":
        """Of both sets of rows together, where the other has that share of them."""
        mine, theirs = (np.where(each.low < each.high, each.scale, 0) for each in (self, other))
        shift = other.mean - self.mean
        scale = np.hypot.reduce(
            [mine * (1 - share) ** 0.5, theirs * share**0.5, shift * (share - share**2) ** 0.5]
        )
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Quantities(self.mean + share * shift, np.where(low < high, scale, 1), low, high)

    def samples(self, cells: Array, y: Array, weights: Array | None) -> Samples:
        return Samples(cells, self.standardised(y.reshape(len(y), self.outputs)), weights)

    def standardised(self, y: Array) -> Array:
        return np.asarray(((y - self.mean) / self.scale).clip(-1e9, 1e9), np.float32)

    def in_units(self, outputs: Array) -> Array:
        """As with trees, no prediction leaves the range that training saw."""
        return np.asarray((outputs * self.scale + self.mean).clip(self.low, self.high))


Target: TypeAlias = Classes | Quantities


def whole_if_possible(labels: Array) -> Array:
    """A file's numbers are read as floats, but its labels 2 and 4 should stay 2 and 4."""
    whole = labels.dtype.kind == "f" and (labels % 1 == 0).all() and np.abs(labels).max() < EXACT
    return labels.astype(np.int64) if whole else labels


def label_array(labels: list[Any]) -> Array:
    """Text stays objects. NumPy would make floats of whole numbers on both sides of 2⁶³."""
    if isinstance(labels[0], str):
        return np.array(labels, object)
    unsigned = isinstance(labels[0], int) and min(labels) >= 0 and 2**63 <= max(labels) < 2**64
    return np.array(labels, np.uint64 if unsigned else None)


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
