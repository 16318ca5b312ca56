"""Columns that say how to treat a row: its weight, its group and its time."""

import numpy as np

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, Cells
from deltaprop.columns.context import Conventions, Messages
from deltaprop.columns.date import Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric, Style
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.tabular.target import number_form
from deltaprop.text import quoted


def require_column(name: str, names: list[str], role: str) -> str:
    if name not in names:
        raise InputError(
            f"X has no column {quoted(name)} for {argument(role)}.{checks.suggestion(name, names)}"
        )
    return name


def weights_in(piece: Piece, name: str, conventions: Conventions, delimiter: str = "") -> Array:
    cells = Cells(piece, name, conventions.missing)
    weights = cells.numbers(number_form(cells, Style(), conventions, delimiter))
    if not (sound := (weights >= 0) & (weights < HUGE)).all():
        row = int(sound.argmin())
        found = piece.has(row, name, quoted(piece.table[name][row].as_py() or ""))
        raise InputError(f"{found}, but a weight must be a finite number, and not negative.")
    return weights


def groups_in(piece: Piece, name: str) -> Array:
    """A row with no group is one of its own."""
    levels, places = Cells(piece, name).levels()
    groups = np.array(levels, object)[places]
    for row in np.flatnonzero(np.array([level is None for level in levels])[places]):
        groups[row] = f"\0{piece.place(int(row))}"
    return groups


def time_column(encoder: Encoder, named: str | None, messages: Messages) -> str | None:
    """The one that is named, or else the one date column that has no missing values."""
    if named is not None:
        column = encoder[require_column(named, [c.name for c in encoder.columns], "time")]
        if not isinstance(column, Numeric) or not column.used:
            raise InputError(
                f"{argument('time')} needs dates or numbers that vary, but column {quoted(named)} "
                f"is of the kind {column.kind} ({column.note})."
            )
        return named
    every = [column for column in encoder.used if isinstance(column, Date)]
    dates = [column for column in every if not column.scales[0].has_missing]
    if every and not dates:
        messages.notes.append(
            f"{quoted(every[0].name)} has missing values. If it orders the rows, name it with "
            f"{argument('time')}, for a score and intervals that hold on later rows."
        )
    if len(dates) > 1:
        messages.notes.append(
            f"Which of {', '.join(quoted(each.name) for each in dates[:5])} orders the rows? Name "
            f"it with {argument('time')}, for a score and intervals that hold on later rows."
        )
    return dates[0].name if len(dates) == 1 else None
