"""Columns that only number the rows. If the rows were sorted, those give the target away."""

import re
from collections.abc import Container, Sequence

import msgspec
import numpy as np

from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Empty
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.number import Number
from deltaprop.columns.piece import Piece

KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key)|id[\W_].*|(row|record|line)[\W_]?(id|index|no|nr|num|number)?"
    r"|index|idx|no|nr|#)\W*|.*[a-z0-9]I[dD]"
)
"""These are names such as id, order_id, PassengerId, index and row, but not price_index."""
MIN_COUNTER_ROWS = 20
"""Fewer whole numbers than this may be distinct, or in order, by chance."""
MAX_COUNTER_SPAN, MIN_SHUFFLED_COUNTER_ROWS = 2, 50
"""So many measurements in a span of twice their number would hardly ever all differ."""
MIN_DISTINCT_KEY_SHARE = 0.95
"""A key may have a few gaps, or be entered twice in a few rows. A customer's id recurs far more."""


def without_row_keys(
    encoder: Encoder, pieces: Sequence[Piece], rows: int, fixed: Container[str | None]
) -> tuple[Encoder, str | None]:
    """Leave out distinct whole numbers under a name such as id, and find any other row counter.

    The `pieces` hold all the `rows` or a sample of them, in order. `fixed` columns are skipped.
    """
    columns, counters = list(encoder.columns), []
    for index, column in enumerate(columns):
        if type(column) is not Number or column.fractional or column.name in fixed:
            continue
        if not column.used or len(column.scales[0].common) or len(column.scales[0].edges) < 4:
            continue
        cells = (Cells(piece, column.name, encoder.missing) for piece in pieces)
        values = np.concatenate([*map(column.values, cells)])
        distinct = np.unique(values[~np.isnan(values)])
        steps = np.diff(values)
        is_distinct = len(distinct) >= MIN_DISTINCT_KEY_SHARE * len(values)
        # A counter starts again in each of several tables that were joined.
        counts_up = len(steps) > 0 and np.mean(steps == 1) >= MIN_DISTINCT_KEY_SHARE
        if len(distinct) < MIN_COUNTER_ROWS or (distinct % 1).any():
            continue
        dense = rows >= MIN_SHUFFLED_COUNTER_ROWS and np.ptp(values) < MAX_COUNTER_SPAN * rows
        in_order = (steps > 0).all() or np.ptp(steps) == 0
        if KEY_NAME.fullmatch(column.name.strip()) and (is_distinct or counts_up):
            columns[index] = Empty(column.name, "left out: it only numbers the rows")
        elif len(distinct) == len(values) and (dense or in_order):
            counters.append(column.name)
    return msgspec.structs.replace(encoder, columns=tuple(columns)), next(iter(counters), None)
