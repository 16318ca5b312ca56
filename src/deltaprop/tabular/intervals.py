"""Prediction intervals from held-out residuals. They are wider where the errors were larger."""

from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arrays import Array

SHARES = np.linspace(0, 1, 401)
MOST_BANDS = 8
LEAST_ROWS_A_BAND = 400


@final
@dataclass(frozen=True, eq=False)
class Residuals:
    """Of one output. The rows are cut into bands by their prediction."""

    centres: Array
    """Each band's median prediction."""
    quantiles: Array
    """Each band's residuals at `SHARES`."""

    @classmethod
    def of(cls, predicted: Array, actual: Array, weights: Array) -> "Residuals":
        count = int(np.clip(len(actual) // LEAST_ROWS_A_BAND, 1, MOST_BANDS))
        # Cut by value, so that equal predictions share a band.
        band = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
        bands = [band == each for each in np.unique(band)]
        return cls(
            np.array([np.median(predicted[rows]) for rows in bands]),
            np.array([_quantiles(actual[rows] - predicted[rows], weights[rows]) for rows in bands]),
        )

    def times(self, factor: float) -> "Residuals":
        return Residuals(self.centres, self.quantiles * factor)

    def interval(self, predicted: Array, coverage: float) -> Array:
        """(rows, 2). It always holds the prediction."""
        low, high = (
            np.interp(
                predicted, self.centres, [np.interp(share, SHARES, band) for band in self.quantiles]
            )
            for share in ((1 - coverage) / 2, (1 + coverage) / 2)
        )
        return np.column_stack([predicted + low.clip(max=0), predicted + high.clip(min=0)])


def _quantiles(residuals: Array, weights: Array) -> Array:
    """The k-th of n stands at k / (n + 1), the chance that a new one falls below it."""
    order, one = np.argsort(residuals), weights.mean()
    places = (weights[order].cumsum() - weights[order] / 2 + one / 2) / (weights.sum() + one)
    return np.asarray(np.interp(SHARES, places, residuals[order]))
