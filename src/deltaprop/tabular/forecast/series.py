"""Which series a row belongs to, and which columns tell that."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, final

import msgspec
import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.errors import InputError

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_KEY_COLUMNS, MAX_KEY_CANDIDATES = 3, 12
"""Few tables need more columns to name a series, and each candidate adds many sets to try."""
MAX_SEARCHED_ROWS = 50_000
"""So many of the latest rows are enough to show which columns name the series."""
MAX_REPEATED_SHARE = 0.05
"""A series has one row at each time, but for a few corrections or a change of the clocks."""
MIN_PERSISTENCE = 0.4
"""A series that has a row at one time has one at the next this often, and a customer does not."""
MAX_COMBINATIONS = 2**53
"""A combination of keys is numbered in a float, which holds every whole number up to this."""


@final
class Keys(msgspec.Struct, frozen=True, eq=False):
    """Numbers the series from 1, and gives a new one 0. With no columns, there is one series."""

    columns: tuple[str, ...] = ()
    levels: tuple[Array, ...] = ()
    """Each column has its values, or its categories' codes, in rising order."""
    known: Array = msgspec.field(default_factory=lambda: np.zeros(1))
    """Each series has a number with a digit for each column. They are in rising order."""

    def __post_init__(self) -> None:
        arrays = (*self.levels, self.known)
        if len(self.levels) != len(self.columns) or any(a.ndim != 1 or not a.size for a in arrays):
            raise ValueError("the series do not fit their columns")

    @classmethod
    def of(cls, values: Mapping[str, Array]) -> "Keys":
        """Keep the series that have enough rows, given each column's `key_values`."""
        if not values:
            return cls()
        table = np.column_stack([*values.values()])
        series, rows = np.unique(table[~np.isnan(table).any(axis=1)], axis=0, return_counts=True)
        series = series[rows >= MIN_SHARED_ROWS]
        levels = tuple(np.unique(each) for each in series.T)
        if not len(series) or math.prod(len(each) + 1 for each in levels) > MAX_COMBINATIONS:
            cause = "too many combinations" if len(series) else "no series of five rows or more"
            raise InputError(f"The columns in {argument('series')} give {cause}.")
        return cls(tuple(values), levels, _combined(levels, list(series.T)))

    def numbers(self, values: Sequence[Array], rows: int) -> Array:
        return _places(self.known, _combined(self.levels, values) + np.zeros(rows))

    def export(self, graph: "Graph", encoder: Encoder, zeros: str) -> str:
        """Build `numbers` in ONNX, given a column of zeros."""
        number = zeros
        for name, levels in zip(self.columns, self.levels, strict=True):
            if isinstance(column := encoder[name], Numeric):
                values = column.export_values(graph, encoder.missing)
            else:
                values = graph.cast(column.export(graph, encoder.missing)[0], np.float64)
            digit = graph.look_up(values, levels, np.arange(1, len(levels) + 1))
            shifted = graph("Mul", number, len(levels) + 1.0)
            number = graph("Add", shifted, graph.cast(digit, np.float64))
        return graph.look_up(number, self.known, np.arange(1, len(self.known) + 1))


def can_be_key(column: Column) -> bool:
    return column.used and isinstance(column, Category | Numeric)


def key_values(column: Column, cells: Cells) -> Array:
    """Return a number for each cell: its value, or its category's code."""
    values = column.values(cells) if isinstance(column, Numeric) else column.encode(cells)[0]
    return np.asarray(values, np.float64)


def key_value(column: Column, cell: Any) -> Array:
    """Do `key_values` for one cell that needs no parsing."""
    values = [column.plain_value(cell)] if isinstance(column, Numeric) else column.encode_one(cell)
    return np.array(values, np.float64)[:1]


def find_keys(times: Array, candidates: Mapping[str, Array], sampled_share: float) -> list[str]:
    """Return the fewest columns that leave each series one row at each time, or none.

    The times must be in rising order. If the rows are a sample, two that belong together are both
    in it only as often as the `sampled_share` says.
    """
    # However many series there are, the rows searched have time enough to fill some.
    first = np.searchsorted(times, np.unique(times)[-2 * MIN_SHARED_ROWS :][0])
    searched = slice(min(first, max(len(times) - MAX_SEARCHED_ROWS, 0)), None)
    steps = np.unique(times[searched], return_inverse=True)[1]
    codes = {
        name: np.unique(values[searched], return_inverse=True)[1]
        for name, values in candidates.items()
    }

    def behaviour(names: Sequence[str]) -> tuple[float, float]:
        """Return how often a series has a second row at one time, and a row at the next time."""
        series = np.zeros(len(steps), np.int64)
        for name in names:
            series = series * (codes[name].max() + 1) + codes[name]
        if np.unique(series, return_counts=True)[1].mean() < MIN_SHARED_ROWS:
            return 1.0, 0.0  # Such series are too short to keep numbers of their own.
        gaps = np.diff(np.sort(series * (steps[-1] + 2) + steps))
        persistence = float(np.sum(gaps == 1) / (np.sum(gaps > 0) or 1))
        return float(np.mean(gaps == 0)) / sampled_share, persistence / sampled_share

    if behaviour([])[0] <= MAX_REPEATED_SHARE:
        return []
    # Ties go to the first columns, since that is where tables have their keys.
    steady = [name for name in codes if behaviour([name])[1] >= MIN_PERSISTENCE]
    for count in range(1, MAX_KEY_COLUMNS + 1):
        sets = {
            names: behaviour(names) for names in combinations(steady[:MAX_KEY_CANDIDATES], count)
        }
        found = {
            names: persistence - repeated
            for names, (repeated, persistence) in sets.items()
            if repeated <= MAX_REPEATED_SHARE and persistence >= MIN_PERSISTENCE
        }
        if found:
            return list(max(found, key=found.__getitem__))
    return []


def _places(known: Array, values: Array) -> Array:
    """Return each value's place among the known ones, counted from 1, or 0."""
    places = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[places] == values, places + 1, 0)


def _combined(levels: Sequence[Array], values: Sequence[Array]) -> Array:
    number = np.zeros(1)
    for known, each in zip(levels, values, strict=True):
        number = number * (len(known) + 1) + _places(known, each)
    return number
