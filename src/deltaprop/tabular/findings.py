"""What a careful colleague would say about a fit."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.engines.interface import Samples
from deltaprop.tabular.blending import Ensemble
from deltaprop.tabular.objective import HeldOut, Objective
from deltaprop.text import quoted

LEAST_ROWS = 50


def divergence(ensemble: Ensemble) -> list[str]:
    candidates = [each for fold in ensemble.folds for each in fold.candidates.values()]
    if not (count := sum(candidate.diverged for candidate in candidates)):
        return []
    return [
        f"Training diverged in {count} of {len(candidates)} networks, which keep their best moment "
        "before that. Try another activation, or fewer layers."
    ]


def no_skill(objective: Objective, held_out: HeldOut, target: str) -> list[str]:
    """Unless the gain over the baseline is more than chance would give."""
    ours, trivial = objective.errors(held_out)
    shares = held_out.weights / held_out.weights.sum()
    gain = float((shares * (trivial - ours)).sum())
    error = float(np.sqrt(np.square(shares * (trivial - ours - gain)).sum()))
    if gain > 1.5 * error or gain > (shares * trivial).sum() / 10:
        return []
    return [
        f"The model predicts {quoted(target)} no better than the baseline, "
        f"{objective.measures[1].baseline}, on held-out rows. The columns may say nothing about "
        "it, or there may be too few rows."
    ]


def leaks(
    encoder: Encoder,
    objective: Objective,
    importance: Array,
    samples: Samples,
    expected: set[str | None],
) -> list[str]:
    """Of the main columns, one whose neighbouring values have nearly the same target.

    `samples` have no copies. The `expected` columns have scores of their own.
    """
    if len(encoder.used) < 2 or len(samples.targets) < LEAST_ROWS:
        return []
    samples = samples.take(np.random.default_rng(0).permutation(len(samples.targets)))
    for column in (encoder.columns[i] for i in np.argsort(-importance)[:3]):
        if column.used and column.name not in expected:
            values = samples.inputs[:, encoder.feature_indices[column.name]]
            if _determines(objective, values, samples.targets):
                return [
                    f"Column {quoted(column.name)} alone predicts the target almost perfectly. If "
                    "it is not known when a prediction is needed, leave it out."
                ]
    return []


def _determines(objective: Objective, values: Array, targets: Array) -> bool:
    """Whether neighbours differ a hundredth as much in their target as any two rows do."""
    order = np.lexsort(values.T[::-1])
    one, other = order[1:], order[:-1]
    most = objective.mismatch(targets[1:], targets[:-1]) / 100
    if (equal := (values[one] == values[other]).all(axis=1)).mean() > 0.5:
        one, other = one[equal], other[equal]
    elif objective.labels is not None:  # Each step from one class to the next is a mismatch.
        most += min((objective.outputs - 1) / len(one), 5 * most)
    return objective.mismatch(targets[one], targets[other]) < most
