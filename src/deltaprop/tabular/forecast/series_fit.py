"""Learns the series of every output from some rows, given what the networks say of them."""

from typing import final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.decomposition import Form
from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.forecast.replay import Fitted, fit_components
from deltaprop.tabular.forecast.timeline import Timeline


@final
class SeriesFit:
    """`signal` has the networks' prediction for each row of the table, with its clocks stopped.

    A fit that is `like` an earlier one takes over its forms, which halves the work.
    """

    def __init__(
        self,
        timeline: Timeline,
        known: Array,
        forecast: Forecast,
        signal: Array,
        like: "SeriesFit | None" = None,
    ) -> None:
        units = timeline.table.objective.units
        assert units
        self._timeline, self.units, self.signal = timeline, units, signal
        actual = np.maximum(units.values(timeline.table.samples.targets), units.floors)
        self.fitted: list[Fitted] = []
        for i, unit in enumerate(units.unit):
            history = timeline.history(known, actual[:, i] / unit, signal[:, i] / unit)
            forms = [like.fitted[i].form] if like else self._forms(units.floors[i])
            self.fitted.append(fit_components(history, forms, forecast.last))
        components = tuple(each.components for each in self.fitted)
        self.forecast = msgspec.structs.replace(forecast, components=components)

    def predict(self, rows: Array) -> Array:
        """Forecast these rows of the table."""
        return self.forecast.extrapolate(self.units, self.signal[rows], self._timeline.future(rows))

    def _forms(self, floor: float) -> list[Form]:
        """Amounts change by factors, and so may any other quantity that is never negative."""
        units = self.units
        relative = [True] if units.is_amount else [False, True] if floor == 0 else [False]
        return [Form(self._timeline.cycles, r, units.is_amount, units.quantile) for r in relative]
