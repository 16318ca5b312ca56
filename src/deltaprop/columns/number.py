"""Numbers, and booleans as 0 and 1."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.context import Context
from deltaprop.columns.grammar import BOOLEAN, CLOCK, DECIMALS, EXACT, Form
from deltaprop.columns.notation import MAX_FEW_DISTINCT, MIN_NEARLY_ALL_SHARE
from deltaprop.columns.numeric import Numeric, NumericStatistics
from deltaprop.text import quoted

MIN_DISTINCT_FLOAT_SHARE = 0.99
"""Times in nanoseconds lose a few distinct values to rounding by chance, and codes lose more."""


class Number(Numeric, frozen=True, tag="number"):
    noun: ClassVar[str] = "numbers"
    forms: ClassVar[tuple[Form, ...]] = (*DECIMALS, BOOLEAN)
    other_forms: ClassVar[tuple[Form, ...]] = (CLOCK,)

    @classmethod
    def holds(cls, dtype: pa.DataType) -> bool:
        return not pa.types.is_temporal(dtype)

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> NumericStatistics | None:
        statistics = super().gather(cells, in_full)
        if statistics and statistics.parts and not pa.types.is_floating(cells.array.type):
            form, parts = next(iter(statistics.parts.items()))
            if max(-parts["value"].low, parts["value"].high) >= EXACT:
                long = np.abs(values := cells.numbers(form)) >= EXACT
                distinct = len(cells.array.filter(long).unique())
                statistics.rounded = (
                    len(np.unique(values[long])) < MIN_DISTINCT_FLOAT_SHARE * distinct
                )
        return statistics

    @classmethod
    def check_unclaimed(cls, statistics: NumericStatistics, context: Context) -> None:
        notation = statistics.notation
        if notation.likeliest != BOOLEAN:
            super().check_unclaimed(statistics, context)
        many = (
            len(notation.words) > MAX_FEW_DISTINCT
            and notation.digit_first > MIN_NEARLY_ALL_SHARE * notation.filled
        )
        if notation.words and (many or len(notation.values) > 2):
            context.messages.notes.append(
                f"Column {quoted(notation.name)} is read as categories: "
                f"cells such as {quoted(min(notation.words))} are not plain numbers or dates."
            )

    @classmethod
    def learn(cls, name: str, statistics: NumericStatistics, rows: int, context: Context) -> Column:
        context.messages.warnings += [rounding_warning(name)] * statistics.rounded
        return super().learn(name, statistics, rows, context)


def rounding_warning(name: str) -> str:
    return (
        f"Column {quoted(name)} is read as numbers, so its longer codes or labels are rounded to "
        f"16 digits. To keep them exact, give {argument('categorical', [name])}."
    )
