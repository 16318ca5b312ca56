"""Cross-validation on rows that are all in memory."""

import time
from dataclasses import replace
from typing import final

import numpy as np
from sklearn.utils import check_random_state

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.source import TrainingData, TrainingPiece
from deltaprop.tabular.data.validation import Validation
from deltaprop.tabular.features.duplicates import MIN_NOTED_DUPLICATES, find_duplicates
from deltaprop.tabular.features.folds import DEFAULT_FOLDS, by_splitter
from deltaprop.tabular.features.frequencies import repeated, repeats_of
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.averaging import Networks, mean_output
from deltaprop.tabular.members.ensemble import Trained
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.members.plans import plan_for, usual_folds
from deltaprop.tabular.members.runner import Runner, Stage
from deltaprop.tabular.members.search import train_ensemble
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.settings import Settings
from deltaprop.tabular.training import Training

MIN_TRAINED_SHARE = 0.99
"""If a splitter trains on fewer of the rows, as TimeSeriesSplit does, it only gives the score."""
SCORING_TIME_SHARE = 0.4
"""Under a time limit, networks that only give the score get less than those that are shipped."""
MIN_DISTINCT_SHARE = 0.9
"""With fewer distinct rows, a level or a word that only duplicates have would seem to recur."""


@final
class InMemoryTraining(Training):
    def __init__(
        self,
        data: TrainingData,
        schema: Schema,
        objective: Objective,
        settings: Settings,
        validation: Validation | None,
    ) -> None:
        random, cv = check_random_state(settings.random_state), settings.cv
        has_splitter = not isinstance(cv, int | np.integer | None)
        table = EncodedTable.of(schema, objective, data.loaded, validation)
        self.has_own_folds = bool(table.groups is not None or has_splitter or validation)
        self.notes, self._first_repeats = [], np.arange(len(table.duplicates))
        if not self.has_own_folds:
            table = self._without_leakage(table, schema, data)
        self.table = table
        repeats = np.count_nonzero(np.bincount(table.duplicates)[table.duplicates] > 1)
        if repeats >= MIN_NOTED_DUPLICATES * len(table.duplicates):
            self.notes.append(
                f"{repeats:,} rows are duplicates or near duplicates of others. Duplicates share "
                "a fold, so the score is for rows that have no duplicate in the training data."
            )

        usual = usual_folds(settings)
        count = usual if cv is None or has_splitter else checks.integer("cv", cv, 2, 100)
        splits = table.splits(count, random)
        self.seed = int(random.randint(2**32, dtype=np.uint32))
        self.splits = splits if count == DEFAULT_FOLDS else table.splits(DEFAULT_FOLDS, random)
        given = (
            by_splitter(cv, data.original, table.samples, table.groups) if has_splitter else splits
        )
        if validation:
            training, held = np.split(table.duplicates, [table.training_rows])
            given = [(training, held)] * DEFAULT_FOLDS
        self._scored = self._shipped = table.folds(given, random)
        trained = np.unique(np.concatenate([fold.train for fold in self._scored]))
        if has_splitter and len(trained) < MIN_TRAINED_SHARE * len(table.counted):
            self._shipped = table.folds(splits, random)

        plan = plan_for(settings, table, len(self._shipped))
        self.hyperparameters = plan.hyperparameters[0]
        self.networks = plan.networks(len(self._shipped))
        if self._scored is not self._shipped:
            self.networks += plan_for(settings, table, len(self._scored)).networks(
                len(self._scored)
            )

    def train(self, runner: Runner) -> Trained:
        scored = None
        if self._scored is not self._shipped:
            deadline = runner.settings.deadline_after(SCORING_TIME_SHARE)
            scored = train_ensemble(runner, self._scored, deadline, Stage.SCORING)
        # Blending and calibrating take a while too, by an estimate in seconds for each row.
        deadline, rows = runner.settings.deadline, sum(len(fold.held) for fold in self._shipped)
        afterwards = 0.05 + rows * (4e-7 * runner.table.objective.outputs + 1e-5)
        deadline -= min(afterwards, (deadline - time.time()) / 4)
        shipped = train_ensemble(runner, self._shipped, deadline)
        return Trained(shipped, scored or shipped, runner.table.duplicates, in_memory=True)

    def places(self, held_out: HeldOut) -> Array:
        if self.table.has_validation_set:
            return held_out.rows - self.table.training_rows
        return self._first_repeats.searchsorted(held_out.rows, "right") - 1

    def out_of_fold(
        self, runner: Runner, trained: Trained, held_out: HeldOut, model: TableModel
    ) -> Array:
        """A row that no fold held out has NaN. With a validation set, the rows are its own."""
        table, scored = runner.table, trained.scored
        result = np.full((len(table.duplicates), model.objective.outputs), np.nan)
        result[held_out.rows] = held_out.predictions
        # Some rows were held out with no room to score them, and those of weight 0 took no part.
        others: list[tuple[Array, Networks]] = [
            (f.rest, f.networks(scored.votes)) for f in scored.folds
        ]
        others.append((np.flatnonzero(table.samples.row_weights == 0), model.networks))
        for rows, networks in others:
            if len(rows):
                inputs, engine = table.samples.inputs[rows], runner.settings.engine
                result[rows] = model.objective.predictions(
                    mean_output(networks, inputs, engine, None)
                )
        result *= model.objective.exposure.of_rows(table.samples.inputs)
        return (
            result[table.training_rows :]
            if table.has_validation_set
            else result[self._first_repeats]
        )

    def _without_leakage(
        self, table: EncodedTable, schema: Schema, data: TrainingData
    ) -> EncodedTable:
        """Expand a table of counts, or else find the duplicates, so that folds can be fair."""
        pieces = [schema.labelled(piece)[0] for piece in data.loaded]
        ends = np.cumsum([len(piece.features.lines) for piece in pieces])[:-1]
        weights = [piece.weights for piece in pieces if piece.weights is not None]
        if weights and data.times is None and (repeats := repeats_of(table, weights)) is not None:
            self._first_repeats = repeats.cumsum() - repeats
            self.notes.append(
                "The weights seem to count cases, so each row was repeated by its weight before "
                "the folds were chosen. To keep each row within one fold, give "
                f"{argument('groups')}."
            )
            pieces = [*map(repeated, pieces, np.split(repeats, ends))]
            return _relearned(table, schema, pieces, pieces)
        if (duplicates := find_duplicates(table.encoder, table.samples)) is None:
            return table
        distinct = replace(table, duplicates=duplicates).distinct
        if len(distinct) < MIN_DISTINCT_SHARE * len(table.counted):
            kept = np.split(np.isin(np.arange(len(duplicates)), distinct), ends)
            table = _relearned(table, schema, pieces, [*map(TrainingPiece.filter, pieces, kept)])
        return replace(table, duplicates=duplicates)


def _relearned(
    table: EncodedTable,
    schema: Schema,
    pieces: list[TrainingPiece],
    learned_from: list[TrainingPiece],
) -> EncodedTable:
    """Encode the pieces with columns that have learned their scales and levels from other rows."""
    encoder = table.encoder.relearned([piece.features for piece in learned_from])
    encoder = encoder.without_common_values(schema.roles.declared)
    usable = encoder.used and (schema.time is None or encoder[schema.time].used)
    return EncodedTable.of(
        replace(schema, encoder=encoder) if usable else schema, table.objective, pieces
    )
