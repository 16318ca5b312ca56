"""Rows that are unlike the training data: with a cell that was never missing, or out of range.

Held-out errors say nothing about such rows. So their intervals add the error that not knowing the
column would cause, once for an unknown cell, and more with each step outside the training range.
"""

from functools import reduce
from typing import TYPE_CHECKING, final

import msgspec
import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, Cells
from deltaprop.columns.column import Column
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.identifier import Identifier
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

EXTRAPOLATION_FACTOR = 2
"""An effect may steepen outside the training range, as a square's does, to twice its mean slope."""
FAR_RANGES = 5
"""Heavy tails seldom reach so many times the training range beyond it, but a new unit does."""
MAX_DISTANCE = 1e12
"""Distances are capped, so that their squares stay finite."""
FEATURE_TOLERANCE = 1e-5
"""Features that differ by less than this are equal, but for float32's rounding."""


@final
class MainColumn(msgspec.Struct, frozen=True, eq=False):
    """A column that matters, and what it costs not to know it."""

    name: str
    effect: Array
    """Each output moves by this much, as a standard deviation, if the column is unknown."""
    was_complete: bool
    """This is true if none of its training cells was missing."""
    indices: tuple[int, ...] = ()
    unknown: tuple[float, ...] = ()
    """The features at those indices have these values if a cell is unknown, as few were."""
    is_time: bool = False
    """Later times are expected, so only a missing one is unusual."""

    def fits(self, encoder: Encoder) -> bool:
        own = set(encoder.feature_indices.get(self.name, ()))
        return bool(own) and own >= set(self.indices) and len(self.indices) == len(self.unknown)

    def _range(self, column: Numeric) -> tuple[float, float, float]:
        """Return the ends of the training range, and the distance that adds the effect once."""
        if self.is_time:
            return -HUGE, HUGE, 1.0
        edges = column.scales[0].edges
        size = np.abs(edges).max() or 1.0  # Squares of the values may overflow.
        spread = float(np.std(edges / size) * size) or 1.0
        return float(edges[0]), float(edges[-1]), spread / EXTRAPOLATION_FACTOR

    def distance(self, encoder: Encoder, piece: Piece, rows: Array) -> Array:
        """Return how many times the `effect` each row's error may grow by."""
        if column := as_measurement(encoder[self.name]):
            values = column.values(Cells(piece, self.name, encoder.missing))
            low, high, step = self._range(column)
            distance = (np.maximum(low - values, values - high) / step).clip(0, MAX_DISTANCE)
            return np.where(np.isnan(values), not column.scales[0].has_missing, distance)
        gaps = np.abs(rows[:, list(self.indices)] - np.array(self.unknown, np.float32))
        return np.asarray((gaps < FEATURE_TOLERANCE).all(axis=1) & bool(self.indices), float)

    def export(self, graph: "Graph", encoder: Encoder, rows: str) -> str | None:
        if column := as_measurement(encoder[self.name]):
            values, (low, high, step) = (
                column.export_values(graph, encoder.missing),
                self._range(column),
            )
            outside = graph("Max", graph("Sub", low, values), graph("Sub", values, high))
            distance = graph("Clip", graph("Div", outside, step), 0.0, MAX_DISTANCE)
            return graph(
                "Where",
                graph("Equal", values, values),
                distance,
                float(not column.scales[0].has_missing),
            )
        if not self.indices:
            return None
        features = graph("Gather", rows, list(self.indices), axis=1)
        gaps = graph("Abs", graph("Sub", features, np.array(self.unknown, np.float32)))
        equal = graph("Less", graph("ReduceMax", gaps, [1]), np.float32(FEATURE_TOLERANCE))
        return graph.cast(equal, np.float64)

    def warnings(self, encoder: Encoder, piece: Piece) -> list[str]:
        """Describe the first cell that is missing as none were in training, or is far out."""
        found, cells = [], Cells(piece, self.name, encoder.missing)
        if column := as_measurement(encoder[self.name]):
            values, (low, high, _) = column.values(cells), self._range(column)
            reach = FAR_RANGES * (high - low)
            if (far := (values < low - reach) | (values > high + reach)).any():
                cell = quoted(piece.table[self.name][row := int(far.argmax())].as_py())
                found.append(
                    f"{piece.has(row, self.name, cell)}, far outside its training range, so the "
                    f"prediction is unreliable. In training it was read {column.note}."
                )
        if self.was_complete and (missing := missing_cells(encoder[self.name], cells)).any():
            found.append(
                f"{piece.has(int(missing.argmax()), self.name, 'no value')}, but it was never "
                "missing in training. Such a row is predicted as if it had a typical value."
            )
        return found

    def is_ordinary(self, encoder: Encoder, cell: object) -> bool:
        """Return whether a cell that needs no parsing is neither missing nor out of range."""
        if not isinstance(column := encoder[self.name], Numeric):
            return True  # Only a known level needs no parsing.
        if isinstance(column, Identifier):
            return bool(column.codes(np.array(column.plain_value(cell))))
        value, edges = column.plain_value(cell), column.scales[0].edges
        within = value is not None and (self.is_time or edges[0] <= value <= edges[-1])
        return bool(within and value == value)


def as_measurement(column: Column) -> Numeric | None:
    """Return the column, if its cells have a range to be outside of."""
    has_range = isinstance(column, Numeric) and column.scales and not isinstance(column, Identifier)
    return column if has_range and isinstance(column, Numeric) else None


def missing_cells(column: Column, cells: Cells) -> Array:
    return np.isnan(column.values(cells)) if isinstance(column, Numeric) else cells.is_missing()


def widening(
    columns: list[MainColumn], encoder: Encoder, piece: Piece, rows: Array, coverage: float
) -> Array:
    """Return what adds to the reach of an interval in squares, before any exposure."""
    sizes = (each.distance(encoder, piece, rows)[:, None] * each.effect for each in columns)
    return np.asarray(reduce(np.hypot, sizes, np.zeros((len(rows), 1))) * _normal_reach(coverage))


def export_widening(
    graph: "Graph", columns: list[MainColumn], encoder: Encoder, rows: str, coverage: float
) -> list[str]:
    """Return what each column adds to the reach, before any exposure."""
    pairs = ((each.export(graph, encoder, rows), each.effect) for each in columns)
    return [graph("Mul", size, effect * _normal_reach(coverage)) for size, effect in pairs if size]


def _normal_reach(coverage: float) -> float:
    return float(special.ndtri((1 + coverage) / 2))
