"""How a table lies in time: its rows' order, its series, and the columns that tell the time."""

from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.date import CYCLES, Date
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.columns.numeric import Numeric
from deltaprop.errors import InputError
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.forecast.forecast import Forecast, Future, Stopped, numeric
from deltaprop.tabular.forecast.history import History
from deltaprop.tabular.forecast.replay import REPLAY_HORIZON
from deltaprop.tabular.forecast.seasons import Cycle, cycles_of
from deltaprop.tabular.forecast.series import Keys, can_be_key, find_keys, key_values
from deltaprop.text import quoted

MAX_PLACEHOLDER_SHARE, PLACEHOLDER_GAP = 0.1, 1.0
"""So many times at either end may be placeholders, if a gap of so many spans sets them apart."""
CLOCK_CORRELATION, CALENDAR_CORRELATION = 0.999, 0.8
"""A column tells the time if it follows it this closely. A date or a year may be rougher."""
EPOCH_YEAR = 1970
"""Dates are counted in seconds from the start of this year."""


@final
@dataclass(frozen=True)
class Timeline:
    table: EncodedTable
    times: Array
    """Each row of the table has its time, or NaN."""
    rows: Array
    """These are the training rows with a plausible time, in order of time."""
    column: Numeric | None
    """This is the time, if it is a feature that may have a trend."""
    clocks: list[Numeric]
    """These other columns tell the time too, so the networks may have put the trend in them."""
    cycles: list[Cycle]
    keys: Keys
    series: Array
    """Each row of the table has the number of its series."""
    placeholders: int
    """So many rows were left out for an implausible time."""

    @classmethod
    def of(cls, table: EncodedTable, schema: Schema, times: Array | None) -> "Timeline":
        """A row counter, or times that are not a column, only put the rows in order."""
        times = np.full(len(table.duplicates), np.nan) if times is None else times
        timed = table.counted[~np.isnan(times[table.counted])]
        timed = timed[np.argsort(times[timed], kind="stable")]
        rows = timed[_plausible(times[timed])]
        varies = len(rows) >= MIN_SHARED_ROWS and times[rows[0]] < times[rows[-1]]
        name = schema.time if varies and not schema.time_is_counter else None
        # An exposure may order the rows too, but the networks do not read it.
        column = (
            None if name in (None, schema.roles.exposure) else numeric(table.encoder, str(name))
        )

        names = _key_columns(table, schema, column, rows, times)
        values = [_key_values(table, each) for each in names]
        keys = Keys.of({key: each[rows] for key, each in zip(names, values, strict=True)})
        # A column that the user has declared or constrained keeps its say, however it moves.
        taken = {name, *names, *schema.roles.kinds, *schema.roles.monotone}
        others = [c for c in table.encoder.used if c.name not in taken]
        clocks = [
            other
            for other in others
            if column and isinstance(other, Numeric)
            if _tells_time(other, table.values(other.name)[rows], column, times[rows])
        ]
        cycles = cycles_of(times[rows]) if isinstance(column, Date) else []
        series, placeholders = keys.numbers(values, len(times)), len(timed) - len(rows)
        return cls(table, times, rows, column, clocks, cycles, keys, series, placeholders)

    @property
    def names(self) -> list[str]:
        """These columns tell the time."""
        return [each.name for each in (self.column, *self.clocks) if each]

    @property
    def encoded_cycles(self) -> tuple[str, ...]:
        """The networks read these cycles. Others, such as a month's first weekday, are noise."""
        parts = [scale.part for scale in self.column.scales] if self.column else []
        return tuple(cycle.name for cycle in self.cycles if cycle.name in parts)

    def forecast(self, known: Array, running: tuple[str, ...]) -> Forecast | None:
        """Return a forecast from the end of the `known` rows, which has yet to learn its series.

        The networks go on seeing the cycles that are `running`.
        """
        if self.column is None:
            return None
        times, latest = self.times[known], known[-MIN_SHARED_ROWS - 1 :]
        seen = Distribution.of(times).blurred()
        last, reach = float(seen.high), float(seen.high - seen.low) or float(np.ptp(times)) or 1.0
        end = Distribution.of(self.times[latest]).round_range()[1]
        stopped = [Stopped(self.column.name, last, running)]
        for clock in self.clocks:
            values = self.table.values(clock.name)[known]
            values = values[~np.isnan(values)][-MIN_SHARED_ROWS - 1 :]
            if len(values):
                stopped.append(Stopped(clock.name, float(values.mean())))
        window = REPLAY_HORIZON * reach
        return Forecast(self.column.name, end, last, reach, window, (*stopped,), self.keys)

    def history(self, rows: Array, actual: Array, signal: Array) -> History:
        """Return some rows of one output, given its values for every row of the table."""
        by_row = (self.times, self.series, actual, signal, self.table.samples.row_weights)
        times, series, actual, signal, weights = (each[rows] for each in by_row)
        return History.of(times, series, actual, signal, weights, len(self.keys.known) + 1)

    def future(self, rows: Array) -> Future:
        return Future(np.arange(len(rows)), self.times[rows], self.series[rows])


