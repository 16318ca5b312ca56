"""Predictions for rows that their networks did not train on. Every score of a fit uses these."""

from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular.objectives.objective import Objective, Outcomes
from deltaprop.tabular.objectives.scores import Scores


class FoldPredictions(NamedTuple):
    rows: Array
    samples: Samples
    predictions: Array


@final
class HeldOut(NamedTuple):
    rows: Array
    """These are the rows' indices in the table, in rising order."""
    samples: Samples
    predictions: Array
    """These are probabilities or quantities, before any exposure."""
    duplicates: Array
    """This numbers the rows from 0, with one number for each set of duplicates."""

    @classmethod
    def of(cls, folds: list[FoldPredictions], duplicates: Array) -> "HeldOut":
        """A row that several folds held out gets the mean of their predictions.

        Duplicates share the weight of one row, since new rows will not come in duplicates.
        """
        numbers = np.concatenate([fold.rows for fold in folds])
        predictions = np.concatenate([fold.predictions for fold in folds])
        rows, first, indices, repeats = np.unique(numbers, True, True, True)
        means = np.zeros((len(rows), predictions.shape[1]))
        np.add.at(means, indices, predictions / repeats[indices, None])
        samples = Samples.joined([fold.samples for fold in folds]).take(first)
        _, sets, sizes = np.unique(duplicates[rows], return_inverse=True, return_counts=True)
        return cls(rows, samples._replace(weights=samples.row_weights / sizes[sets]), means, sets)

    @property
    def distinct(self) -> Array:
        """These are the positions of the first row of each set of duplicates."""
        return np.unique(self.duplicates, return_index=True)[1]

    def outcomes(self, objective: Objective) -> Outcomes:
        return objective.outcomes(self.samples, self.predictions)

    def baseline(self, objective: Objective) -> Objective:
        """Return the objective to score by, whose baseline weighs the rows as the scores do."""
        is_weighted = np.ptp(self.samples.row_weights) > 0 or len(self.distinct) < len(self.rows)
        return objective.with_baseline_of(self.samples) if is_weighted else objective

    def scores(self, objective: Objective, baseline: Objective | None = None) -> Scores:
        return Scores.of(baseline or self.baseline(objective), self.outcomes(objective))
