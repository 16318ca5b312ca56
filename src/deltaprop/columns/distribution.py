"""The distribution of a column's numbers, in bounded memory. Two of them can be merged."""

import math
from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arrays import Array

MAX_DISTRIBUTION_VALUES = 1 << 14
"""This is 64 values for each quantile bin, so thinning hardly moves a bin's edges."""
MIN_SHARED_ROWS = 5
"""No model stores a value that fewer rows hold. Five is the usual rule for published tables."""
MIN_MISSING_ROWS, MIN_MISSING_SHARE = 10, 0.05
"""A network would only memorise fewer missing cells, unless they are a real part of the table."""


def can_learn_missing(missing: int, rows: int) -> bool:
    """Returns whether so many missing cells are enough to learn what being missing means."""
    return missing >= min(MIN_MISSING_ROWS, max(MIN_MISSING_SHARE * rows, 2))


def min_shared_rows(rows: int) -> int:
    """Returns `MIN_SHARED_ROWS`, or less for a table so small that it would lose its columns."""
    return min(MIN_SHARED_ROWS, max(rows // 4, 1))


@final
@dataclass(frozen=True)
class Distribution:
    """Distinct values and their counts.

    Beyond `MAX_DISTRIBUTION_VALUES`, one stand-in takes the place of each run of values.
    """

    values: Array
    counts: Array
    low: float
    high: float

    @classmethod
    def of(cls, numbers: Array) -> "Distribution":
        present = numbers[~np.isnan(numbers)] + 0.0  # Adding 0 turns −0 into 0.
        limits = float(present.min(initial=math.inf)), float(present.max(initial=-math.inf))
        return cls(*_thinned(*np.unique(present, return_counts=True)), *limits)

    def merged(self, other: "Distribution") -> "Distribution":
        values, counts = _summed(
            np.append(self.values, other.values), np.append(self.counts, other.counts)
        )
        limits = min(self.low, other.low), max(self.high, other.high)
        return Distribution(*_thinned(values, counts), *limits)

    def blurred(self) -> "Distribution":
        """Replaces rare values, which could give a row away, by means of five neighbours."""
        rare = self.counts < MIN_SHARED_ROWS
        if self.counts[rare].sum() < MIN_SHARED_ROWS and not rare.all():
            # Too few rows are rare to hide among each other, so they are left out.
            values = self.values[~rare]
            return Distribution(values, self.counts[~rare], values[0], values[-1])
        values, counts = self.values[rare], self.counts[rare]
        blocks = (counts.cumsum() - counts) // MIN_SHARED_ROWS
        blocks = np.unique(
            blocks.clip(max=max(counts.sum() // MIN_SHARED_ROWS - 1, 0)), return_inverse=True
        )[1]
        sizes = np.bincount(blocks, counts)
        means = np.bincount(blocks, values * (counts / sizes[blocks]))
        # Where values are evenly spaced, a mean is one of them.
        nearest = np.searchsorted(self.values, means - 1e-12 * np.abs(means)).clip(
            max=len(rare) - 1
        )
        exposed = np.isclose(self.values[nearest], means, 2e-12, 0) & rare[nearest]
        means = np.where(exposed, _beside(self.values, nearest), means)
        values, counts = _summed(
            np.append(self.values[~rare], means), np.append(self.counts[~rare], sizes)
        )
        return Distribution(values, counts, values[0], values[-1])

    def round_range(self) -> tuple[float, float]:
        """Returns the range, with an end that few rows hold widened to a round number.

        Such an end is widened even if it is round already, since it would give a row away.
        """
        size = self.high - self.low or abs(self.high)
        if not size > 1e-300:
            return self.low, self.high
        step, ends = 10.0 ** (math.floor(math.log10(size)) - 1), []
        for end, place, sign in ((self.low, 0, -1), (self.high, -1, 1)):
            steps = round(sign * end / step, 6)
            widened = sign * step * (math.floor(steps) + 1)
            common = self._is_shared(end, place)
            ends.append(end if common or end == 0 else float(f"{widened:.15g}") + 0.0)
        return min(ends[0], self.low), max(ends[1], self.high)

    def range_in_words(self) -> str:
        """Returns `round_range` for people to read, with "about" before a widened end."""
        low, high = (
            "about " * (not self._is_shared(end, place)) + _shown(rounded)
            for end, rounded, place in zip(
                (self.low, self.high), self.round_range(), (0, -1), strict=True
            )
        )
        return f"from {low} to {high}"

    def _is_shared(self, end: float, place: int) -> bool:
        return bool(self.values[place] == end and self.counts[place] >= MIN_SHARED_ROWS)

    def quantiles(self, shares: Array, max_count: float = math.inf) -> Array:
        """Returns the quantiles, with no value counted more than `max_count` times."""
        totals = np.minimum(self.counts, max_count).cumsum()
        return np.asarray(
            self.values[np.searchsorted(totals, shares * totals[-1]).clip(max=len(totals) - 1)]
        )


def _shown(number: float) -> str:
    """Returns a whole number in full, and a fraction with the digits that float32 keeps."""
    return f"{number:.7g}" if number % 1 else f"{number:.15g}"


def _thinned(values: Array, counts: Array) -> tuple[Array, Array]:
    """Returns at most `MAX_DISTRIBUTION_VALUES` values that have about the same quantiles."""
    if len(values) <= MAX_DISTRIBUTION_VALUES:
        return values, counts
    totals = counts.cumsum()
    runs = MAX_DISTRIBUTION_VALUES // 2
    middles = np.searchsorted(totals, (np.arange(runs) + 0.5) * totals[-1] / runs)
    kept, repeats = np.unique(middles, return_counts=True)
    # A stand-in has the count of its whole run, so a rare value must not be one.
    rare = (counts[kept] < MIN_SHARED_ROWS) | (repeats == 1)
    stand_ins = np.where(rare, _beside(values, kept), values[kept])
    return _summed(stand_ins, repeats * totals[-1] / runs)


def _summed(values: Array, counts: Array) -> tuple[Array, Array]:
    """Returns the distinct values, each with the sum of its counts."""
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts)


def _beside(values: Array, places: Array) -> Array:
    """Returns a point between each of these values and its neighbour.

    It is not halfway, because among evenly spaced values a mean could then be a value again.
    """
    if len(values) == 1:
        return np.zeros(len(places))
    share = 3**-0.5
    return np.asarray(
        values[places] * share + values[np.where(places > 0, places - 1, 1)] * (1 - share)
    )