def _plausible(times: Array) -> slice:
    """Leave out a few of the sorted times that a wide gap sets apart, such as 9999-12-31."""
    few = int(MAX_PLACEHOLDER_SHARE * len(times))
    if not few or not (span := times[-few - 1] - times[few]):
        return slice(None)
    gaps = np.flatnonzero(np.diff(times) > PLACEHOLDER_GAP * span) + 1
    return slice(gaps[gaps <= few].max(initial=0), gaps[gaps > few].min(initial=len(times)))


def _key_values(table: EncodedTable, name: str) -> Array:
    return np.concatenate([key_values(*pair) for pair in table.cells(name)])


def _key_columns(
    table: EncodedTable, schema: Schema, time: Numeric | None, rows: Array, times: Array
) -> list[str]:
    """Return the columns that name the series: those that the user gave, or else a guess."""
    given, encoder = schema.roles.series, table.encoder
    if not (time and table.objective.units):
        if given:
            needed = f"a column of times. Name it with {argument('time')}"
            raise InputError(f"{argument('series')} needs {'a regression' if time else needed}.")
        return []
    if given is None:
        rows = rows[np.isin(rows, table.distinct)]
        columns = [c for c in encoder.used if can_be_key(c) and not isinstance(c, Date)]
        columns = [c for c in columns if c.name not in encoder.monotone]
        values = {c.name: _key_values(table, c.name)[rows] for c in columns if c is not time}
        whole = {name: each for name, each in values.items() if not (each % 1 > 0).any()}
        whole.pop(schema.roles.exposure or "", None)
        share = len(table.counted) / schema.target.rows if schema.sample else 1.0
        return find_keys(times[rows], whole, share)
    for column in (encoder[name] for name in given):
        if column is time or (column.used and not can_be_key(column)):
            cure = f" Use {argument('categorical', [column.name])}." * (column is not time)
            raise InputError(
                f"{argument('series')} needs categories or numbers other than the time, but "
                f"column {quoted(column.name)} is of the kind {column.kind}.{cure}"
            )
    return [name for name in given if encoder[name].used]


def _tells_time(column: Numeric, values: Array, time: Numeric, times: Array) -> bool:
    """Return whether a column is another date, the year, or a count that keeps pace with time."""
    values, times = values[~np.isnan(values)], times[~np.isnan(values)]
    if len(values) < MIN_SHARED_ROWS or not np.ptp(values) or not np.ptp(times):
        return False
    scaled = [(each - each.min()) / np.ptp(each) for each in (values, times)]
    correlation = abs(np.corrcoef(*scaled)[0, 1])
    years = EPOCH_YEAR + times / CYCLES["day of year"] if isinstance(time, Date) else times
    is_calendar = isinstance(column, Date) or np.abs(values - years).round().max() <= 1
    return bool(correlation >= (CALENDAR_CORRELATION if is_calendar else CLOCK_CORRELATION))
