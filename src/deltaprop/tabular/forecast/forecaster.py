"""Learns the series of every output from some rows, given what the networks say of them."""

from typing import final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.decomposition import Form
from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.forecast.replay import fit_components
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.forecast.uncertainty import CALIBRATED_COVERAGE, learn_uncertainty
from deltaprop.tabular.intervals.intervals import Intervals


@final
class Forecaster:
    """`signal` has the networks' prediction for each row of the table, with its clocks stopped."""

    def __init__(self, timeline: Timeline, known: Array, forecast: Forecast, signal: Array) -> None:
        units = timeline.table.objective.units
        assert units
        self._timeline, self._known, self._units, self.signal = timeline, known, units, signal
        actual = np.maximum(units.values(timeline.table.samples.targets), units.floors)
        self._histories = [
            timeline.history(known, *each)
            for each in zip((actual / units.unit).T, (signal / units.unit).T, strict=True)
        ]
        self._fitted = [
            fit_components(history, self._forms(floor), forecast.last)
            for history, floor in zip(self._histories, units.floors, strict=True)
        ]
        components = tuple(each.components for each in self._fitted)
        self.forecast = msgspec.structs.replace(forecast, components=components)

    def _forms(self, floor: float) -> list[Form]:
        """Amounts change by factors, and so may any other quantity that is never negative."""
        relative = [True] if self._units.is_amount else [False, True] if floor == 0 else [False]
        return [Form(self._timeline.cycles, each, self._units.is_amount, self._units.quantile) for each in relative]

    def predict(self, rows: Array) -> Array:
        """Forecast these rows of the table."""
        future = self._timeline.future(rows)
        return self.forecast.extrapolate(self._units, self.signal[rows], future)

    def with_uncertainty(self, intervals: Intervals, optimism: Array, engine: str) -> Forecast:
        """Return the forecast with intervals that held in the replays, times the `optimism`."""
        table, unit, found = self._timeline.table, self._units.unit, []
        # Every output was replayed on the same rows.
        inputs = table.samples.inputs[self._known[self._fitted[0].replay.rows]]
        self.forecast.stop_clocks(table.encoder, inputs)
        exposure = table.objective.exposure.of_rows(inputs)
        forecasts = np.column_stack([each.replay.forecasts for each in self._fitted]) * unit
        offsets = intervals.offsets(
            forecasts * exposure, inputs, None, CALIBRATED_COVERAGE, engine, 1
        )
        usual = offsets.mean(axis=2) / exposure / unit
        for output, (history, fitted) in enumerate(zip(self._histories, self._fitted, strict=True)):
            each = learn_uncertainty(history, fitted, usual[:, output], self.forecast.window)
            found.append(each.scaled(optimism[output], unit[output]))
        return msgspec.structs.replace(self.forecast, uncertainty=tuple(found))
