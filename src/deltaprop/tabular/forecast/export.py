"""A forecast in ONNX. Each step follows the method of `Forecast` that it names."""

from typing import final

import numpy as np

from deltaprop.columns.encoder import Encoder
from deltaprop.onnx.graph import Graph
from deltaprop.tabular.forecast.forecast import Forecast, numeric, stopped_features
from deltaprop.tabular.members.averaging import equally, export_mean_output
from deltaprop.tabular.objectives.units import TargetUnits


@final
class ForecastGraph:
    """Every row is forecast, and the result is kept only for those that are later."""

    def __init__(self, graph: Graph, forecast: Forecast, encoder: Encoder) -> None:
        self._graph, self._forecast, self._encoder = graph, forecast, encoder
        times = numeric(encoder, forecast.column).export_values(graph, encoder.missing)
        self._later = graph("Greater", times, forecast.end)
        self._times = graph("Where", self._later, times, forecast.last)
        self._ahead = graph("Sub", self._times, forecast.last)
        self._zeros = graph("Mul", self._ahead, 0.0)
        self._series = forecast.keys.export(graph, encoder, self._zeros)

    def stop_clocks(self, rows: str) -> str:
        graph, width = self._graph, self._encoder.width
        indices, values = stopped_features(self._encoder, self._forecast.stopped)
        row, chosen = np.zeros(width, np.float32), np.zeros(width, bool)
        row[indices], chosen[indices] = values, True
        return graph("Where", graph("And", self._later, chosen), row, rows)

    def extrapolate(self, units: TargetUnits, predictions: str, rows: str) -> str:
        graph, forecast, signal = self._graph, self._forecast, predictions
        if forecast.networks:
            outputs = export_mean_output(graph, equally(forecast.networks), rows)
            signal = graph("Add", graph("Mul", outputs, units.unit), units.origin)
        leads, signal = graph("Min", self._ahead, forecast.reach), graph("Div", signal, units.unit)
        by_output = [
            each.export(graph, self._series, self._times, leads, self._output(signal, output))
            for output, each in enumerate(forecast.components)
        ]
        forecasts = graph("Mul", graph("Concat", *by_output, axis=1), units.unit)
        return graph("Where", self._later, graph("Max", forecasts, units.floors), predictions)

    def centres(self, forecasts: str, usual: str) -> str:
        graph = self._graph
        factors = graph("Gather", self._forecast.noise_factors, graph("Squeeze", self._series, [1]))
        own = graph("Add", forecasts, graph("Mul", graph("Sub", usual, forecasts), factors))
        return graph("Where", self._later, own, usual)

    def widen(self, offsets: list[str], exposure: str | None, coverage: float) -> list[str]:
        """`exposure` is the name of that input, if there is one."""
        graph, by_output = self._graph, []
        windows = graph("Div", self._ahead, self._forecast.window)
        exposure = exposure or graph("Add", self._zeros, 1.0)
        for output, each in enumerate(self._forecast.uncertainty):
            usual = [self._output(side, output) for side in offsets]
            by_output.append(each.export(graph, usual, self._series, windows, exposure, coverage))
        return [
            graph("Where", self._later, graph("Concat", *wider, axis=1), side)
            for side, *wider in zip(offsets, *by_output, strict=True)
        ]

    def _output(self, values: str, output: int) -> str:
        return self._graph("Slice", values, [output], [output + 1], [1])
