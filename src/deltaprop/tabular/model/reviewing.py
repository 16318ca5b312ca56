"""Gathers a model's `Review` at the end of its fit, from rows that the model will not keep."""

from collections.abc import Callable
from typing import final

import msgspec
import numpy as np

import deltaprop
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.text import Text
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.model.drift import MIN_DRIFT_IMPORTANCE
from deltaprop.tabular.model.evaluation import (
    REPORTED_COVERAGES,
    Bins,
    Evaluation,
    ScoredRows,
    reported_outputs,
)
from deltaprop.tabular.model.profiles import Expected, Profile, level_codes, measured
from deltaprop.tabular.model.review import Review, effect_of
from deltaprop.tabular.model.table_model import TableModel

MAX_PROFILED_ROWS = 4000
"""So many rows give each share to within 1%, which is far less than drift."""
MAX_EFFECT_COLUMNS = 5
"""A page has room for the effects of so many columns."""


@final
class Reviewer:
    """`time` names the column that orders the rows, even if it is only a counter."""

    def __init__(
        self, model: TableModel, timeline: Timeline, time: str | None, engine: str
    ) -> None:
        self._model, self._engine, self._table = model, engine, timeline.table
        self._times, counted = {time, *timeline.names}, timeline.table.counted
        self._counter = None if time in timeline.names else time
        rows = np.random.default_rng(0).permutation(counted)[:MAX_PROFILED_ROWS]
        self._rows = np.sort(rows)
        # This puts the sample in order of time. Rows that share a time stay shuffled.
        self._order = self._rows.searchsorted(rows[timeline.times[rows].argsort(kind="stable")])
        self._is_timed = bool(len(timeline.rows))
        chosen, sources = np.isin(np.arange(len(timeline.times)), rows), self._table.sources
        ends = np.cumsum([len(piece.lines) for _, piece in sources])[:-1]
        self._sources = [
            (encoder, piece.filter(kept))
            for (encoder, piece), kept in zip(sources, np.split(chosen, ends), strict=True)
            if kept.any()
        ]

    def scored(self, held_out: HeldOut, as_rates: bool) -> ScoredRows:
        model, inputs = self._model, held_out.samples.inputs
        outcomes, limits = held_out.outcomes(model.objective), []
        if model.intervals and (units := model.objective.units):
            exposure = outcomes.exposure if as_rates else 1.0
            for coverage in REPORTED_COVERAGES:
                predicted = outcomes.predicted / exposure
                around = model.intervals.offsets(predicted, inputs, None, coverage, self._engine, 1)
                units = units._replace(is_count=units.is_count and not as_rates)
                limits.append(units.limits(*around) * np.asarray(exposure)[..., None])
        return ScoredRows.of(outcomes, limits)

    def reviewed(self, held_out: ScoredRows, warnings: list[str]) -> TableModel:
        """Return the model with its review."""
        model, profiles, effects = self._model, {}, dict[str, Bins]()
        expected: dict[str | None, Expected] = dict.fromkeys(self._times, "later times")
        expected |= dict.fromkeys(
            model.forecast.keys.columns if model.forecast else (), "any series"
        )
        if model.unseen_levels:
            expected[model.unseen_levels.column] = "new levels"
        for index in np.argsort(-model.importance, kind="stable"):
            if not (column := model.encoder.columns[index]).used:
                continue
            name, measures = column.name, self._measures(column, measured)
            profiles[name] = Profile.of(
                column, measures[self._order], expected.get(name), self._is_timed
            )
            matters = model.importance[index] >= MIN_DRIFT_IMPORTANCE
            if matters and name == self._counter and isinstance(column, Numeric):
                # The model does not extrapolate a row counter, which may even be a measurement.
                profiles[name] = Profile.of_range(column, model.rows)
            if matters and len(effects) < MAX_EFFECT_COLUMNS:
                if isinstance(column, Text):
                    measures = self._measures(column, level_codes)
                inputs = self._table.samples.inputs[self._rows]
                indices = model.encoder.dependent_indices[name]
                effect = effect_of(column, measures, inputs, indices, self._explained)
                effects |= {name: effect} if effect else {}
        evaluation = Evaluation.of(model.objective, held_out)
        review = Review(deltaprop.__version__, (*warnings,), evaluation, effects, profiles)
        return msgspec.structs.replace(model, review=review)

    def _measures(self, column: Column, measure: Callable[[Column, Cells], Array]) -> Array:
        cells = (Cells(piece, column.name, encoder.missing) for encoder, piece in self._sources)
        return np.concatenate([measure(column, each) for each in cells])

    def _explained(self, rows: Array) -> Array:
        objective = self._model.objective
        outputs = mean_output(self._model.networks, rows, self._engine, 1)
        return objective.explained(objective.predictions(outputs))[:, reported_outputs(objective)]
