"""A table model's predictions and intervals, as an ONNX graph with an input for each column."""

import numpy as np

from deltaprop.errors import InputError
from deltaprop.onnx.graph import Graph
from deltaprop.tabular.forecast.export import ForecastGraph
from deltaprop.tabular.intervals.unusual import export_widening
from deltaprop.tabular.members.averaging import export_mean_output
from deltaprop.tabular.model.table_model import TableModel


def export(model: TableModel, coverage: float | None) -> Graph:
    """This follows `TableModel.predict` step by step. A `coverage` adds the interval's limits."""
    encoder, objective = model.encoder, model.objective
    if not all(column.name for column in encoder.columns):
        raise InputError("An ONNX input needs a name, but one of the columns has none.")
    graph = Graph({each.name: (each.onnx_dtype, each.onnx_width) for each in encoder.columns})
    rows = encoder.export(graph)
    forecast = model.forecast and ForecastGraph(graph, model.forecast, encoder)
    rows = forecast.stop_clocks(rows) if forecast else rows
    values = objective.export(graph, export_mean_output(graph, model.networks, rows))
    if forecast and objective.units:
        values = forecast.extrapolate(objective.units, values, rows)
    values = objective.exposure.export(graph, values)
    objective.export_outputs(graph, values)
    if coverage is None or not (model.intervals and objective.units):
        return graph
    unseen = None
    if model.unseen_levels:
        codes = graph("Gather", rows, [encoder.code_indices[model.unseen_levels.column]], axis=1)
        unseen = graph("Equal", codes, np.float32(0))
    centres, offsets = model.intervals.export(graph, values, rows, unseen, coverage)
    if forecast:
        centres = forecast.centres(values, centres)
        offsets = forecast.widen(offsets, objective.exposure.column, coverage)
    added = export_widening(graph, model.main_columns, encoder, rows, coverage)
    if squares := [graph("Pow", objective.exposure.export(graph, each), 2.0) for each in added]:
        offsets = [graph("Sqrt", graph("Sum", graph("Pow", o, 2.0), *squares)) for o in offsets]
    objective.units.export_limits(graph, centres, offsets)
    return graph
