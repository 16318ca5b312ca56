"""Tells a last row of totals or means from a row of data whose level is "Total" or "Average"."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.grammar import DECIMALS
from deltaprop.columns.piece import Piece
from deltaprop.readers.layout import MAJORITY_SHARE, filled_count

MAX_SUM_RELATIVE_ERROR = 1e-9
"""Sums of float64 numbers that are taken in different orders agree more closely than this."""

SUMMARY_LABEL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|average)\b[\W\d]*|合计|总计", re.IGNORECASE
)


@final
@dataclass
class _Numbers:
    """Holds the running statistics of one column's numbers."""

    count: int = 0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    def add(self, values: Array) -> None:
        values = values[~np.isnan(values)]
        self.count += len(values)
        self.total += float(values.sum())
        self.low, self.high = values.min(initial=self.low), values.max(initial=self.high)


def is_summary(label: str, row: Mapping[str, str], above: Iterable[Piece]) -> bool:
    """Says whether a row that begins with a `SUMMARY_LABEL` summarises the rows above it.

    A row of means has to hold the means. A total may be out of date or cover only the last group,
    so it also shows itself by a gap where the data has none, or by a number far from the others.
    """
    if label.lower().startswith(("grand", "sub")):
        return True
    columns = {name: {form: _Numbers() for form in DECIMALS} for name in row}
    rows, with_gaps = 0, set[str]()
    for piece in above:
        rows += len(piece.lines)
        for name, forms in columns.items():
            if piece.table[name].null_count:
                with_gaps.add(name)
            for form, numbers in forms.items():
                numbers.add(Cells(piece, name).numbers(form))
    matches, stands_out = [], False
    for name, forms in columns.items():
        # The cell comes first, and then the column, in choosing the decimal mark.
        values = {form: float(form.parse(pa.array([row[name]]))[0]) for form in forms}
        form = max(forms, key=lambda each: (not np.isnan(values[each]), forms[each].count))
        value, numbers = values[form], forms[form]
        if np.isnan(value) or not numbers.count:
            stands_out |= numbers.count == rows or not (row[name] or name in with_gaps)
            continue
        decimals = len(re.sub(r"\D", "", row[name].partition(form.name)[2]))
        rounding = 10.0**-decimals / 2 + MAX_SUM_RELATIVE_ERROR * abs(value)
        is_sum = abs(value - numbers.total) <= rounding
        matches.append(is_sum or abs(value - numbers.total / numbers.count) <= rounding)
        beyond = max(value - numbers.high, numbers.low - value)
        stands_out |= beyond > (0 if is_sum else numbers.high - numbers.low)
    if stands_out and not label.lower().startswith("average"):
        return True
    if not matches:
        return filled_count(list(row.values())) == 1
    return sum(matches) > len(matches) * MAJORITY_SHARE
