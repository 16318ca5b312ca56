"""Training on data that is not in memory: one held-out sample, and rounds over buckets of rows."""

import math
from dataclasses import replace
from typing import final

import numpy as np
from sklearn.utils import check_random_state

from deltaprop.columns.column import FeatureType
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.text import Text
from deltaprop.errors import InputError
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.features.duplicates import MIN_NOTED_DUPLICATES, exact_duplicates
from deltaprop.tabular.features.folds import DEFAULT_FOLDS
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.ensemble import Ensemble, FoldResult, Trained
from deltaprop.tabular.members.plans import plan_out_of_core
from deltaprop.tabular.members.runner import Runner
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.outofcore.buckets import BucketLayout, HoldOut, Scatterer
from deltaprop.tabular.outofcore.checkpoint import Checkpoint
from deltaprop.tabular.outofcore.cluster import train_on_cluster, worker_threads
from deltaprop.tabular.outofcore.stream import train_streamed
from deltaprop.tabular.settings import Reporter, Settings
from deltaprop.tabular.training import Training

MIN_POSSIBLE_ROWS_RATIO, MIN_ROWS_FOR_HASHING = 10, 100
"""Rows are held out by their contents only if chance repeats are rare, and the shares are even."""
MIN_ROWS_PER_LANE = 4
"""Each lane needs a row to train on after one in five is held out. Hashes need far more."""


@final
class OutOfCoreTraining(Training):
    def __init__(
        self,
        data: TrainingData,
        schema: Schema,
        objective: Objective,
        settings: Settings,
        reporter: Reporter,
    ) -> None:
        if settings.cv is not None:
            raise InputError(
                "Data that is not in memory is scored on a held-out sample, so cv must be None."
            )
        self._data, self._schema, self._progress, self.notes = data, schema, reporter.progress, []
        self._checkpoint = Checkpoint(data, objective, settings) if settings.checkpoint else None
        if self._checkpoint and self._checkpoint.seed is not None:
            reporter.note(f"Resuming from the checkpoint in {settings.checkpoint}.")
            self.seed = self._checkpoint.seed
        else:
            random = check_random_state(settings.random_state)
            self.seed = int(random.randint(2**32, dtype=np.uint32))
        self.hyperparameters = plan_out_of_core(settings)[0]

        # Where few rows are possible they repeat by chance, and new rows will repeat them too.
        encoder, rows = schema.encoder, schema.target.rows
        possible = sum(math.log(max(2, *(f.size for f in c.features))) for c in encoder.used)
        varied = (
            possible > math.log(MIN_POSSIBLE_ROWS_RATIO * rows) and rows >= MIN_ROWS_FOR_HASHING
        )
        # Only a hash can keep the held-out rows out of the target encodings, which text needs.
        self.allows_means = varied or any(isinstance(column, Text) for column in encoder.used)
        hashed = _hashed_features(encoder, encoder)
        width = max(encoder.width, objective.outputs)
        self._hold_out = HoldOut.of(rows, width, hashed * self.allows_means, self.seed)

        table = EncodedTable.of(schema, objective, schema.sample)
        self._hashes = self._hold_out.hashes(table.samples.inputs)
        if self._hold_out.hashed:
            weights = table.samples.row_weights * ~self._hold_out.takes(self._hashes)
            samples = table.samples._replace(weights=weights)
            table = replace(table, samples=samples, duplicates=exact_duplicates(self._hashes))
        self.table, self.splits = table, []
        if len(table.distinct) >= 2 * DEFAULT_FOLDS:
            self.splits = table.splits(DEFAULT_FOLDS, np.random.RandomState(self.seed))

    def train(self, runner: Runner) -> Trained:
        data, settings, objective = self._data, runner.settings, runner.table.objective
        if data.client:
            threads = worker_threads(data.client)
            scatterer = self._scatterer(runner.table, max(settings.n_jobs or 0, 0) or len(threads))
            learners = train_on_cluster(data, threads, scatterer, settings, self._progress)
        else:
            scatterer = self._scatterer(runner.table, lanes=1)
            learners = train_streamed(data, self._checkpoint, scatterer, settings, self._progress)
        held, layout = learners.held, learners.rounds.layout
        candidates = [learner.monitor.candidate(learners.engine) for learner in learners.each]
        fold = FoldResult(rows := np.arange(len(held.targets)), held, dict(enumerate(candidates)))
        choices = plan_out_of_core(settings)
        ensemble = Ensemble(objective, choices, [fold], layout.training_rows, equal=True)
        hashes = layout.hold_out.hashes(held.inputs)
        duplicates = exact_duplicates(hashes) if layout.hold_out.hashed else rows
        if np.mean(np.bincount(duplicates)[duplicates] > 1) >= MIN_NOTED_DUPLICATES:
            self.notes.append(
                "Some rows are duplicates of others. Duplicates are held out together, so the "
                "score is for rows that have no duplicate in the training data."
            )
        return Trained(ensemble, ensemble, duplicates, in_memory=False)

    def _scatterer(self, table: EncodedTable, lanes: int) -> Scatterer:
        encoder, objective, schema = table.encoder, table.objective, self._schema
        by_hash, rows = bool(self._hold_out.hashed), schema.target.rows
        hashed = _hashed_features(schema.encoder, encoder)
        most_lanes = rows // (MIN_ROWS_FOR_HASHING if by_hash else MIN_ROWS_PER_LANE)
        layout = BucketLayout(
            rows=rows,
            cells=encoder.width,
            outputs=objective.outputs,
            labelled=objective.labels is not None,
            weighted=objective.weighs_rows or schema.limits is not None,
            hold_out=replace(self._hold_out, hashed=hashed * by_hash),
            lanes=max(1, min(lanes, most_lanes)),
        )
        sampled = table.counted if by_hash and table.fitters else np.arange(0)
        sampled = sampled[np.argsort(self._hashes[sampled], kind="stable")]
        indices = [index for each in encoder.target_encoding_indices for index in each]
        schema, values = replace(schema, encoder=encoder, sample=()), table.samples.inputs[sampled]
        return Scatterer(schema, objective, layout, self._hashes[sampled], values[:, indices])


def _hashed_features(first: Encoder, now: Encoder) -> list[int]:
    """Return where the `first` encoder's features are `now`, but for codes that may be dropped."""
    return [
        index
        for column in first.used
        for feature, index in zip(column.features, now.feature_indices[column.name], strict=False)
        if feature.type != FeatureType.COMMON_CODE
    ]
