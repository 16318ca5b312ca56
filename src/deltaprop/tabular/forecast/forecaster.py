"""Learns the model's forecast, once its networks are trained."""

from typing import final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.backtest import Backtest
from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.forecast.history import ratio
from deltaprop.tabular.forecast.series_fit import SeriesFit
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.forecast.uncertainty import CALIBRATED_COVERAGE, learn_uncertainty
from deltaprop.tabular.intervals.intervals import Intervals
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.ensemble import Ensemble, Member
from deltaprop.tabular.members.held_out import HeldOut


@final
class Forecaster:
    """Without a column of times there is no forecast, and for classes it only stops the clocks."""

    def __init__(
        self,
        timeline: Timeline,
        backtest: Backtest,
        ensemble: Ensemble,
        members: list[Member],
        engine: str,
    ) -> None:
        self._timeline, self._backtest, self._engine = timeline, backtest, engine
        self._table, self._fit = timeline.table, None
        self._plain = timeline.forecast(timeline.rows, backtest.running)
        if self._plain and self._table.objective.units:
            inputs = self._plain.stop_clocks(self._table.encoder, self._table.samples.inputs.copy())
            outputs = mean_output([(m.share, m.network) for m in members], inputs, engine, 1)
            if not (timeline.is_sample or self._table.has_validation_set):
                outputs = self._out_of_fold(ensemble, inputs, outputs)
            signal = ensemble.calibrated_objective().predictions(outputs)
            self._fit = SeriesFit(timeline, timeline.rows, self._plain, signal)

    def extrapolated(self, held_out: HeldOut) -> HeldOut:
        """Forecast the rows of a validation set that come after the training data."""
        if self._fit and self._table.has_validation_set:
            later = self._timeline.times[held_out.rows] > self._fit.forecast.end
            held_out.predictions[later] = self._fit.predict(held_out.rows[later])
        return held_out

    def forecast(self, intervals: Intervals | None) -> Forecast | None:
        """Return the forecast, with intervals that build on the ordinary ones."""
        if not (fit := self._fit) or not intervals:
            return self._plain
        # Every output was replayed on the same rows.
        inputs = self._table.samples.inputs[self._timeline.rows[fit.fitted[0].replay.rows]]
        fit.forecast.stop_clocks(self._table.encoder, inputs)
        scale = self._table.objective.exposure.of_rows(inputs) * fit.units.unit
        values = np.column_stack([each.replay.forecasts for each in fit.fitted]) * scale
        _, offsets = intervals.offsets(values, inputs, None, CALIBRATED_COVERAGE, self._engine, 1)
        reaches, optimism = offsets.mean(axis=2) / scale, self._backtest.optimism(fit.signal)
        uncertainty = tuple(
            learn_uncertainty(fitted, reaches[:, i], fit.forecast.window).scaled(optimism[i], unit)
            for i, (fitted, unit) in enumerate(zip(fit.fitted, fit.units.unit, strict=True))
        )
        return msgspec.structs.replace(fit.forecast, uncertainty=uncertainty)

    def _out_of_fold(self, ensemble: Ensemble, inputs: Array, outputs: Array) -> Array:
        """Give each row the output of networks that did not train on it, at the ensemble's level.

        Each fold puts a series at a level of its own, which would look like a column's effect.
        """
        result, series = outputs.copy(), self._timeline.series
        for fold in ensemble.folds:
            own = mean_output(fold.networks(ensemble.votes), inputs, self._engine, 1)
            for output, changes in enumerate((own - outputs).T):
                changes -= ratio(np.bincount(series, changes), np.bincount(series))[series]
                result[fold.rows, output] = (outputs[:, output] + changes)[fold.rows]
        return result
