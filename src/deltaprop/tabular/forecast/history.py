"""The rows of one output in order of time, which is all that a forecast is learned from."""

from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array

MIN_TIME_STEPS, MAX_TIME_STEPS = 16, 256
"""Levels and slopes need no finer grid than this, so more times are pooled into equal steps."""
MAX_CELLS_PER_ROW = 8
"""Where most series lack most times, coarser steps keep the grid in proportion to the table."""
NEGLIGIBLE = 1e-6
"""The targets are scaled to about 1 and held in float32, so anything smaller is rounding."""


@final
class History(NamedTuple):
    """Every array but `grid` has an entry for each row."""

    times: Array
    series: Array
    """The series are numbered from 1. Those with too few rows share the number 0."""
    actual: Array
    signal: Array
    """This is what the networks predict for the row, when they are not told its time."""
    weights: Array
    steps: Array
    """This is the row's place on the grid."""
    grid: Array
    """This is the mean time of each step."""
    size: int
    """This is the number of series, with the one that is numbered 0."""

    @classmethod
    def of(
        cls, times: Array, series: Array, actual: Array, signal: Array, weights: Array, size: int
    ) -> "History":
        """The times must be in rising order."""
        most = np.clip(MAX_CELLS_PER_ROW * len(times) // size, MIN_TIME_STEPS, MAX_TIME_STEPS)
        distinct, steps = np.unique(times, return_inverse=True)
        if len(distinct) > most:
            pooled = np.floor((times[-1] - times) / np.ptp(times) * (most - 1))
            steps = np.unique(-pooled, return_inverse=True)[1]
        grid = np.bincount(steps, times) / np.bincount(steps)
        return cls(times, series, actual, signal, weights / weights.mean(), steps, grid, size)

    def take(self, rows: Array | slice) -> "History":
        *by_row, grid, size = self
        return History._make([*(each[rows] for each in by_row), grid, size])

    def between(self, start: int, stop: int) -> "History":
        """Return the rows from one step up to, but without, another."""
        rows = slice(*np.searchsorted(self.steps, [start, stop]))
        return self.take(rows)._replace(grid=self.grid[:stop])

    def sums(self, values: Array) -> Array:
        """Add up the values of each series."""
        return np.bincount(self.series, values, self.size)

    def means(self, values: Array) -> Array:
        """Return the weighted mean of each series' values, or 0 if it has no rows."""
        return ratio(self.sums(values * self.weights), self.sums(self.weights))

    def gridded(self, values: Array) -> Array:
        """Add up the values of each series at each step, in a matrix with a row for each series."""
        steps = len(self.grid)
        sums = np.bincount(self.series * steps + self.steps, values, self.size * steps)
        return sums.reshape(self.size, steps)


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, and give 0 wherever the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))
