"""The quantiles of held-out residuals, as a function of the prediction.

A few rows tell the errors' size, but only many tell their quantiles. So the size is followed far
into the predictions' tails, and the quantiles are those of the residuals over their size.
"""

from typing import TYPE_CHECKING, final

import msgspec
import numpy as np

from deltaprop.arrays import Array

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

SHARES = np.linspace(0, 1, 401)
"""Quantiles are stored at these shares, so any coverage in whole percents is met exactly."""
MAX_BANDS, MIN_ROWS_PER_BAND = 8, 400
"""The predictions are cut into bands, each with enough rows to estimate a 5% quantile."""
MAX_SIZE_BANDS, MIN_ROWS_PER_SIZE = 4, 15
"""A mean error needs far fewer rows than a quantile, so it is also measured in the tails."""
MIN_SIZE_RATIO, MIN_GROWTH_RATIO = 0.25, 2
"""A ratio to a tiny size would be unstable, and a size that has not doubled may be chance."""
NEARLY_AT_END = 0.85
"""A limit this near an end of the targets' range goes to it, as many targets may be there."""
ROUNDING = 1e-9
"""Relative differences this small are rounding errors."""


@final
class Residuals(msgspec.Struct, frozen=True, eq=False):
    """The residuals of one output. Between the centres, they are interpolated."""

    centres: Array
    """The centres are predictions, in rising order."""
    quantiles: Array
    """Each centre has the residuals' quantiles at `SHARES`."""

    def __post_init__(self) -> None:
        if self.quantiles.shape != (*self.centres.shape, len(SHARES)) or self.centres.ndim != 1:
            raise ValueError("the residuals' quantiles do not fit their centres")

    @classmethod
    def of(cls, predicted: Array, residuals: Array, weights: Array, span: Array) -> "Residuals":
        """`span` is the least and the greatest target, between which every prediction lies."""
        knots, sizes = _sizes(predicted, np.abs(residuals), span)
        relative = residuals / np.interp(predicted, knots, sizes)
        count = int(np.clip(len(residuals) // MIN_ROWS_PER_BAND, 1, MAX_BANDS))
        bands = _bands(predicted, np.arange(1, count) / count)
        middles = [np.median(predicted[rows]) for rows in bands]
        by_band = np.array([_quantiles(relative[rows], weights[rows]) for rows in bands])
        # A band has too few rows for the most extreme quantiles, so those are of all the rows.
        by_band[:, [0, -1]] = _extremes(relative)
        centres = np.unique([*knots, *middles])
        quantiles = np.column_stack([np.interp(centres, middles, each) for each in by_band.T])
        quantiles *= np.interp(centres, knots, sizes)[:, None]
        return cls(centres, _reaching_the_ends(quantiles, centres[:, None], span))

    def at_centres(self, share: float) -> Array:
        return np.array([np.interp(share, SHARES, band) for band in self.quantiles])

    def quantile(self, predicted: Array, share: float) -> Array:
        """Return that quantile of the residuals at each prediction."""
        return np.asarray(np.interp(predicted, self.centres, self.at_centres(share)))

    def export(self, graph: "Graph", predicted: str, share: float) -> str:
        return graph.interpolate(predicted, self.centres, self.at_centres(share))


def relative_errors(predicted: Array, actual: Array, span: Array) -> Array:
    """Return the errors, divided by the usual size of an error at each prediction."""
    errors = np.abs(actual - predicted)
    return np.asarray(errors / np.interp(predicted, *_sizes(predicted, errors, span)))


def _bands(predicted: Array, shares: Array) -> list[Array]:
    """Return the rows of each band. Cuts are by value, so that equal predictions share a band."""
    band = np.searchsorted(np.quantile(predicted, shares), predicted)
    return [band == each for each in np.unique(band)]


def _sizes(predicted: Array, errors: Array, span: Array) -> tuple[Array, Array]:
    """Return knots across the span, and the mean error at each. Weights would add noise."""
    count = int(np.clip(len(errors) // MIN_ROWS_PER_SIZE, 1, MAX_SIZE_BANDS))
    tails = 1 / count / 3.0 ** np.arange(1, 4)
    tails = tails[tails * len(errors) >= MIN_ROWS_PER_SIZE]
    bands = _bands(predicted, np.sort([*tails, *np.arange(1, count) / count, *1 - tails]))
    knots, sizes = (np.array([each[rows].mean() for rows in bands]) for each in (predicted, errors))
    sizes = sizes.clip(min=errors.mean() * MIN_SIZE_RATIO or np.finfo(float).tiny)
    middle, ends = np.median(predicted), [0, -1]
    # Past the outer knots, a size that has doubled since the middle goes on growing.
    usual = np.interp(middle, knots, sizes)
    growth = np.where(sizes[ends] > MIN_GROWTH_RATIO * usual, sizes[ends] - usual, 0)
    behind, ahead = np.abs(knots[ends] - middle), np.abs(span - knots[ends])
    further = np.divide(ahead, behind, out=np.zeros(2), where=behind > ROUNDING * ahead)
    first, last = sizes[ends] + growth * further
    return np.r_[span[0], knots.clip(*span), span[1]], np.r_[first, sizes, last]


def _reaching_the_ends(quantiles: Array, centres: Array, span: Array) -> Array:
    down, up = (span[0] - centres) * (1 + ROUNDING), (span[1] - centres) * (1 + ROUNDING)
    lowered = np.where(quantiles <= NEARLY_AT_END * down, np.minimum(quantiles, down), quantiles)
    return np.where(quantiles >= NEARLY_AT_END * up, np.maximum(lowered, up), lowered)


def _quantiles(residuals: Array, weights: Array) -> Array:
    """The k-th of n stands at k / (n + 1), the chance that a new one falls below it."""
    order, one = np.argsort(residuals), weights.mean()
    shares = (weights[order].cumsum() - weights[order] / 2 + one / 2) / (weights.sum() + one)
    (low, high), half = _extremes(residuals), min(shares[0], 1 - shares[-1]) / 2
    return np.asarray(
        np.interp(SHARES, np.r_[half, shares, 1 - half], np.r_[low, residuals[order], high])
    )


def _extremes(residuals: Array) -> Array:
    """Return limits about the median that hold all n residuals, and a new one but once in n + 1."""
    middle = np.median(residuals)
    return np.asarray(middle + np.abs(residuals - middle).max() * np.array([-1, 1]))
