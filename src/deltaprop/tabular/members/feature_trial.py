"""Lets small networks try features that come from the target, and keeps those that help."""

from collections.abc import Callable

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
    candidates: list[Callable[[], EncodedTable]],
    splits: Splits,
    times: Array | None,
    settings: Settings,
    seed: int,
) -> EncodedTable:
    """A richer candidate must beat a plainer one by more than chance would give.

    If the time runs out, the candidates that have not been tried are not used. Each is as large as
    the table, so it is made only when it is needed, and the list is emptied as they are tried.
    """
    best, best_losses = candidates[0], None
    while len(candidates) > (best_losses is None):
        candidate = candidates.pop(0)
        if (losses := _trial_losses(candidate(), splits, times, settings, seed)) is None:
            break
        gains = None if best_losses is None else best_losses - losses
        if gains is None or gains.mean() > gains.std() / np.sqrt(len(gains)):
            best, best_losses = candidate, losses
    return best()


def _trial_losses(
    table: EncodedTable, splits: Splits, times: Array | None, settings: Settings, seed: int
) -> Array | None:
    """Return each held-out row's loss, or None if the time was too short."""
    needed = np.searchsorted(np.cumsum([len(held) for _, held in splits]), TRIAL_HELD_OUT_ROWS)
    trials, counted = splits[: needed + 1], table.counted
    if times is not None:  # Encodings that hold within a period can mislead after it.
        later = times[counted] > np.nanquantile(times[counted], TRIAL_PAST_SHARE)
        trials = [*trials[:-1], (counted[~later], counted[later])] if later.any() else trials
    trials = [(train[:: -(-len(train) // MAX_TRIAL_TRAINING_ROWS)], held) for train, held in trials]
    folds = [*map(table.with_encodings, table.folds(trials, np.random.RandomState(seed)))]
    entries = [Entry(FAST, fold, (Stage.FEATURE_TRIAL, i)) for i, fold in enumerate(folds)]
    deadline = settings.deadline_after(TRIAL_TIME_SHARE)
    if not all(trained := Runner(table, settings, seed).train(entries, deadline)):
        return None
    held = np.concatenate([fold.held for fold in folds])
    outputs = np.concatenate([each.outputs for each in trained if each])
    losses = table.objective.row_losses(table.samples.targets[held], outputs)
    return np.asarray(losses * table.samples.row_weights[held])
