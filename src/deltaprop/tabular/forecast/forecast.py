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
from deltaprop.tabular.members.averaging import equally, export_mean_output, mean_output
from deltaprop.tabular.objectives.units import TargetUnits

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

DEGREES_OF_FREEDOM = 5
"""The drift is measured on a few stretches of time, so its quantiles are Student's."""


def features_at(encoder: Encoder, column: Numeric, time: float) -> tuple[list[int], Array]:
    """Return the indices of the time's own features, without its cycles, and their values then."""
    values = np.concatenate(column.scales[0].encode(np.array([time]))).astype(np.float32)
    return encoder.feature_indices[column.name][: len(values)], values


def with_rise(outputs: Array, rise: Array, relative: bool) -> Array:
    return np.asarray(outputs * (1 + rise).clip(min=0.01) if relative else outputs + rise)


@final
class Trend(msgspec.Struct, frozen=True, eq=False):
    slope: Array
    """Each output has a slope, in the networks' units."""
    networks: list[StoredNetwork]
    """These learned targets with the trend taken out, so they have not taken it for a season."""
    relative: bool
    """This is true if the slope is a share of the networks' output."""


@final
class Forecast(msgspec.Struct, frozen=True, eq=False):
    """The networks see a later row as one of the last days of training, but for its cycles."""

    column: str
    end: float
    """The training data ends at this time, in the column's units."""
    last: float
    """Later rows are taken to have this time."""
    reach: float
    """A trend goes on for as long as it was seen."""
    window: float
    """The backtest measured its errors this far ahead."""
    trend: Trend | None = None
    drift: Array | None = None
    """For each output, this is the size of the extra error of a forecast half a window ahead."""

    def time_of(self, encoder: Encoder) -> Numeric:
        if not isinstance(column := encoder[self.column], Numeric) or not column.used:
            raise ValueError("the time is not a column of numbers or dates")
        return column

    def horizons(self, piece: Piece, encoder: Encoder, rows: Array) -> Array:
        times = self.time_of(encoder).values(Cells(piece, self.column, encoder.missing))
        return self.set_back(times, encoder, rows)

    def set_back(self, times: Array, encoder: Encoder, rows: Array) -> Array:
        """Give the later `rows` the `last` time. Return how far past it each was, or 0."""
        if (later := times > self.end).any():
            indices, values = features_at(encoder, self.time_of(encoder), self.last)
            rows[np.flatnonzero(later)[:, None], indices] = values
        return np.where(later, times - self.last, 0)[:, None]

    def export_horizons(self, graph: "Graph", encoder: Encoder, rows: str) -> tuple[str, str]:
        """Build `set_back` in ONNX, and return the horizons and the changed rows."""
        indices, values = features_at(encoder, self.time_of(encoder), self.last)
        row, chosen = np.zeros(encoder.width, np.float32), np.zeros(encoder.width, bool)
        row[indices], chosen[indices] = values, True
        later = graph("Greater", self.column, self.end)
        horizons = graph("Where", later, graph("Sub", self.column, self.last), 0.0)
        return horizons, graph("Where", graph("And", later, chosen), row, rows)

    def extrapolate(
        self,
        units: TargetUnits | None,
        values: Array,
        rows: Array,
        horizons: Array,
        engine: str,
        threads: int | None = 1,
    ) -> None:
        """Put the trend's predictions in place of the later rows' `values`."""
        if self.trend and units and (later := horizons[:, 0] > 0).any():
            today = mean_output(equally(self.trend.networks), rows[later], engine, threads)
            rise = horizons[later].clip(max=self.reach) * self.trend.slope
            values[later] = units.extrapolated(with_rise(today, rise, self.trend.relative))

    def export_extrapolation(
        self, graph: "Graph", units: TargetUnits | None, values: str, rows: str, horizons: str
    ) -> str:
        if not (self.trend and units):
            return values
        today = export_mean_output(graph, equally(self.trend.networks), rows)
        rise = graph("Mul", graph("Min", horizons, self.reach), self.trend.slope)
        if self.trend.relative:
            outputs = graph("Mul", today, graph("Max", graph("Add", rise, 1.0), 0.01))
        else:
            outputs = graph("Add", today, rise)
        later = graph("Greater", horizons, 0.0)
        return graph("Where", later, units.export_extrapolated(graph, outputs), values)

    def widening(self, horizons: Array, coverage: float) -> Array:
        """Return what adds to an interval's reach, in squares. It grows like a random walk."""
        growth = np.sqrt(0.1 + 2 * np.minimum(horizons / self.window, 1e6))
        return np.asarray(np.where(horizons > 0, growth, 0) * self._quantile(coverage))

    def export_widening(self, graph: "Graph", horizons: str, coverage: float) -> str:
        windows = graph("Min", graph("Div", horizons, self.window), 1e6)
        growth = graph("Sqrt", graph("Add", graph("Mul", windows, 2.0), 0.1))
        later = graph("Where", graph("Greater", horizons, 0.0), growth, 0.0)
        return graph("Mul", later, self._quantile(coverage))

    def _quantile(self, coverage: float) -> Array:
        return np.asarray(self.drift * special.stdtrit(DEGREES_OF_FREEDOM, (1 + coverage) / 2))
