"""Learns the model's forecast, once its networks are trained."""

from typing import final

import msgspec
import numpy as np

from deltaprop.tabular.forecast.backtest import Backtest
from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.forecast.series_fit import SeriesFit
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.forecast.uncertainty import CALIBRATED_COVERAGE, learn_uncertainty
from deltaprop.tabular.intervals.intervals import Intervals
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.ensemble import Member
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.objectives.objective import Objective


@final
class Forecaster:
    """Without a column of times there is no forecast, and for classes it only stops the clocks."""

    def __init__(
        self,
        timeline: Timeline,
        backtest: Backtest,
        objective: Objective,
        members: list[Member],
        engine: str,
    ) -> None:
        self._timeline, self._backtest, self._engine = timeline, backtest, engine
        self._table, self._fit = timeline.table, None
        self._plain = timeline.forecast(timeline.rows, backtest.running)
        if self._plain and objective.units:
            inputs = self._plain.stop_clocks(self._table.encoder, self._table.samples.inputs.copy())
            outputs = mean_output([(m.share, m.network) for m in members], inputs, engine, 1)
            signal = objective.predictions(outputs)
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
