"""Whole numbers that also name things, such as postcodes.

The user may declare one, or a fit may promote a `Number` to one.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.columns.category import Category, LevelCounts
from deltaprop.columns.cells import TEXT, Cells, missing_values
from deltaprop.columns.column import Column, Feature, FeatureType, Statistics
from deltaprop.columns.context import Context
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.grammar import Form
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import NumericStatistics

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

IDENTIFIER_TABLES = 2
"""An identifier has many levels, so it gets as many embedding tables as a wide category."""
MAX_IDENTIFIER = 2**62
"""ONNX looks a level up as an int64, which holds every whole number below this."""


@final
@dataclass
class IdentifierStatistics(Statistics):
    numbers: NumericStatistics
    cells: LevelCounts
    """Each cell is counted apart, because a distribution thins its values when they are many."""

    def merge(self, other: "IdentifierStatistics") -> None:
        self.numbers.merge(other.numbers)
        self.cells.merge(other.cells)

    def proven(self) -> list[Form]:
        return self.numbers.proven()


@final
class Identifier(Number, frozen=True, tag="identifier"):
    levels: Array = msgspec.field(default_factory=lambda: np.zeros(1))
    """The levels are in rising order, and their codes start at 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels.ndim != 1 or not len(self.levels):
            raise ValueError("an identifier needs a list of levels")

    @classmethod
    def of(cls, number: Number, levels: Array) -> Self:
        """Returns the number as an identifier with these levels."""
        note = f"{number.note}; also {len(levels):,} levels"
        return cls(number.name, note, number.style, number.scales, levels=levels)

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> Any:
        if (numbers := Number.gather(cells, in_full)) is None:
            return None
        return IdentifierStatistics(numbers, Category.gather(cells, in_full=True))

    @classmethod
    def learn(cls, name: str, statistics: Any, rows: int, context: Context) -> Column:
        return _with_levels(Number.learn(name, statistics.numbers, rows, context), statistics)

    def relearned(self, statistics: Any, rows: int) -> Column:
        number = Number(self.name, "", self.style).relearned(statistics.numbers, rows)
        return _with_levels(number, statistics)

    @property
    def features(self) -> list[Feature]:
        return (
            super().features + [Feature(FeatureType.CODE, len(self.levels) + 1)] * IDENTIFIER_TABLES
        )

    def codes(self, values: Array) -> Array:
        places = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        return np.where(self.levels[places] == values, places + 1, 0)

    def encoded(self, values: Array) -> list[Array]:
        return super().encoded(values) + [self.codes(values)] * IDENTIFIER_TABLES

    def encode_one(self, cell: Any) -> list[float] | None:
        features = super().encode_one(cell)
        return (
            features
            and features + [float(self.codes(np.array(self.plain_value(cell))))] * IDENTIFIER_TABLES
        )

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        whole = graph.cast(self.name, np.int64)
        absent = missing_values(missing, self.form)
        known = {int(level): i * (level not in absent) for i, level in enumerate(self.levels, 1)}
        codes = graph.labels(whole, known)
        exact = graph("Equal", graph.cast(whole, np.float64), self.name)
        codes = graph("Where", exact, codes, 0)
        return super().export(graph, missing) + [codes] * IDENTIFIER_TABLES


def _with_levels(number: Column, statistics: IdentifierStatistics) -> Column:
    """Returns the number as an identifier, whose levels are its recurring whole values."""
    if not isinstance(number, Number) or not number.used:
        return number
    counts = statistics.cells.counts
    texts = pa.array([(cell or "").strip() for cell in counts], TEXT)
    levels, places = np.unique(number.form.parse(texts), return_inverse=True)
    shared = np.bincount(places, list(counts.values())) >= MIN_SHARED_ROWS
    levels = levels[shared & (levels == np.floor(levels)) & (np.abs(levels) < MAX_IDENTIFIER)]
    if len(levels):
        return Identifier.of(number, levels)
    note = f"{number.note}; no whole number is in {MIN_SHARED_ROWS} rows, so it has no levels"
    return msgspec.structs.replace(number, note=note)
