"""What a model does with rows that are later than all its training data."""

from typing import TYPE_CHECKING, final

import msgspec
import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.averaging import equally, export_mean_output, mean_output
from deltaprop.tabular.objective import Objective
from deltaprop.tabular.quantities import Quantities

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

FREEDOM = 5
"""The drift is measured on a few stretches of time, so its quantiles are Student's."""


def features_at(encoder: Encoder, column: Numeric, time: float) -> tuple[list[int], Array]:
    """Where the time's own features stand in a row, without its cycles, and their values then."""
    values = np.concatenate(column.scales[0].encode(np.array([time]))).astype(np.float32)
    return encoder.feature_indices[column.name][: len(values)], values


def carried_on(outputs: Array, rise: Array, relative: bool) -> Array:
    return np.asarray(outputs * (1 + rise).clip(min=0.01) if relative else outputs + rise)


@final
class Trend(msgspec.Struct, frozen=True, eq=False):
    slope: Array
    """Of each output, in the networks' units."""
    networks: list[StoredNetwork]
    """These learned targets with the trend taken out, so they have not taken it for a season."""
    relative: bool
    """Whether the slope is a share of the networks' output."""

    def outputs(self, rows: Array, ahead: Array, engine: str, threads: int | None) -> Array:
        today = mean_output(equally(self.networks), rows, engine, threads)
        return carried_on(today, ahead * self.slope, self.relative)

    def export(self, graph: "Graph", rows: str, ahead: str) -> str:
        today = export_mean_output(graph, equally(self.networks), rows)
        rise = graph("Mul", ahead, self.slope)
        if self.relative:
            return graph("Mul", today, graph("Max", graph("Add", rise, 1.0), 0.01))
        return graph("Add", today, rise)


@final
class Later(msgspec.Struct, frozen=True, eq=False):
    """The networks see such a row as one of the last days of training, but for its cycles."""

    column: str
    end: float
    """Of the training data, in the column's units."""
    last: float
    """The time that later rows are taken to have."""
    reach: float
    """A trend goes on for as long as it was seen."""
    window: float
    """How far ahead the forward errors were measured."""
    trend: Trend | None = None
    drift: Array | None = None
    """Of each output: the size of the error that being later adds, half a window ahead."""

    def time_of(self, encoder: Encoder) -> Numeric:
        if not isinstance(column := encoder[self.column], Numeric) or not column.used:
            raise ValueError("the time is not a column of numbers or dates")
        return column

    def distances(self, piece: Piece, encoder: Encoder, rows: Array) -> Array:
        times = self.time_of(encoder).values(Cells(piece, self.column, encoder.missing))
        return self.set_back(times, encoder, rows)

    def set_back(self, times: Array, encoder: Encoder, rows: Array) -> Array:
        """Gives the later `rows` the `last` time. Returns how far past it each was, or 0."""
        if (later := times > self.end).any():
            places, values = features_at(encoder, self.time_of(encoder), self.last)
            rows[np.flatnonzero(later)[:, None], places] = values
        return np.where(later, times - self.last, 0)[:, None]

    def export_distances(self, graph: "Graph", encoder: Encoder, rows: str) -> tuple[str, str]:
        """Also gives the rows as they are set back."""
        places, values = features_at(encoder, self.time_of(encoder), self.last)
        row, chosen = np.zeros(encoder.width, np.float32), np.zeros(encoder.width, bool)
        row[places], chosen[places] = values, True
        later = graph("Greater", self.column, self.end)
        distances = graph("Where", later, graph("Sub", self.column, self.last), 0.0)
        return distances, graph("Where", graph("And", later, chosen), row, rows)

    def carry_on(
        self,
        objective: Objective,
        values: Array,
        rows: Array,
        ahead: Array,
        engine: str,
        threads: int | None,
    ) -> None:
        """Puts the trend's predictions in place of the later rows' `values`."""
        if self.trend and isinstance(objective, Quantities) and (after := ahead[:, 0] > 0).any():
            outputs = self.trend.outputs(
                rows[after], ahead[after].clip(max=self.reach), engine, threads
            )
            values[after] = np.maximum(objective.actual(outputs), objective.floors)

    def widening(self, distances: Array, coverage: float) -> Array:
        """Adds to an interval's reach in squares. It grows as a random walk's error does."""
        growth = np.sqrt(0.1 + 2 * np.minimum(distances / self.window, 1e6))
        return np.asarray(np.where(distances > 0, growth, 0) * self._quantile(coverage))

    def export_widening(self, graph: "Graph", distances: str, coverage: float) -> str:
        windows = graph("Min", graph("Div", distances, self.window), 1e6)
        growth = graph("Sqrt", graph("Add", graph("Mul", windows, 2.0), 0.1))
        later = graph("Where", graph("Greater", distances, 0.0), growth, 0.0)
        return graph("Mul", later, self._quantile(coverage))

    def _quantile(self, coverage: float) -> Array:
        return np.asarray(self.drift * special.stdtrit(FREEDOM, (1 + coverage) / 2))
