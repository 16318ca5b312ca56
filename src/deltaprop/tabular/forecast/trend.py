"""The level and the slope of each series, once its seasons and the other columns are taken out."""

from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.history import NEGLIGIBLE, History, ratio

LEVEL_HALF_LIVES = (0.7, 1.5, 3, 7, 16, 40, 128)
"""A level is a mean in which a step's weight halves in so many steps. The replays choose."""
SLOPES = ((0.0, 1.0), (0.5, 0.25), (0.5, 0.08), (1.0, 1.0), (1.0, 0.25), (1.0, 0.08), (1.0, 0.03))
"""Each is the share of a slope that is followed, and its half-life as a share of the span."""
SHARED_SLOPE = SLOPES.index((1.0, 0.25))
"""This slope is neither stale nor jumpy, so the series lend it to each other."""
RECENT_SHARE, MIN_RECENT_STEPS = 0.1, 6
"""The recent slope is that of this share of the span, with enough steps to judge its error."""
SLOPE_EVIDENCE = 3.5
"""The recent slope is told from another by so many standard errors, which chance seldom gives."""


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

    def smoothed(self, width: float) -> tuple[Array, Array]:
        """Fit a line around each step, with Gaussian weights of this width.

        Return the lines' heights and their slopes.
        """
        distances = (self.grid[:, None] - self.grid) / width
        heights, slopes, _ = self._lines(distances, np.exp(-(distances**2) / 2))
        return heights, slopes / width

    def candidates(self, now: float) -> tuple[Array, Array]:
        """Return levels at the time `now` and their slopes, with a column for each candidate."""
        ages = self.grid[-1] - self.grid
        step = float(np.median(np.diff(self.grid))) if len(ages) > 1 else 1.0
        decays = np.exp2(-ages[:, None] / step / LEVEL_HALF_LIVES)
        total = self.weights @ decays
        means = ratio((self.weights * self.values) @ decays, total)
        lags = ratio((self.weights * (now - self.grid)) @ decays, total)
        # A mean lags behind a trend, so it is moved along the slope to the present.
        slopes = self._slopes()[..., None]
        levels = means[:, None] + slopes * lags[:, None]
        slopes = np.broadcast_to(slopes, levels.shape)
        return levels.reshape(len(levels), -1), slopes.reshape(len(levels), -1)

    def certain_slope(self) -> Array:
        """Return as much of each series' recent slope as chance does not explain."""
        slope, error = self._recent_slope()
        chance = SLOPE_EVIDENCE * error
        return np.asarray(slope - slope.clip(-chance, chance))[:, 0]

    def _slopes(self) -> Array:
        """Return each candidate slope, or less if the series has clearly flattened or turned."""
        (shares, half_lives), span = np.transpose(SLOPES), np.ptp(self.grid) or 1.0
        distances = (self.grid[:, None] - self.grid[-1]) / span
        long_run = self._lines(distances, np.exp2(distances / half_lives))[1] / span
        # Series often grow alike, so the typical rate of growth is a candidate too.
        sizes = np.abs(ratio((self.values * self.weights).sum(axis=1), self.weights.sum(axis=1)))
        rates = ratio(long_run[:, SHARED_SLOPE], sizes)[sizes > 0]
        long_run = np.column_stack([long_run, sizes * (np.median(rates) if len(rates) else 0)])
        lately, error = self._recent_slope()
        evidence = (np.abs(long_run) - lately * np.sign(long_run)) / (error + NEGLIGIBLE / span)
        flatter = lately.clip(np.minimum(long_run, 0), np.maximum(long_run, 0))
        # Belief in the flatter slope sets in over the last standard error.
        belief = (evidence - SLOPE_EVIDENCE + 1).clip(0, 1)
        return np.asarray(np.append(shares, 1) * (long_run + belief * (flatter - long_run)))

    def _recent_slope(self) -> tuple[Array, Array]:
        """Return a column of the slopes over the latest steps, and one of their standard errors."""
        span = np.ptp(self.grid) or 1.0
        distances = (self.grid[:, None] - self.grid[-1]) / span
        recent = distances >= min(-RECENT_SHARE, distances[-MIN_RECENT_STEPS:].min())
        height, slope, spread = self._lines(distances, recent)
        weights, misses = self.weights * recent.T, self.values - height - slope * distances.T
        variance = ratio((weights * misses**2).sum(axis=1), np.count_nonzero(weights, axis=1) - 2)
        return slope / span, np.sqrt(ratio(variance[:, None], spread)) / span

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
