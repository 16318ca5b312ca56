"""A table model as one ONNX graph: tabular/encoder.py and maths/embedding.py, node for node."""

from itertools import pairwise

import numpy as np

from deltaprop.arrays import Array
from deltaprop.files.onnx_graph import Graph, layers
from deltaprop.maths.embedding import WIDTH, Embedding
from deltaprop.tabular.cells import HUGE
from deltaprop.tabular.census import CYCLES, DAY
from deltaprop.tabular.encoder import SIGNS, Cell, Encoder
from deltaprop.tabular.features import Category, Number
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.target import Classes


def table_graph(model: TableModel) -> Graph:
    columns, target = model.encoder.columns, model.target
    if not all(column.name for column in columns):
        raise ValueError("An ONNX input needs a name, but one of the columns has none.")
    graph = Graph(
        {
            column.name: (object if column.kind == "category" else np.float64, 1)
            for column in columns
        }
    )
    cells, total = _cells(graph, model.encoder), None
    for member in model.members:
        net = member.architecture
        assert net.embedding
        outputs = layers(
            graph,
            net,
            member.parameters,
            _embedded(graph, net.embedding, member.parameters.embedding, cells),
        )
        share = graph("Mul", graph.cast(outputs, np.float64), member.share)
        total = share if total is None else graph("Add", total, share)
    if isinstance(target, Classes):
        logs = graph("Div", graph("Log", graph("Max", total, 1e-30)), model.temperature)
        graph.classes(graph("Softmax", logs), np.float64, target.labels)
    else:
        values = graph("Add", graph("Mul", total, target.scale), target.mean)
        graph.quantities(
            graph("Min", graph("Max", values, target.low), target.high), np.float64, target.outputs
        )
    return graph


def _cells(graph: Graph, encoder: Encoder) -> str:
    if not encoder.cells:
        return graph("ConstantOfShape", graph("Shape", encoder.columns[0].name))
    codes = {
        column.name: _codes(graph, column.category, column.name)
        for column in encoder.columns
        if column.category
    }
    parts = [graph.cast(_cell(graph, cell, codes), np.float32) for cell in encoder.cells]
    return graph("Concat", *parts, axis=1)


def _codes(graph: Graph, category: Category, name: str) -> str:
    keys = [level or "" for level in category.levels]
    return graph(
        "LabelEncoder",
        name,
        domain="ai.onnx.ml",
        keys_strings=keys,
        values_int64s=list(range(1, len(keys) + 1)),
        default_int64=0,
    )


def _cell(graph: Graph, cell: Cell, codes: dict[str, str]) -> str:
    name, number = cell.column.name, cell.number
    if number is None:
        return graph("Gather", SIGNS, codes[name]) if cell.role == "sign" else codes[name]
    gaps = graph("Not", graph("Equal", name, name))
    if cell.role == "gap":
        return gaps
    values = graph(
        "Where", gaps, number.median, _part(graph, graph("Clip", name, -HUGE, HUGE), number)
    )
    if cell.role == "common":
        exact = _looked_up(graph, values, number.common, np.arange(1, len(number.common) + 1))
        near = _looked_up(graph, graph.cast(values, np.float32), *number.rounded)
        return graph("Where", graph("Greater", exact, 0.0), exact, near)
    if cell.role == "p":
        passed = graph("Div", graph("Sub", values, number.edges[:-1]), np.diff(number.edges))
        return graph("ReduceMean", graph("Clip", passed, 0.0, 1.0), [1])
    u = graph("Clip", graph("Div", graph("Sub", values, number.median), number.spread), -1e6, 1e6)
    return graph("Div", u, graph("Sqrt", graph("Add", graph("Div", graph("Mul", u, u), 9.0), 1.0)))


def _looked_up(graph: Graph, values: str, keys: Array, codes: Array) -> str:
    matches = graph.cast(graph("Equal", values, keys), np.float64)
    return graph("MatMul", matches, codes[:, None].astype(np.float64))


def _part(graph: Graph, values: str, number: Number) -> str:
    if number.part not in CYCLES:
        return values
    period = CYCLES[number.part]
    within = graph(
        "Sub", values, graph("Mul", graph("Floor", graph("Div", values, period)), period)
    )
    return within if number.part == "time of day" else graph("Floor", graph("Div", within, DAY))


def _embedded(graph: Graph, embedding: Embedding, parameters: list[Array], cells: str) -> str:
    scales, slopes, rises, levels = parameters
    ends = [
        0,
        *(embedding.direct + len(embedding.curves) * np.arange(3)).tolist(),
        embedding.inputs,
    ]
    direct, u, p, codes = ((cells, [start], [end], [1]) for start, end in pairwise(ends))
    parts = [graph("Slice", *direct)] if embedding.direct else []
    if embedding.curves:
        knots, heights = np.array(embedding.curves), embedding.heights(rises)
        place = graph("Mul", graph("Slice", *p), (knots - 1).astype(np.float32))
        knot = graph("Min", graph("Floor", place), (knots - 2).astype(np.float32))
        rows = graph("Add", graph.cast(knot, np.int64), knots.cumsum() - knots)
        climb = graph(
            "Mul",
            graph("Gather", np.diff(heights, axis=0), rows),
            graph("Unsqueeze", graph("Sub", place, knot), [2]),
        )
        line = graph("Mul", graph("Unsqueeze", graph("Slice", *u), [2]), slopes)
        curves = graph("Add", graph("Add", line, graph("Gather", heights, rows)), climb)
        parts.append(graph("Reshape", curves, [-1, WIDTH * len(knots)]))
    if embedding.categories:
        counts = np.array(embedding.categories)
        rows = graph("Add", graph.cast(graph("Slice", *codes), np.int64), counts.cumsum() - counts)
        parts.append(graph("Reshape", graph("Gather", levels, rows), [-1, WIDTH * len(counts)]))
    return graph("Mul", graph("Concat", *parts, axis=1), scales)
