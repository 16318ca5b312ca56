"""Reads the cells of a target, as labels or as numbers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, TEXT, Cells, is_date, is_list
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.grammar import DECIMALS, EXACT, POINT, Form, bare_digits
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Style
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.text import quoted


class TargetCells(NamedTuple):
    present: Array
    """This marks the rows that have a target."""
    values: Array
    """The targets of those rows are text, booleans, integers if all are whole, or else floats."""
    rounded: bool = False
    """This is true if whole numbers were too long to keep every digit."""


def read_target(cells: Cells, form: Form | None) -> TargetCells:
    """With no form, the cells are read as labels. Only a file may have rows with no target."""
    if is_list(cells.piece.table[cells.name].type):
        raise several_labels_error(cells.name)
    dtype = cells.array.type
    if form is None:
        levels, indices = cells.levels()
        labels = np.array([(level or "").strip() for level in levels], object)[indices]
        read = TargetCells(labels != "", labels[labels != ""])
    elif is_date(dtype):
        raise dates_error(cells.name)
    elif pa.types.is_boolean(dtype) or pa.types.is_integer(dtype):
        values = cells.array.drop_null().to_numpy(zero_copy_only=False)
        read = TargetCells(np.asarray(cells.array.is_valid()), values)
    else:
        read = _numbers(cells, form)
    if not cells.piece.file and not read.present.all():
        row = int(read.present.argmin())
        found = cells.piece.has(row, cells.name, quoted(cells.piece.table[cells.name][row].as_py()))
        raise InputError(f"{found}, which counts as missing. Every row needs a target.")
    return read


def _numbers(cells: Cells, form: Form) -> TargetCells:
    numbers = cells.numbers(form)
    if (infinite := np.abs(numbers) >= HUGE).any():
        found = cells.piece.has(int(infinite.argmax()), cells.name, "a target that is not finite")
        raise InputError(f"{found}. Correct it, or count it as missing with {argument('missing')}.")
    present, long = ~np.isnan(numbers), np.abs(numbers) >= EXACT
    values = numbers[present]
    if (values % 1).any() or (long.any() and pa.types.is_floating(cells.array.type)):
        return TargetCells(present, values)
    if not long.any():
        return TargetCells(present, values.astype(np.int64))
    # As floats, long labels have lost their last digits.
    mark = form.name if cells.is_text and form in DECIMALS else POINT.name
    digits = bare_digits(cells.array.filter(long).cast(TEXT), mark)
    if digits.null_count or np.abs(values).max() >= 2**63:
        return TargetCells(present, values, rounded=not digits.null_count)
    whole = values.astype(np.int64)
    whole[long[present]] = np.sign(whole[long[present]]) * digits.cast(pa.int64()).to_numpy()
    return TargetCells(present, whole)


def new_quantities(y: Array | Piece, trained: Style, conventions: Conventions) -> Array:
    """Return the true values to score a model by. Text is read as the training target was."""
    if not isinstance(y, Piece):
        return y
    cells = Cells(y, y.table.column_names[0], conventions.missing)
    form = number_form(cells, trained, conventions)
    return read_target(cells, form).values[:, None].astype(np.float64)


def number_form(
    cells: Cells, trained: Style, conventions: Conventions, delimiter: str = ""
) -> Form:
    """Return the form of cells that must all be numbers, with no other columns to go by."""
    column = Number(cells.name, "", trained)
    if seen := column.inspect(cells):
        column = column.adapted(seen, Context(conventions, Messages(), frozenset(), delimiter))
    return column.form


def several_labels_error(name: str) -> InputError:
    return InputError(
        f"The target {quoted(name)} has several labels in a row, but a model predicts one. Make a "
        "column of 0 and 1 for each label, and train a model for each column, as scikit-learn's "
        "MultiOutputClassifier(TabularClassifier()) does."
    )


def dates_error(name: str) -> InputError:
    return InputError(
        f"The target {quoted(name)} holds dates. It must hold numbers, or labels "
        f"({argument('categorical', [name])})."
    )
