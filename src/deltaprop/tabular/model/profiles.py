"""Summaries of the training columns, for the drift check to compare new rows with.

Each cell has one *measure*: its value, its level's code, the share of its words that the model
knows, or its vector's size. A profile counts the rows whose measure lies in each of a few ranges,
such as all those below the first decile.
"""

from datetime import timedelta
from typing import Literal, NamedTuple, final

import msgspec
import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.columns.category import MAX_CUSTOMER_SHARE, MIN_CUSTOMERS, Category
from deltaprop.columns.cells import HUGE, Cells
from deltaprop.columns.column import Column
from deltaprop.columns.date import Date
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.columns.identifier import Identifier
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.text import Text
from deltaprop.columns.time_of_day import TimeOfDay
from deltaprop.columns.vector import Vector
from deltaprop.tabular.intervals.unusual import FAR_RANGES
from deltaprop.text import quoted

PROFILE_QUANTILES = np.array([0, 0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99, 1])
VECTOR_SIZES = np.array([0.1, 0.3, 0.5, 0.8, 1.25, 2, 4])
"""Long vectors differ so little in size that quantiles would take any trifle for drift."""
MAX_PROFILE_LEVELS = 20
"""Each of the commonest levels is watched. A rarer one cannot lose enough rows to matter."""
MIN_DRIFT_ROWS = 20
"""Fewer rows may all be unusual by chance."""
LARGE_CHANGE = 0.2
"""A shift of half a standard deviation, or a stability index of 0.25, moves about this share."""
SMALL_CHANGE, RARE_RATIO = 0.03, 5
"""A smaller share is drift too, if its range has become so many times fuller or emptier."""
MIN_DRIFT_EVIDENCE = 25
"""The G-test must reach five standard errors, since a wide table has thousands of ranges."""
CUT_TOLERANCE = 2e-7
"""A value that float32 has rounded is still at the cut, and neither below nor above it."""
ROOM_FOR_TRENDS = 0.5
"""Later rows may leave a number's range by this share of it, as prices and years do."""
MAX_TIME_STRETCHES, MIN_STRETCH_ROWS, MIN_SEASONAL_SHARE = 40, 40, 0.2
"""A column moves with time if this share of short stretches of the training data are drift."""
_ABSENT = 2 * HUGE
"""A missing cell has this measure, which sorts after all the others."""
_MISSING, _PRESENT, _UNKNOWN = (_ABSENT, 2 * _ABSENT), (-_ABSENT, _ABSENT), (0.0, 1e-9)

Expected = Literal["later times", "new levels", "seasons", "any series"]


class _Ranges(NamedTuple):
    novel: list[tuple[float, float]]
    """Training had few rows in these, if any."""
    usual: list[tuple[float, float]]
    expected: Expected | None = None


class Comparison(NamedTuple):
    """The range that has changed most, or most tellingly, and its share of the rows."""

    drifted: bool
    low: float
    high: float
    now: float
    then: float
    expected: Expected | None


