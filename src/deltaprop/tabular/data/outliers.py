"""Targets that lie far from the rest: outliers, and codes for a missing value."""

from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.context import Messages
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.errors import InputError
from deltaprop.text import quoted

OUTLIER_DISTANCE = 100
"""An outlier lies beyond the rest by this many times their range, which heavy tails seldom do."""
OUTLIER_SHARES, MAX_OUTLIERS = (0.05, 0.005), 1000
"""More far-off rows than the first share are no outliers. The second is for nearly constant y."""
MAX_OUTLIERS_LEFT_OUT = 4
"""Five rows may be a real group, such as the largest customers, so the user must decide."""
OUTLIER_POLICIES = ("auto", "keep", "drop")
MIN_ROWS_FOR_OUTLIERS = 20
"""Fewer rows than this do not show what the usual range is."""
MIN_VALUES_FOR_CODE = 10
"""With no more distinct targets than this, a gap between two of them is nothing unusual."""
MIN_CODE_SHARE, MIN_CODE_GAPS = 0.002, 3
"""A code for a missing value recurs, and lies several of the usual gaps from its neighbour."""


@final
@dataclass(frozen=True)
class Tails:
    """The distribution of one output of the target, with its extremes kept exactly."""

    whole: Distribution
    ends: Array
    """These are the lowest and the highest values, in order."""

    @classmethod
    def of_each(cls, y: Array, weights: Array | None) -> tuple["Tails", ...]:
        counted = y if weights is None else y[weights > 0]
        return tuple(cls(Distribution.of(output), _ends(output)) for output in counted.T)

    def merged(self, other: "Tails") -> "Tails":
        return Tails(self.whole.merged(other.whole), _ends(np.append(self.ends, other.ends)))

    def limits(self) -> tuple[float, float]:
        """Return the limits beyond which a target is an outlier. They are infinite if none is."""
        rows = self.whole.counts.sum()
        # Amounts among many zeros have honest heavy tails.
        zeros = self.whole.counts[self.whole.values == 0].sum()
        if rows < MIN_ROWS_FOR_OUTLIERS or zeros > rows / 2:
            return -np.inf, np.inf
        counts = (int(np.clip(rows * share, 1, MAX_OUTLIERS)) for share in OUTLIER_SHARES)
        return next(filter(None, map(self._usual_range, counts)), (-np.inf, np.inf))

    def _usual_range(self, most: int) -> tuple[float, float] | None:
        """Return the range of the targets without the outliers, if there are up to `most`."""
        ends = self.ends
        # The usual range grows outwards, for as long as another value is within reach.
        low, high = ends[most], ends[-1 - most]
        while True:
            reach = OUTLIER_DISTANCE * (high - low)
            near = ends[(ends >= low - reach) & (ends <= high + reach)]
            if (near[0], near[-1]) == (low, high):
                break
            low, high = near[0], near[-1]
        outliers = np.count_nonzero((ends < low) | (ends > high))
        return (low, high) if 0 < outliers <= most and low < high else None

    def missing_code(self) -> tuple[float, int] | None:
        """Return a far-off value that recurs, such as −200 among temperatures, and its count."""
        values, counts = self.whole.values, self.whole.counts
        if len(values) <= MIN_VALUES_FOR_CODE:
            return None
        for end, rest in ((0, slice(1, None)), (-1, slice(None, -1))):
            if values[end] == 0 or counts[end] < max(2, counts.sum() * MIN_CODE_SHARE):
                continue
            others = Distribution(values[rest], counts[rest], 0, 0)
            lowest, low, high, highest = others.quantiles(np.array([0.01, 0.25, 0.75, 0.99]))
            distance = abs(values[end] - others.values[end])
            few = counts[end] < MIN_SHARED_ROWS and distance < OUTLIER_DISTANCE * (highest - lowest)
            if few or distance < MIN_CODE_GAPS * np.median(np.diff(others.values)):
                continue
            other_sign = values[end] < 0 <= values[1]
            if distance > highest - lowest or (other_sign and distance > (high - low) / 2):
                return float(values[end]), round(counts[end])
        return None


def _ends(values: Array) -> Array:
    ordered = np.sort(values)
    return np.delete(ordered, slice(MAX_OUTLIERS + 1, max(len(ordered) - MAX_OUTLIERS - 1, 0)))


def check_outliers(
    name: str, count: int, examples: list[str], policy: str, messages: Messages
) -> None:
    """Warn that these rows are left out, unless the user must decide that."""
    found = f"The target {quoted(name)} is far beyond all the others in {count:,} row"
    found, listed = found + "s" * (count > 1), "; ".join(examples) + "; …" * (count > len(examples))
    if policy == "auto" and count > MAX_OUTLIERS_LEFT_OUT:
        raise InputError(
            f"{found}: {listed}. If those rows are real, give {argument('outliers', 'keep')}. If "
            f"they are errors, correct them or give {argument('outliers', 'drop')}."
        )
    keep = f" To keep such rows, give {argument('outliers', 'keep')}." * (policy == "auto")
    found += ", left out of training and scores"
    messages.warnings.append(warning := f"{found}: {listed}.{keep}")
    messages.discreet[warning] = f"{found}."


def are_outliers(y: Array, limits: Array) -> Array:
    """`limits` has the shape (outputs, 2)."""
    values = y.reshape(len(y), len(limits))
    return np.asarray(((values < limits[:, 0]) | (values > limits[:, 1])).any(axis=1))


def weights_without_outliers(y: Array, weights: Array | None, limits: Array | None) -> Array | None:
    """Return the rows' weights, with 0 for the outliers."""
    if limits is None:
        return weights
    return np.where(are_outliers(y, limits), 0.0, 1.0 if weights is None else weights)
