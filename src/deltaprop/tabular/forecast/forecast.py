"""What a fitted model does with rows that are later than all its training data."""

from collections.abc import Mapping
from typing import Any, NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.forecast.components import Components
from deltaprop.tabular.forecast.series import Keys, can_be_key, key_value, key_values
from deltaprop.tabular.forecast.uncertainty import Uncertainty
from deltaprop.tabular.objectives.units import TargetUnits
from deltaprop.text import quoted

MAX_SPANS_AWAY = 5
"""A time so many training spans away is more likely a placeholder or a slip than a question."""
SLOPE_STEP = 1e-6
"""A step of this share is far above float64's rounding, and hardly ever crosses a floor."""


@final
class Stopped(msgspec.Struct, frozen=True):
    """A column that tells the time. In a forecast, the networks see it stopped at this value."""

    column: str
    value: float
    running: tuple[str, ...] = ()
    """These cycles of a date go on as usual."""


@final
class Future(NamedTuple):
    """Those of some rows that are later than the training data."""

    rows: Array
    """These are their positions among all the rows."""
    times: Array
    series: Array


@final
class Forecast(msgspec.Struct, frozen=True, eq=False):
    """The networks see a later row as one of the last in training. Its series does the rest."""

    column: str
    end: float
    """The training data ends at this time, in the column's units."""
    last: float
    """Leads are counted from this time."""
    reach: float
    """A trend goes on for as long as the training data did."""
    window: float
    """The replays measured their errors this far ahead."""
    stopped: tuple[Stopped, ...]
    keys: Keys = Keys()
    components: tuple[Components, ...] = ()
    """A regression has these for each output, in multiples of the output's unit."""
    uncertainty: tuple[Uncertainty, ...] = ()
    networks: tuple[StoredNetwork, ...] = ()
    """Only a trend from a file of format 4 has networks of its own, in place of the members."""

    def check(self, encoder: Encoder, outputs: int) -> None:
        """Raise if the forecast does not fit these columns, or so many quantities."""
        if any(name not in encoder.feature_indices for name in self.columns):
            raise ValueError("a column that the forecast names is not in use")
        if encoder.monotone.keys() & self.columns:
            raise ValueError("a monotone column cannot tell the time or the series")
        for name in (self.column, *(each.column for each in self.stopped)):
            numeric(encoder, name)
        arrays = [each.level for each in self.components]
        arrays += [array for each in self.uncertainty for array in (each.noise, each.drift)]
        if (
            {len(self.components), len(self.uncertainty)} != {outputs}
            or any(array.shape != (len(self.keys.known) + 1,) for array in arrays)
            or any(each.turns.shape != (*each.drift.shape, 2) for each in self.uncertainty)
            or not all(can_be_key(encoder[name]) for name in self.keys.columns)
        ):
            raise ValueError("the forecast does not fit its series or the outputs")

    @property
    def columns(self) -> list[str]:
        return [self.column, *(each.column for each in self.stopped), *self.keys.columns]

    def is_far(self, times: Array) -> Array:
        """Return which times lie implausibly far before or after the training data."""
        return np.asarray(np.abs(times - self.last) > (MAX_SPANS_AWAY + 1) * self.reach)

    def times_in(self, piece: Piece, encoder: Encoder) -> Array:
        return numeric(encoder, self.column).values(Cells(piece, self.column, encoder.missing))

    def warnings(self, piece: Piece, encoder: Encoder) -> list[str]:
        """Describe the first time that is implausibly far away, if there is one."""
        if not (far := self.is_far(self.times_in(piece, encoder))).any():
            return []
        cell = piece.table[self.column][row := int(far.argmax())].cast("string").as_py()
        return [
            f"{piece.has(row, self.column, quoted(cell))}, far outside the times in training. If "
            f"it stands for a missing value, name it with {argument('missing')}."
        ]

    def future_in(self, piece: Piece, encoder: Encoder) -> Future | None:
        times = self.times_in(piece, encoder)
        if not (times > self.end).any():
            return None
        cells = (Cells(piece, name, encoder.missing) for name in self.keys.columns)
        return self.future(times, [key_values(encoder[each.name], each) for each in cells])

    def time_of_one(self, cells: Mapping[Any, Any], encoder: Encoder) -> Array:
        """Do `times_in` for one row whose cells need no parsing."""
        return key_value(encoder[self.column], cells[self.column])

    def future_of_one(self, cells: Mapping[Any, Any], encoder: Encoder) -> Future | None:
        if not (time := self.time_of_one(cells, encoder))[0] > self.end:
            return None
        return self.future(time, [key_value(encoder[n], cells[n]) for n in self.keys.columns])

    def future(self, times: Array, keys: list[Array]) -> Future:
        later = np.flatnonzero(times > self.end)
        series = self.keys.numbers([each[later] for each in keys], len(later))
        return Future(later, times[later], series)

    def stop_clocks(self, encoder: Encoder, rows: Array, which: Array | None = None) -> Array:
        """Change some encoded rows or all, in place, to what the networks see in a forecast."""
        indices, values = stopped_features(encoder, self.stopped)
        rows[slice(None) if which is None else which[:, None], indices] = values
        return rows

    def leads(self, future: Future) -> Array:
        """Return for how long the trend is followed."""
        return np.asarray(np.minimum(future.times - self.last, self.reach))

    def extrapolate(self, units: TargetUnits, signal: Array, future: Future) -> Array:
        """Turn the networks' predictions for the future rows into forecasts."""
        forecasts = [
            each.at(future.series, future.times, self.leads(future), own)
            for each, own in zip(self.components, (signal / units.unit).T, strict=True)
        ]
        return np.asarray(np.maximum(np.column_stack(forecasts) * units.unit, units.floors))

    def rescale_contributions(
        self, contributions: Array, names: list[str], future: Future, output: int, added: Array
    ) -> None:
        """Turn contributions to the members' predictions into contributions to the forecasts.

        The other columns count as much as they do in their series. The time gets all that is left
        of what forecasting has `added`, which is the level, the trend and the seasons.
        """
        before = contributions[future.rows]
        after, others = before.copy(), [name not in self.columns for name in names]
        if not self.networks:
            own, place = self.components[output], (future.series, future.times, self.leads(future))
            gains = own.at(*place, np.ones(len(after))) - own.at(*place, np.zeros(len(after)))
            after[:, others] *= gains[:, None]
        after[:, names.index(self.column)] += added - (after - before).sum(axis=1)
        contributions[future.rows] = after

    def rescale_slopes(
        self,
        slopes: Array,
        names: list[str],
        future: Future,
        units: TargetUnits | None,
        predictions: Array,
        output: int,
    ) -> None:
        """Turn the slopes of the networks' `predictions` into those of the forecasts, in place."""
        slopes[future.rows[:, None], [names.index(each.column) for each in self.stopped]] *= 0
        if not units:
            return

        def after(rise: float, wait: float) -> Array:
            later = future._replace(times=future.times + wait)
            return self.extrapolate(units, predictions[future.rows] + rise, later)[:, output]

        # A forecast is linear in the prediction and in the lead, so a difference is its slope.
        rise, wait, now = SLOPE_STEP * units.unit[output], SLOPE_STEP * self.reach, after(0, 0)
        slopes[future.rows] *= (after(rise, 0) - now)[:, None] / rise
        slopes[future.rows, names.index(self.column)] += (after(0, wait) - now) / wait

    @property
    def noise_factors(self) -> Array:
        return np.column_stack([each.noise for each in self.uncertainty])

    def centres(self, forecasts: Array, usual: Array, future: Future) -> Array:
        """Return the future intervals' centres. A quantile is off centre by its series' noise."""
        own = forecasts[future.rows]
        return np.asarray(own + (usual[future.rows] - own) * self.noise_factors[future.series])

    def widen(self, offsets: Array, future: Future, exposure: Array, coverage: float) -> None:
        """Turn the future rows' ordinary `offsets` into those of forecasts, in place."""
        rows, windows = future.rows, (future.times - self.last) / self.window
        for output, each in enumerate(self.uncertainty):
            usual = offsets[rows, output]
            wider = each.offsets(usual, future.series, windows, exposure[rows], coverage)
            offsets[rows, output] = wider


def numeric(encoder: Encoder, name: str) -> Numeric:
    if not isinstance(column := encoder[name], Numeric) or not column.used:
        raise ValueError("the time is not a column of numbers or dates")
    return column


def stopped_features(encoder: Encoder, stopped: tuple[Stopped, ...]) -> tuple[list[int], Array]:
    """Return the indices of the features that are stopped, and their values."""
    features: dict[int, float] = {}
    for name, value, running in map(msgspec.structs.astuple, stopped):
        column, indices = numeric(encoder, name), encoder.feature_indices[name]
        features |= zip(indices, np.concatenate(column.encoded(np.array([value]))), strict=True)
        parts = [scale.part for scale in column.scales for _ in scale.features]
        for index, part in zip(indices, parts, strict=False):
            if part in running:
                del features[index]
    return list(features), np.array([*features.values()], np.float32)
