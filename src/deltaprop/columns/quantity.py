"""Numbers that are written with one unit, such as 23.4 kmpl or 89.3平米."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, final

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arguments import argument
from deltaprop.columns.cells import Cells, missing_values
from deltaprop.columns.column import Column, Statistics
from deltaprop.columns.context import Context
from deltaprop.columns.grammar import (
    MEASURE,
    MULTIPLIERS,
    POINT,
    SYMBOLS,
    Form,
    has_common_units,
    matches,
    unit_pattern,
)
from deltaprop.columns.notation import MAX_FEW_DISTINCT, MIN_NEARLY_ALL_SHARE, Example, Notation
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric, NumericStatistics, Style
from deltaprop.errors import InputError
from deltaprop.text import printable, quoted

UNIT_TRIAL_CELLS = 200
"""A unit that most of a column has is sure to be the commonest among this many cells."""
MIN_UNIT_TRIAL_SHARE = 0.1
"""If fewer of those cells are amounts, the column is far from a quantity, and is not parsed."""
# A unit may have digits as m2 and l/100km do. Others would make the cell a code, or two quantities.
_UNIT = r"[\pL\p{So}/][^\d]{0,19}(?:[23]|/ ?10+[^\d]{1,9})?"
_NUMBER_AND_UNIT = (
    rf"^[-+−]?[{SYMBOLS}]?\pZ?[.,]?\d[\d.,'’\pZ]*?(?:[eE][-+]?\d+)?[{SYMBOLS}]?\pZ*"
    rf"(?P<unit>{_UNIT})$"
)


@final
@dataclass
class QuantityStatistics(Statistics):
    units: Counter[str]
    """This counts the cells that have the commonest unit of their piece."""
    examples: dict[str, Example]
    """This has the first cell with each of those units. The key "" is for a bare number."""
    numbers: NumericStatistics
    """These are the statistics of the cells without that unit."""
    measures: Notation
    """This counts the cells that are amounts in whichever units."""

    def merge(self, other: "QuantityStatistics") -> None:
        self.units.update(other.units)
        self.examples = other.examples | self.examples
        self.numbers.merge(other.numbers)
        self.measures.merge(other.measures)

    def is_promising(self) -> bool:
        return bool(self.measures.values or self.units)

    @property
    def unit(self) -> str:
        return max(self.units, key=self.units.__getitem__, default="")

    @property
    def other_units(self) -> list[str]:
        usual = unit_pattern(self.unit)
        return [unit for unit in self.units if not re.match(usual, unit)]

    def notation(self) -> Notation:
        """Returns the numbers' notation, in which a cell that has another unit does not fit."""
        notation, others = self.numbers.notation, self.other_units
        if not others:
            return notation
        rows = sum(self.units[unit] for unit in others)
        return replace(
            notation,
            fits=Counter({form: max(count - rows, 0) for form, count in notation.fits.items()}),
            misfits=dict.fromkeys(notation.forms, self.examples[others[0]]) | notation.misfits,
            words=notation.words | {self.examples[unit].text for unit in others},
        )

    def has_usual_unit(self) -> bool:
        """Returns whether nearly all the amounts are numbers, and most of those have the unit."""
        notation = self.notation()
        numbers = notation.fits[notation.likeliest]
        with_unit = self.units.total() - sum(self.units[unit] for unit in self.other_units)
        return with_unit > numbers / 2 and numbers >= MIN_NEARLY_ALL_SHARE * notation.digit_first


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
        if cells.lists is not None:
            return None
        unit, share = _commonest_unit(cells)
        if share < MIN_UNIT_TRIAL_SHARE and not (in_full or cells.is_blank):
            return None
        if (numbers := super().gather(cells.without_unit(unit), in_full)) is None:
            return None
        statistics = QuantityStatistics(Counter(), {}, numbers, Notation.of(cells, (MEASURE,)))
        if unit:
            has_unit = cells.by_row(matches(cells.texts, unit_pattern(unit)) & ~cells.absent)
            statistics.units[unit] = int(has_unit.sum())
            statistics.examples[unit] = Example.at(cells, int(has_unit.argmax()))
        if cells.is_text:
            is_missing = np.isin(cells.parsed(POINT), missing_values(cells.missing, POINT))
            if (bare := cells.by_row(cells.numeric & ~is_missing)).any():
                statistics.examples[""] = Example.at(cells, int(bare.argmax()))
        return statistics

    @classmethod
    def claims(cls, statistics: Any) -> bool:
        if statistics.other_units or not super().claims(statistics.numbers):
            return False
        # Beside 1.2K, a bare 950 is more likely 950 than 950K.
        doubtful = "" in statistics.examples and statistics.unit in MULTIPLIERS
        return statistics.has_usual_unit() and not doubtful

    @classmethod
    def check_unclaimed(cls, statistics: Any, context: Context) -> None:
        notation = statistics.notation()
        measures = replace(statistics.measures, fractional=notation.fractional)
        if statistics.has_usual_unit() and not notation.clean() and notation.is_near_miss():
            raise notation.refusal(f"numbers in {quoted(statistics.unit)}", could_be_levels=True)
        if len(measures.values) > MAX_FEW_DISTINCT and measures.is_near_miss():
            if not measures.clean():
                raise measures.refusal("numbers with units", could_be_levels=True)
            misfit = notation.misfits.get(notation.likeliest) or statistics.examples.get("")
            found = f"{misfit} in a column of" if misfit else f"Column {quoted(notation.name)} has"
            raise InputError(
                f"{found} numbers with several units or marks. "
                "Write them all as numbers in one unit, "
                f"or use {argument('categorical', [notation.name])}."
            )

    @classmethod
    def learn(cls, name: str, statistics: Any, rows: int, context: Context) -> Column:
        numbers = replace(statistics.numbers, notation=statistics.notation())
        return _with_unit(super().learn(name, numbers, rows, context), statistics.unit)

    @classmethod
    def settle_target(cls, statistics: Any, context: Context) -> tuple[Form, Style]:
        form, style = super().settle_target(statistics.numbers, context)
        return replace(form, suffix=statistics.unit), Style(style.form, style.unit, statistics.unit)

    def relearned(self, statistics: Any, rows: int) -> Column:
        return _with_unit(super().relearned(statistics.numbers, rows), self.unit)

    @property
    def suffix(self) -> str:
        return self.unit


def _commonest_unit(cells: Cells) -> tuple[str, float]:
    """Returns the commonest unit in a sample of the texts, and the share that look like amounts."""
    if not cells.is_text or not len(words := np.flatnonzero(~cells.absent & ~cells.numeric)):
        return "", 0.0
    sample = words[:: len(words) // UNIT_TRIAL_CELLS + 1]
    if not cells.starts_with_digit[sample].any():
        return "", 0.0
    texts = cells.texts.take(sample)
    units = pc.struct_field(pc.extract_regex(texts, _NUMBER_AND_UNIT), "unit")
    rows = Counter[str]()
    for unit, count in zip(units.to_pylist(), cells.counts[sample].tolist(), strict=True):
        if unit:
            rows[unit] += count
    unit = max(rows, key=rows.__getitem__, default="")
    is_amount = np.asarray(pc.equal(units, unit).fill_null(False)) | has_common_units(texts)
    return unit, float(is_amount.mean())


def _with_unit(column: Column, unit: str) -> Column:
    if not isinstance(column, Quantity) or not column.used or not unit:
        return column
    return msgspec.structs.replace(column, unit=unit, note=f"in {printable(unit)}, {column.note}")
