"""Warnings about a finished fit: divergence, no skill, and leakage of the target."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular.members.ensemble import Ensemble
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Objective, Outcomes
from deltaprop.text import quoted

MIN_SKILL_EVIDENCE, CLEAR_SKILL = 1.5, 0.1
"""A model has skill if it gains so many standard errors, or this share of the baseline's loss."""
MIN_LEAKAGE_ROWS, MAX_LEAKAGE_ROWS = 50, 20_000
"""Fewer rows may line up by chance, and more would only slow the check."""
LEAKAGE_COLUMNS, LEAKAGE_RATIO = 3, 100
"""A leaking column is among the main ones, and rows alike in it have all but the same target."""


def diagnose(model: TableModel, ensemble: Ensemble, held_out: HeldOut, target: str) -> list[str]:
    objective = model.objective
    no_skill = _no_skill(held_out.baseline(objective), held_out.outcomes(objective), target)
    distinct = held_out.samples.take(held_out.distinct[:MAX_LEAKAGE_ROWS])
    return _divergence(ensemble) + no_skill + _leakage(model, distinct)


def _divergence(ensemble: Ensemble) -> list[str]:
    # The linear member is solved and not trained, so it has no curve, and cannot diverge.
    every = (each for fold in ensemble.folds for each in fold.candidates.values())
    candidates = [each for each in every if each.curve.done or each.diverged]
    if not (count := sum(candidate.diverged for candidate in candidates)):
        return []
    return [
        f"Training diverged in {count} of {len(candidates)} networks, which keep their best "
        "checkpoint from before that. Try another activation, or fewer layers."
    ]


def _no_skill(objective: Objective, held_out: Outcomes, target: str) -> list[str]:
    ours, trivial = objective.errors(held_out)
    shares = held_out.weights / held_out.weights.sum()
    gain = float((shares * (trivial - ours)).sum())
    error = float(np.sqrt(np.square(shares * (trivial - ours - gain)).sum()))
    if gain > MIN_SKILL_EVIDENCE * error or gain > CLEAR_SKILL * (shares * trivial).sum():
        return []
    return [
        f"The model predicts {quoted(target)} no better than the baseline, "
        f"{objective.metrics[1].baseline}, on held-out rows. The columns may say nothing about "
        "it, or there may be too few rows."
    ]


def _leakage(model: TableModel, samples: Samples) -> list[str]:
    """Look for a main column whose neighbouring values have nearly the same target."""
    encoder, objective, importance = model.encoder, model.objective, model.importance
    if len(encoder.used) < 2 or len(samples.targets) < MIN_LEAKAGE_ROWS:
        return []
    # The time and the customers have scores of their own, and an exposure is meant to tell.
    expected = {each.column for each in (model.forecast, model.unseen_levels) if each}
    expected |= {objective.exposure.column or ""}
    samples = samples.take(np.random.default_rng(0).permutation(len(samples.targets)))
    for column in (encoder.columns[i] for i in np.argsort(-importance)[:LEAKAGE_COLUMNS]):
        if column.used and column.name not in expected:
            values = samples.inputs[:, encoder.feature_indices[column.name]]
            if _determines(objective, values, samples.targets):
                return [
                    f"Column {quoted(column.name)} alone predicts the target almost perfectly. If "
                    "it is not known when a prediction is needed, leave it out."
                ]
    return []


def _determines(objective: Objective, values: Array, targets: Array) -> bool:
    """Return whether neighbours differ far less in their target than any two rows do."""
    order = np.lexsort(values.T[::-1])
    one, other = order[1:], order[:-1]
    most = objective.mismatch(targets[1:], targets[:-1]) / LEAKAGE_RATIO
    if (equal := (values[one] == values[other]).all(axis=1)).mean() > 0.5:
        one, other = one[equal], other[equal]
    elif objective.labels is not None:  # Each step from one class to the next is a mismatch.
        most += min((objective.outputs - 1) / len(one), 5 * most)
    return objective.mismatch(targets[one], targets[other]) < most
