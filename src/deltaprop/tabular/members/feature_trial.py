"""Lets small networks try features that come from the target, and keeps those that help."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.features.folds import Splits
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.plans import FAST
from deltaprop.tabular.members.runner import Entry, Runner, Stage
from deltaprop.tabular.settings import Settings

TRIAL_HELD_OUT_ROWS, MAX_TRIAL_TRAINING_ROWS = 6000, 40_000
"""So many rows show a gain that matters, and keep the trial a small part of the fit."""
TRIAL_TIME_SHARE = 0.1
"""Under a time limit, each candidate gets this share, so that the ensemble keeps most of it."""
TRIAL_PAST_SHARE = 0.8
"""With a time column, one fold is the latest fifth of the rows, as for the forward score."""


def best_features(
    candidates: list[EncodedTable],
    splits: Splits,
    times: Array | None,
    settings: Settings,
    seed: int,
) -> EncodedTable:
    """A richer candidate must beat a plainer one by more than chance would give.

    If the time runs out, the candidates that have not been tried are not used.
    """
    if len(candidates) == 1:
        return candidates[0]
    needed = np.searchsorted(np.cumsum([len(held) for _, held in splits]), TRIAL_HELD_OUT_ROWS)
    trials, counted = splits[: needed + 1], candidates[0].counted
    if times is not None:  # Encodings that hold within a period can mislead after it.
        later = times[counted] > np.nanquantile(times[counted], TRIAL_PAST_SHARE)
        trials = [*trials[:-1], (counted[~later], counted[later])] if later.any() else trials
    trials = [(train[:: -(-len(train) // MAX_TRIAL_TRAINING_ROWS)], held) for train, held in trials]
    best, best_losses = candidates[0], None
    for table in candidates:
        folds = [*map(table.with_encodings, table.folds(trials, np.random.RandomState(seed)))]
        entries = [Entry(FAST, fold, (Stage.FEATURE_TRIAL, i)) for i, fold in enumerate(folds)]
        deadline = settings.deadline_after(TRIAL_TIME_SHARE)
        if not all(trained := Runner(table, settings, seed).train(entries, deadline)):
            break
        held = table.samples.take(np.concatenate([fold.held for fold in folds]))
        outputs = np.concatenate([each.outputs for each in trained if each])
        losses = table.objective.row_losses(held.targets, outputs) * held.row_weights
        gains = None if best_losses is None else best_losses - losses
        if gains is None or gains.mean() > gains.std() / np.sqrt(len(gains)):
            best, best_losses = table, losses
    return best
