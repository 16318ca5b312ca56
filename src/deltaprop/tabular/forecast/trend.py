"""The level and the slope of each series, once its seasons and the other columns are taken out."""

from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.history import NEGLIGIBLE, History, ratio

LEVEL_HALF_LIVES = (0.7, 1.5, 3, 6, 12, 24, 48, 128)
"""A level is a mean in which a step's weight halves in so many steps. The replays choose."""
SLOPE_SHARES = (0, 0.5, 1)
"""A forecast follows this share of the slope, since many trends fade. The replays choose."""
SLOPE_MEMORY_SHARE = 0.25
"""In the long-run slope, a step's weight halves in this share of the span."""
RECENT_SHARE, MIN_RECENT_STEPS = 0.1, 6
"""The recent slope is that of this share of the span, with enough steps to judge its error."""
SLOPE_EVIDENCE = 1.0
"""The recent slope holds the long-run one back if it is flatter by so many standard errors."""


@final
class Panel(NamedTuple):
    """Series on a common grid of times. The matrices have a row for each series."""

    grid: Array
    values: Array
    weights: Array
    """A step at which a series has no row has the weight 0."""

    @classmethod
    def of(cls, history: History, values: Array, weights: Array) -> "Panel":
        totals = history.gridded(weights)
        return cls(history.grid, ratio(history.gridded(values * weights), totals), totals)

    def smoothed(self, width: float) -> Array:
        """Fit a line around each step, with Gaussian weights of this width, and give its height."""
        distances = (self.grid[:, None] - self.grid) / width
        return self._lines(distances, np.exp(-(distances**2) / 2))[0]

    def candidates(self, now: float) -> tuple[Array, Array]:
        """Return levels at the time `now` and their slopes, with a column for each candidate."""
        ages = self.grid[-1] - self.grid
        step = float(np.median(np.diff(self.grid))) if len(ages) > 1 else 1.0
        decays = np.exp2(-ages[:, None] / step / LEVEL_HALF_LIVES)
        total = self.weights @ decays
        means = ratio((self.weights * self.values) @ decays, total)
        lags = ratio((self.weights * (now - self.grid)) @ decays, total)
        # A mean lags behind a trend, so it is moved along the slope to the present.
        slopes = self._slope(ages)[:, None, None] * np.array(SLOPE_SHARES)[:, None]
        levels = means[:, None] + slopes * lags[:, None]
        slopes = np.broadcast_to(slopes, levels.shape)
        return levels.reshape(len(levels), -1), slopes.reshape(len(levels), -1)

    def _slope(self, ages: Array) -> Array:
        """Return the long-run slope, or less of it if the series has flattened or turned."""
        span = ages[0] or 1.0
        recent = ages <= max(RECENT_SHARE * span, ages[-MIN_RECENT_STEPS:][0])
        distances = -ages[:, None] / span
        kernels = np.column_stack([np.exp2(-ages / span / SLOPE_MEMORY_SHARE), recent])
        heights, slopes, spreads = self._lines(distances, kernels)
        (long_run, lately), weights = slopes.T, self.weights * recent
        misses = self.values - heights[:, 1:] - lately[:, None] * distances.T
        variance = ratio((weights * misses**2).sum(axis=1), np.count_nonzero(weights, axis=1) - 2)
        error = np.sqrt(ratio(variance, spreads[:, 1]))
        most = (lately * np.sign(long_run) + SLOPE_EVIDENCE * error).clip(min=0)
        return np.asarray(long_run.clip(-most, most) / span)

    def _lines(self, distances: Array, kernels: Array) -> tuple[Array, Array, Array]:
        """Fit a line to each series under each column of `kernels`, by weighted least squares.

        Return its height at the distance 0, its slope, and the distances' sum of squares.
        """
        weights, sums = self.weights, self.weights * self.values
        total = weights @ kernels
        middle, mean = ratio(weights @ (kernels * distances), total), ratio(sums @ kernels, total)
        spread = weights @ (kernels * distances**2) - total * middle**2
        spread *= spread > NEGLIGIBLE * total
        slope = ratio(sums @ (kernels * distances) - total * middle * mean, spread)
        return mean - slope * middle, slope, spread
