"""Predicts for unseen levels, where a column names customers that have several rows each.

Held-out rows are of customers that the model knows, so their score says little about new ones.
"""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.category import MAX_CUSTOMER_SHARE, MIN_CUSTOMERS
from deltaprop.columns.text import Text
from deltaprop.engines.interface import Samples
from deltaprop.tabular.features.folds import stratified
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.averaging import Networks, mean_output
from deltaprop.tabular.members.ensemble import Trained
from deltaprop.tabular.members.held_out import FoldPredictions, HeldOut
from deltaprop.tabular.members.runner import Entry, Runner, Stage
from deltaprop.tabular.objectives.objective import Objective

MIN_CUSTOMER_IMPORTANCE = 0.05
"""If the column matters less than this, an unseen level hardly changes the score."""


def customer_column(table: EncodedTable, importance: Array, held_out: HeldOut) -> str | None:
    """Return the most important wide category, if it matters and most rows have a known level."""
    encoder, inputs = table.encoder, held_out.samples.inputs
    wide = [
        (share, column.name)
        for column, share in zip(encoder.columns, importance, strict=True)
        if encoder.levels(column.name) >= MIN_CUSTOMERS and not isinstance(column, Text)
    ]
    share, name = max(wide, default=(0, ""))
    if share < MIN_CUSTOMER_IMPORTANCE:
        return None
    unknown, *known = np.bincount(inputs[:, encoder.code_indices[name]].astype(int), minlength=2)
    spread_out = max(known) <= len(inputs) * MAX_CUSTOMER_SHARE
    return name if spread_out and unknown <= len(inputs) / 2 else None


def predict_unseen_levels(
    runner: Runner, trained: Trained, objective: Objective, name: str
) -> HeldOut:
    """Return the worse of two estimates, each of which can flatter.

    The first hides the level from the ensemble, but other columns may still tell who it is. The
    second, for rows in memory, trains networks that have never seen these customers. Those stop
    training when it suits new customers, which the model's own networks did not.
    """
    table, settings, (ensemble, _, duplicates, in_memory) = runner.table, runner.settings, trained

    def as_unseen(networks: Networks, rows: Array, held: Samples) -> FoldPredictions:
        inputs = held.inputs.copy()
        inputs[:, table.encoder.level_indices(name)] = 0
        outputs = mean_output(networks, inputs, settings.engine, 1)
        return FoldPredictions(rows, held, objective.predictions(outputs))

    estimates = [[as_unseen(f.networks(ensemble.votes), f.rows, f.held) for f in ensemble.folds]]
    if in_memory:
        samples, random = table.samples, np.random.RandomState(runner.seed)
        codes = samples.inputs[: table.training_rows, table.encoder.code_indices[name]].astype(int)
        groups = np.where(codes > 0, codes, -1 - duplicates[: len(codes)])
        splits = stratified(samples.take(slice(len(codes))), groups, 2, random)
        folds = [*map(table.with_encodings, table.folds(splits, random))]
        first = ensemble.hyperparameters[0]
        entries = [Entry(first, fold, (Stage.UNSEEN_LEVELS, i)) for i, fold in enumerate(folds)]
        extra = zip(runner.train(entries, settings.deadline), folds, strict=True)
        estimates.append(
            [as_unseen([(1, c.network)], f.held, f.take(samples, f.held)) for c, f in extra if c]
        )
    held_outs = [HeldOut.of(folds, duplicates) for folds in estimates if folds]
    return max(held_outs, key=lambda held_out: held_out.scores(objective).loss)
