"""How well the probabilities of two classes rank the rows, and where to draw the line."""

from typing import final

import numpy as np
from scipy import special

from deltaprop.arrays import Array

RANKING_BINS, MAX_LOG_ODDS = 1 << 15, 16.0
"""Each bin is a thousandth of a log-odds wide, and they reach as far as float32 can tell."""


@final
class Ranking:
    """The weight of each class at each probability of the second, in bounded memory."""

    def __init__(self) -> None:
        self._weights = np.zeros((2, RANKING_BINS))

    def add(self, actual: Array, probabilities: Array, weights: Array) -> None:
        log_odds = special.logit(probabilities[:, 1]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        bins = ((log_odds / MAX_LOG_ODDS + 1) / 2 * (RANKING_BINS - 1)).round().astype(int)
        known = actual >= 0
        np.add.at(self._weights, (actual[known], bins[known]), weights[known])

    def scores(self, positive: int) -> tuple[float, float, float] | None:
        """Return ROC AUC, average precision and the positive share, if both classes occur."""
        if not (totals := self._weights.sum(axis=1)).all():
            return None
        from sklearn import metrics  # It is slow to import, and `predict` does not need it.

        classes, bins = self._weights.nonzero()
        arguments = classes == positive, bins if positive else -bins
        auc, precision = (
            float(score(*arguments, sample_weight=self._weights[classes, bins]))
            for score in (metrics.roc_auc_score, metrics.average_precision_score)
        )
        return auc, precision, float(totals[positive] / totals.sum())

    def best_threshold(self, metric: str, positive: int) -> float:
        """Return the positive class's threshold that gives the best F1 or balanced accuracy."""
        filled = np.flatnonzero(self._weights.any(axis=0))
        if len(filled) < 2 or not (totals := self._weights.sum(axis=1)).all():
            return 0.5
        below = self._weights[:, filled].cumsum(axis=1)[:, :-1]
        right = np.array([below[0], totals[1] - below[1]])
        if metric == "f1":
            wrong = totals.sum() - right.sum(axis=0)
            values = 2 * right[positive] / (2 * right[positive] + wrong)
        else:
            values = (right / totals[:, None]).mean(axis=0)
        middle = filled[values.argmax() :][:2].mean()
        log_odds = (2 * middle / (RANKING_BINS - 1) - 1) * MAX_LOG_ODDS
        return float(special.expit(log_odds if positive else -log_odds))
