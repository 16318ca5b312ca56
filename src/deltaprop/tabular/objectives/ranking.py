"""How well the probabilities of two classes rank the rows, and where to draw the line."""

from typing import final

import msgspec
import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS

RANKING_BINS, MAX_LOG_ODDS = 1 << 15, 16.0
"""Each bin is a thousandth of a log-odds wide, and they reach as far as float32 can tell."""
_BIN_CENTRES = np.linspace(-MAX_LOG_ODDS, MAX_LOG_ODDS, RANKING_BINS)
_ROUND_ODDS = special.logit(np.outer(10.0 ** np.arange(-7, -1), np.arange(10, 100))).ravel()
_COARSE_EDGES = np.unique(np.round([*_ROUND_ODDS, *-_ROUND_ODDS, -MAX_LOG_ODDS, MAX_LOG_ODDS], 9))
"""Coarse bins end at each probability of two significant digits, as most thresholds are."""


@final
class Histogram(msgspec.Struct, frozen=True, eq=False):
    """The weight of each of two classes, by the probability that the rows were given."""

    log_odds: Array
    """These are the second class's log-odds in each bin, in rising order."""
    weights: Array
    """These have the shape (2, bins)."""

    def __post_init__(self) -> None:
        if self.log_odds.ndim != 1 or self.weights.shape != (2, len(self.log_odds)):
            raise ValueError("the weights do not fit their bins")

    def flagged(self, positive: int) -> tuple[Array, Array, Array]:
        """Return falling thresholds, and the false and the true positives from each one on."""
        sign = 1 if positive else -1
        totals = self.weights[:, ::-sign].cumsum(axis=1)
        return special.expit(sign * self.log_odds[::-sign]), totals[1 - positive], totals[positive]

    def ranking(self, positive: int) -> tuple[float, float, float] | None:
        """Return ROC AUC, average precision and the positive share, if both classes occur."""
        if not self.weights.sum(axis=1).all():
            return None
        _, false, true = self.flagged(positive)
        auc = np.trapezoid(np.append(0, true / true[-1]), np.append(0, false / false[-1]))
        precision = np.diff(true, prepend=0) / true[-1] * true / (true + false).clip(min=1e-300)
        return float(auc), float(precision.sum()), float(true[-1] / (true[-1] + false[-1]))

    def confusion(self, positive: int, threshold: float | None) -> Array:
        """Return the weight of each actual class, in rows, by the predicted one, in columns."""
        given = special.expit(self.log_odds if positive else -self.log_odds)
        predicted = np.where(given >= (threshold or 0.5), positive, 1 - positive)
        return np.column_stack([self.weights[:, predicted == each].sum(axis=1) for each in (0, 1)])

    def best_threshold(self, metric: str, positive: int) -> float:
        """Return the middle of the gap between rows that gives the best F1 or balanced accuracy."""
        if len(self.log_odds) < 2 or not self.weights.sum(axis=1).all():
            return 0.5
        thresholds, false, true = self.flagged(positive)
        if metric == "f1":
            values = true / (true + false + true[-1])
        else:
            values = true / true[-1] - false / false[-1]
        return float(special.expit(special.logit(thresholds[values[:-1].argmax() :][:2]).mean()))


@final
class Ranking:
    """Counts the rows of two classes into fine bins, in bounded memory."""

    def __init__(self) -> None:
        self._weights, self._rows = np.zeros((2, RANKING_BINS)), np.zeros(RANKING_BINS, int)

    def add(self, actual: Array, probabilities: Array, weights: Array) -> None:
        log_odds = special.logit(probabilities[:, 1]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        bins = ((log_odds / MAX_LOG_ODDS + 1) / 2 * (RANKING_BINS - 1)).round().astype(int)
        known = (actual >= 0) & (weights > 0)
        np.add.at(self._weights, (actual[known], bins[known]), weights[known])
        np.add.at(self._rows, bins[known], 1)

    def fine(self) -> Histogram:
        filled = self._rows > 0
        return Histogram(_BIN_CENTRES[filled], self._weights[:, filled])

    def coarse(self, rows_per_weight: float) -> Histogram:
        """Return bins of five rows or more, which a model file may hold.

        A bin with fewer rows joins the next, and they lie where their middle row did.
        """
        fine, totals, starts = self.fine(), self._rows[self._rows > 0].cumsum(), [0]
        if not len(totals):
            return fine
        cells = np.searchsorted(_COARSE_EDGES, fine.log_odds).clip(min=1)
        before = np.append(0, totals)
        for start in (np.flatnonzero(np.diff(cells)) + 1).tolist():
            if (
                MIN_SHARED_ROWS + before[starts[-1]]
                <= before[start]
                <= totals[-1] - MIN_SHARED_ROWS
            ):
                starts.append(start)
        middles = cells[np.searchsorted(totals, (before[starts] + before[[*starts[1:], -1]]) / 2)]
        centres = (_COARSE_EDGES[middles - 1] + _COARSE_EDGES[middles]) / 2
        return Histogram(centres, np.add.reduceat(fine.weights, starts, axis=1) * rows_per_weight)