@final
class Profile(msgspec.Struct, frozen=True, eq=False):
    ranges: Array
    """Each has its lower end, its upper end, and its training rows to the nearest five."""
    rows: int
    expected: Expected | None = None
    """This kind of change is no drift."""

    def __post_init__(self) -> None:
        if self.ranges.shape[1:] != (3,) or not len(self.ranges) or self.rows < 1:
            raise ValueError("a profile needs ranges and rows")

    @classmethod
    def of(
        cls, column: Column, measures: Array, expected: Expected | None, is_timed: bool
    ) -> "Profile":
        """The measures are of a sample of the training rows, in order of time if `is_timed`."""
        if expected == "any series":
            novel, _, own = _ranges(column, measures[~np.isnan(measures)], None, is_timed)
            return cls._counted([_MISSING, *novel], measures, own or expected)
        novel, usual, expected = _ranges(column, measures[~np.isnan(measures)], expected, is_timed)
        profile = cls._counted([_MISSING, *novel, *usual], measures, expected)
        if is_timed and usual and profile._has_seasons(measures):
            return cls._counted([_MISSING, *novel], measures, "seasons")
        return profile

    @classmethod
    def of_range(cls, column: Numeric, rows: int) -> "Profile":
        """Return a profile of the range alone, which even a file before format 5 has."""
        ends = _beyond(column.scales[0].edges[[0, -1]])
        return cls(np.array([(*ends[0], 0), (*ends[-1], 0)]), max(rows, 1))

    @classmethod
    def _counted(
        cls, ranges: list[tuple[float, float]], measures: Array, expected: Expected | None
    ) -> "Profile":
        profile = cls(np.array([(*each, 0) for each in ranges]), len(measures), expected)
        rounded = (profile.counts(measures) / MIN_SHARED_ROWS).round() * MIN_SHARED_ROWS
        profile.ranges[:, 2] = rounded.clip(max=len(measures))
        return profile

    def _has_seasons(self, measures: Array) -> bool:
        count = np.clip(len(measures) // MIN_STRETCH_ROWS, 1, MAX_TIME_STRETCHES)
        stretches = measures[: len(measures) // count * count].reshape(count, -1)
        shares = np.array([*map(self.counts, stretches)]) / stretches.shape[1]
        return bool(
            self._drifted(shares, stretches.shape[1]).any(axis=1).mean() >= MIN_SEASONAL_SHARE
        )

    def counts(self, measures: Array) -> Array:
        filled = np.fmin(measures, _ABSENT, dtype=np.float64)
        below = np.sort(filled).searchsorted(self.ranges[:, :2])
        return np.asarray(below[:, 1] - below[:, 0])

    def compare(self, shares: Array, rows: int) -> Comparison:
        """So many new `rows` gave these `shares` of the ranges."""
        before, drifted = self.ranges[:, 2] / self.rows, self._drifted(shares, rows)
        # Of two like changes, a gain tells more than a loss, and a range that was rare tells most.
        telling = np.abs(shares - before) * np.where(shares > before, 2 - before**0.1, 0.9)
        best = int((telling + 2 * drifted).argmax())
        low, high, now, then = map(float, (*self.ranges[best, :2], shares[best], before[best]))
        return Comparison(bool(drifted[best]), low, high, now, then, self.expected)

    def _drifted(self, shares: Array, rows: int) -> Array:
        low, high, counts = self.ranges.T
        before = counts / self.rows
        # A loss counts for a level, whose rows may scatter, and for the top of a number's range.
        may_lose = (high - low == 1) | (low > -_ABSENT) & (high == _ABSENT)
        more, less = np.maximum(shares, before), np.minimum(shares, before)
        drifted = more - less >= np.where(more >= RARE_RATIO * less, SMALL_CHANGE, LARGE_CHANGE)
        drifted &= (may_lose | (shares > before)) & ((low != 0) | (self.expected != "new levels"))
        if rows < MIN_DRIFT_ROWS or not drifted.any():
            return np.zeros(drifted.shape, bool)
        # The counts were rounded, so each is given the benefit of that doubt.
        before = before + np.sign(shares - before) * MIN_SHARED_ROWS / 2 / self.rows
        pooled = (rows * shares + self.rows * before) / (rows + self.rows)
        evidence = 2 * sum(
            size * (special.rel_entr(own, pooled) + special.rel_entr(1 - own, 1 - pooled))
            for size, own in ((rows, shares.clip(0, 1)), (self.rows, before.clip(0, 1)))
        )
        return np.asarray(drifted & (evidence >= MIN_DRIFT_EVIDENCE))


def _ranges(column: Column, present: Array, expected: Expected | None, is_timed: bool) -> _Ranges:
    """Choose the ranges for the measures that are `present` in a column."""
    if not len(present):
        return _Ranges([], [], expected)
    if isinstance(column, Vector):
        return _Ranges(_beyond(VECTOR_SIZES), [])
    if isinstance(column, Text):
        return _Ranges([_UNKNOWN, (-_ABSENT, 0.5)], [], expected)
    if isinstance(column, Category):
        counts = np.bincount(present.astype(int), minlength=len(column.levels) + 1)[1:]
        if expected or _is_spread(counts, len(present)):
            return _Ranges([_UNKNOWN], [], "new levels")
        codes = np.flatnonzero(counts[:MAX_PROFILE_LEVELS] >= MIN_SHARED_ROWS) + 1
        return _Ranges([_UNKNOWN], [_PRESENT, *((code, code + 1) for code in codes.tolist())])
    if expected == "new levels":
        return _Ranges([], [], expected)
    seen = Distribution.of(present)
    quantiles = np.delete(PROFILE_QUANTILES, [1, -2]) if is_timed else PROFILE_QUANTILES
    cuts = np.unique(seen.blurred().quantiles(quantiles))
    (lowest, *inner, highest), span = _beyond(cuts), cuts[-1] - cuts[0]
    if expected or isinstance(column, Date):
        return _Ranges([lowest], [], "later times")
    names_things = isinstance(column, Identifier) or len(seen.values) == len(present)
    if (
        names_things
        and _is_spread(seen.counts, len(present))
        and np.median(np.diff(seen.values)) == 1
    ):
        # These are serial numbers, and new ones lie a little above the old.
        far = _beyond(cuts[-1:] + FAR_RANGES * span)[-1]
        return _Ranges([lowest, far], inner[: len(cuts) - 1], "new levels")
    if is_timed:
        below = min(span, cuts[0]) if cuts[0] >= 0 else span
        lowest, *_, highest = _beyond(cuts[[0, -1]] + ROOM_FOR_TRENDS * np.array([-below, span]))
    return _Ranges([lowest, highest], [_PRESENT, *inner])


def _is_spread(counts: Array, rows: int) -> bool:
    """Return whether there are many levels, none of which holds many rows, as with customers."""
    return bool(len(counts) >= MIN_CUSTOMERS and counts.max() <= MAX_CUSTOMER_SHARE * rows)


def _beyond(cuts: Array) -> list[tuple[float, float]]:
    """Return the range below each cut, and then the range above each."""
    margins = np.abs(cuts) * CUT_TOLERANCE + 1e-300
    below, above = (cuts - margins).tolist(), (cuts + margins).clip(max=_ABSENT).tolist()
    return [(-_ABSENT, cut) for cut in below] + [(cut, _ABSENT) for cut in above]


def in_words(column: Column, low: float, high: float) -> str:
    """Say what the rows in a range have in common, to follow "40% of rows"."""
    if (low, high) in (_MISSING, _PRESENT):
        return "have no value" if low > 0 else "have a value"
    if isinstance(column, Text):
        return "have no known word" if low == 0 else "have mostly unknown words"
    if isinstance(column, Category):
        level = column.levels[int(low) - 1 :][:1] if low > 0 else ()
        return f"are {quoted(level[0])}" if level else "have a level that the model has not learned"
    side, cut = ("below", high) if low == -_ABSENT else ("above", low)
    if isinstance(column, Date):
        return f"are before {np.datetime64(int(np.clip(cut + 3600, -6e10, 2e11)), 's')!s:.10}"
    if isinstance(column, TimeOfDay) and abs(cut) < 1e9:
        return f"are {side} {timedelta(seconds=round(cut))}"
    if isinstance(column, Vector):
        return f"have a size {side} {cut:.2g} times the usual"
    return f"are {side} {float(f'{cut:.5g}') * (abs(cut) > 1e-299) + 0:,.12g}"


def measured(column: Column, cells: Cells) -> Array:
    """Return each cell's measure, or NaN if it is missing."""
    if isinstance(column, Numeric):
        return column.values(cells)
    if isinstance(column, Text | Vector):
        return column.measures(cells)
    return level_codes(column, cells)


def level_codes(column: Column, cells: Cells) -> Array:
    """Return each cell's code, which is 0 if its level is unknown and NaN if it is missing."""
    names, places = cells.levels()
    codes = column.codes(names) if isinstance(column, Category) else np.zeros(len(names))
    return np.where([bool(name and name.strip()) for name in names], codes, np.nan)[places]
