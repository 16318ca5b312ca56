"""Scores a model on new customers, where a column names customers that have several rows each.

Held-out rows are of customers that the model knows, so their score says little about new ones.
"""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.text import Text
from deltaprop.engines.interface import Samples
from deltaprop.tabular.averaging import Networks, mean_output
from deltaprop.tabular.blending import Ensemble
from deltaprop.tabular.folds import stratified
from deltaprop.tabular.objective import HeldOut, Objective
from deltaprop.tabular.runner import Entry, Runner
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.settings import Fit

LEAST_LEVELS = 30
LEAST_IMPORTANCE = 0.05


def customer_column(encoder: Encoder, importance: Array, inputs: Array) -> str | None:
    """The most important wide category, if it matters and no level has many of the rows."""
    wide = [
        (share, column.name)
        for column, share in zip(encoder.columns, importance, strict=True)
        if encoder.levels(column.name) >= LEAST_LEVELS and not isinstance(column, Text)
    ]
    share, name = max(wide, default=(0, ""))
    if share < LEAST_IMPORTANCE:
        return None
    counts = np.bincount(inputs[:, encoder.code_indices[name]].astype(int), minlength=2)
    return name if counts[1:].max() <= len(inputs) / 10 and counts[0] <= len(inputs) / 2 else None


def on_newcomers(
    fit: Fit, runner: Runner | None, objective: Objective, ensemble: Ensemble, name: str
) -> HeldOut:
    """The worse of two measures, each of which can flatter.

    With the name hidden, other columns may still tell who it is. And networks that have never seen
    these customers stop training when it suits new ones, which the model's own did not.
    """
    encoder = fit.schema.encoder

    def as_unseen(networks: Networks, held: Samples) -> HeldOut:
        inputs = held.inputs.copy()
        inputs[:, encoder.level_indices(name)] = 0
        outputs = mean_output(networks, inputs, fit.settings.engine, 1)
        return objective.held_out(held, objective.predictions(outputs))

    measures = [[as_unseen(fold.networks(ensemble.votes), fold.held) for fold in ensemble.folds]]
    if runner:
        samples, random = runner.samples, np.random.RandomState(runner.seed)
        codes = samples.inputs[: runner.table.training, encoder.code_indices[name]].astype(int)
        groups = np.where(codes > 0, codes, -1 - runner.table.copies[: len(codes)])
        splits = stratified(samples.take(slice(len(codes))), groups, 2, random)
        folds = runner.table.folds(splits, random)
        entries = [Entry(ensemble.recipes[0], fold, (10**7, i)) for i, fold in enumerate(folds)]
        trained = zip(runner.run(entries, fit.settings.deadline), folds, strict=True)
        measures.append(
            [as_unseen([(1.0, c.network)], f.take(samples, f.held)) for c, f in trained if c]
        )
    joined = [HeldOut.joined(parts) for parts in measures if parts]
    return max(joined, key=lambda held_out: Scores.of(objective, held_out).loss)
