"""Numbers that are all written with one unit, such as 23.4 kmpl or 89.3平米."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, final

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Statistics
from deltaprop.columns.context import Context
from deltaprop.columns.notation import Example, Notation
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric, NumericStatistics
from deltaprop.text import quoted

UNIT_TRIAL_CELLS = 200
"""A unit that most of a column has is sure to be the commonest among this many cells."""
# A unit may have digits as m2 and l/100km do. Others would make the cell a code, or two quantities.
_UNIT = r"[\pL\p{So}/][^\d]{0,19}(?:[23]|/ ?10+[^\d]{1,9})?"
_NUMBER_AND_UNIT = r"^[-+−]?[.,]?\d[\d.,'’\pZ]*?(?:[eE][-+]?\d+)?\pZ*(?P<unit>" + _UNIT + ")$"


@final
@dataclass
class QuantityStatistics(Statistics):
    units: dict[str, Example]
    """This has the commonest unit of each piece, with the first cell that has it."""
    numbers: NumericStatistics
    """These are the statistics of the cells without that unit."""
    has_bare_numbers: bool

    def merge(self, other: "QuantityStatistics") -> None:
        self.units |= {unit: cell for unit, cell in other.units.items() if unit not in self.units}
        self.numbers.merge(other.numbers)
        self.has_bare_numbers |= other.has_bare_numbers


@final
class Quantity(Numeric, frozen=True, tag="quantity"):
    unit: str = ""

    noun = "numbers with one unit"
    forms = Number.forms[:2]

    @classmethod
    def holds(cls, dtype: pa.DataType) -> bool:
        return Number.holds(dtype)

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> Any:
        has_words = cells.is_text and not cells.is_plain
        unit = _commonest_unit(cells) if has_words else ""
        is_blank = cells.is_text and cells.absent.all()
        if not (unit or in_full or is_blank):
            return None
        if (numbers := super().gather(_without(cells, unit), in_full)) is None:
            return None
        units = {}
        if unit:
            has_unit = cells.by_row(np.asarray(pc.ends_with(cells.texts, unit).fill_null(False)))
            units[unit] = Example.at(cells, int(has_unit.argmax()))
        return QuantityStatistics(units, numbers, not cells.is_text or bool(cells.numeric.any()))

    @classmethod
    def claims(cls, statistics: Any) -> bool:
        has_one_unit = len(statistics.units) == 1 and not statistics.has_bare_numbers
        return has_one_unit and super().claims(statistics.numbers)

    @classmethod
    def check_unclaimed(cls, statistics: Any, context: Context) -> None:
        """With other units or words among them, the cells are levels or text."""

    @classmethod
    def learn(cls, name: str, statistics: Any, rows: int, context: Context) -> Column:
        if len(statistics.units) > 1:
            unit, other = list(statistics.units)[:2]
            noun = f"numbers in {quoted(unit)}"
            raise statistics.units[other].refusal(name, noun, could_be_levels=False)
        return _with_unit(super().learn(name, statistics.numbers, rows, context), statistics)

    def relearned(self, statistics: Any, rows: int) -> Column:
        return _with_unit(super().relearned(statistics.numbers, rows), statistics)

    def inspect(self, cells: Cells) -> Notation | None:
        return super().inspect(_without(cells, self.unit))

    def values(self, cells: Cells) -> Array:
        return super().values(_without(cells, self.unit))


def _commonest_unit(cells: Cells) -> str:
    """Returns the unit that most rows have among a sample of the texts, or "" if none has one."""
    words = np.flatnonzero(~cells.absent & ~cells.numeric)
    sample = words[:: len(words) // UNIT_TRIAL_CELLS + 1]
    units = pc.struct_field(pc.extract_regex(cells.texts.take(sample), _NUMBER_AND_UNIT), "unit")
    rows = Counter[str]()
    for unit, count in zip(units.to_pylist(), cells.counts[sample].tolist(), strict=True):
        if unit:
            rows[unit] += count
    return max(rows, key=rows.__getitem__, default="")


def _without(cells: Cells, unit: str) -> Cells:
    if not cells.is_text or not unit:
        return cells
    texts = pc.utf8_trim_whitespace(cells.array)
    cut = pc.utf8_slice_codeunits(texts, 0, -len(unit))
    return cells.replaced(pc.if_else(pc.ends_with(texts, unit), cut, texts))


def _with_unit(column: Column, statistics: QuantityStatistics) -> Column:
    if not isinstance(column, Quantity) or not column.used or not statistics.units:
        return column
    (unit,) = statistics.units
    return msgspec.structs.replace(column, unit=unit, note=f"in {unit}, {column.note}")
