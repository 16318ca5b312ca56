"""The target: its cells as labels or numbers, and the statistics that an objective starts from."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, TEXT, Cells, is_date
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.grammar import BOOLEAN, DECIMALS, EXACT, ORDERS, POINT, Form, bare_digits
from deltaprop.columns.notation import Notation
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Style
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.labels import class_numbers, classes_of, label_array
from deltaprop.tabular.outliers import Tails, are_wild, without_wild
from deltaprop.text import quoted

MOST_CLASSES = 2_000


class TargetCells(NamedTuple):
    present: Array
    """Which rows have a target."""
    values: Array
    """Theirs: text, booleans, integers if all are whole, or else floats."""
    rounded: bool = False
    """Whether whole numbers were too long to keep every digit."""


def read_target(cells: Cells, form: Form | None) -> TargetCells:
    """With no form, as text. Only a file may have rows with no target."""
    dtype = cells.array.type
    if form is None:
        levels, places = cells.levels()
        labels = np.array([(level or "").strip() for level in levels], object)[places]
        read = TargetCells(labels != "", labels[labels != ""])
    elif is_date(dtype):
        raise _dates_error(cells.name)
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
    if (endless := np.abs(numbers) >= HUGE).any():
        found = cells.piece.has(int(endless.argmax()), cells.name, "a target that is not finite")
        raise InputError(f"{found}. Mend it, or use {argument('missing')}.")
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
    """True values to score a model by. Text is read as its training target was."""
    if not isinstance(y, Piece):
        return y
    cells = Cells(y, y.table.column_names[0], conventions.missing)
    form = number_form(cells, trained, conventions)
    return read_target(cells, form).values[:, None].astype(np.float64)


def number_form(
    cells: Cells, trained: Style, conventions: Conventions, delimiter: str = ""
) -> Form:
    """Of cells that must all be numbers, and have no other columns to go by."""
    column = Number(cells.name, "", trained)
    if seen := column.inspect(cells):
        column = column.adapted(seen, Context(conventions, Messages(), frozenset(), delimiter))
    return column.form


def _dates_error(name: str) -> InputError:
    return InputError(
        f"The target {quoted(name)} holds dates. It must hold numbers, or labels "
        f"({argument('categorical', [name])})."
    )


@final
class Moments(msgspec.Struct, frozen=True, eq=False):
    """Each array has an entry for each output."""

    mean: Array
    scale: Array
    """The standard deviation, or 1 for a constant."""
    low: Array
    high: Array

    @classmethod
    def of(cls, y: Array, weights: Array | None = None) -> "Moments":
        if weights is not None:
            y, weights = y[weights > 0], weights[weights > 0]
        size = np.abs(y).max(axis=0).clip(min=1e-300)  # Squares of the values may overflow.
        low, high = y.min(axis=0), y.max(axis=0)
        mean = np.average(y / size, axis=0, weights=weights)
        deviation = np.sqrt(np.average((y / size - mean) ** 2, axis=0, weights=weights))
        return cls(mean * size, np.where(low < high, deviation * size, 1), low, high)

    def merged(self, other: "Moments", share: float) -> "Moments":
        """Of both sets of rows together, where the other has that share of them."""
        mine, theirs = (np.where(each.low < each.high, each.scale, 0) for each in (self, other))
        shift = other.mean - self.mean
        scale = np.hypot.reduce(
            [mine * (1 - share) ** 0.5, theirs * share**0.5, shift * (share - share**2) ** 0.5]
        )
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(self.mean + share * shift, np.where(low < high, scale, 1), low, high)


@final
@dataclass(frozen=True)
class TargetValues:
    """As classes and as quantities, since the task may be chosen only afterwards."""

    rows: int = 0
    labels: Array = field(default_factory=lambda: np.empty(0))
    """Sorted. Past `MOST_CLASSES`, only enough to show that there are too many."""
    totals: Array = field(default_factory=lambda: np.empty(0))
    """The weight of each."""
    moments: Moments | None = None
    """If the values are numbers."""
    last: float = 0.0
    largest_above: float = 0.0
    """The last row's number, and the size of the others, which give away a row of totals."""
    tails: tuple[Tails, ...] = ()
    """For each output, if the values are numbers."""

    @classmethod
    def of(cls, y: Array, weights: Array | None = None) -> "TargetValues":
        """y is (rows, outputs) if it is known to hold quantities."""
        if not len(y) or (weights is not None and not weights.any()):
            return cls(len(y))
        if y.ndim == 2:
            return cls(len(y), moments=Moments.of(y, weights), tails=Tails.of_each(y, weights))
        if y.dtype.kind not in "iuf":
            return cls(len(y), *_counted(y, weights))
        numbers = y.astype(np.float64)
        moments, above = Moments.of(numbers[:, None], weights), np.abs(numbers[:-1]).max(initial=0)
        return cls(
            len(y),
            *_counted(y, weights),
            moments,
            numbers[-1],
            above,
            Tails.of_each(numbers[:, None], weights),
        )

    def merged(self, other: "TargetValues") -> "TargetValues":
        if not (self.moments or len(self.labels)) or not (other.moments or len(other.labels)):
            filled = self if self.moments or len(self.labels) else other
            return replace(filled, rows=self.rows + other.rows)
        rows, counted = self.rows + other.rows, (self.labels, self.totals)
        if 0 < len(self.labels) <= MOST_CLASSES:
            both = np.append(self.labels, other.labels)
            if self.labels.dtype != other.labels.dtype:
                both = label_array(self.labels.tolist() + other.labels.tolist())
            counted = _counted(both, np.append(self.totals, other.totals))
        mine, theirs = self.moments, other.moments
        moments = mine and theirs and mine.merged(theirs, other.rows / rows)
        above = max(self.largest_above, abs(self.last), other.largest_above)
        return TargetValues(
            rows,
            *counted,
            moments,
            other.last,
            above,
            tuple(map(Tails.merged, self.tails, other.tails)),
        )

    def ends_in_total(self) -> bool:
        if self.moments is None or not abs(self.last) > 3 * self.largest_above > 0:
            return False
        return bool(abs(self.moments.mean[0] * self.rows - 2 * self.last) < 1e-3 * abs(self.last))


def _counted(y: Array, weights: Array | None) -> tuple[Array, Array]:
    if len(labels := classes_of(y)) > MOST_CLASSES:
        return labels[: MOST_CLASSES + 1], np.ones(MOST_CLASSES + 1)
    return labels, np.bincount(class_numbers("y", y, labels), weights).astype(np.float64)


@final
@dataclass
class TargetStatistics:
    readings: dict[Form | None, TargetValues]
    """Under each form that has fitted so far. None is for labels."""
    notation: Notation | None = None
    rounded: bool = False
    last_place: str = ""
    wild: list[str] = field(default_factory=list)
    """The first few rows whose target is beyond the limits."""
    spellings: set[str] = field(default_factory=set)
    """Of its numbers, while they are few enough to be classes."""

    @classmethod
    def of(
        cls,
        y: Array | Cells,
        piece: Piece,
        forms: tuple[Form, ...],
        weights: Array | None,
        limits: Array | None,
    ) -> tuple["TargetStatistics", Array]:
        """Also gives which rows have a target. Cells that none of the `forms` fit are labels."""
        self, clean = cls({}), list[Form | None]()
        if isinstance(y, Cells) and forms and not y.is_dictionary:
            self.notation = Notation.of(y, forms + ORDERS)
            clean = [form for form in forms if form in self.notation.clean()]
            clean = [BOOLEAN] if pa.types.is_boolean(y.array.type) else clean
            if clean and y.is_text:
                self.spellings = set(y.texts.filter(y.numeric).unique()[:MOST_CLASSES].to_pylist())
        for form in clean or [None]:
            read = (
                read_target(y, form)
                if isinstance(y, Cells)
                else TargetCells(np.ones(len(y), bool), y)
            )
            rows, self.rounded = np.flatnonzero(read.present), read.rounded
            counted = without_wild(read.values, None if weights is None else weights[rows], limits)
            self.readings[form] = TargetValues.of(read.values, counted)
        if limits is not None:
            wild = np.flatnonzero(are_wild(read.values, limits))[:3]
            self.wild = [f"{np.squeeze(read.values[i])} at {piece.place(rows[i])}" for i in wild]
        self.last_place = piece.place(int(rows[-1])) if len(rows) else ""
        return self, read.present

    def merge(self, other: "TargetStatistics") -> None:
        self.readings = {
            form: values.merged(other.readings[form])
            for form, values in self.readings.items()
            if form in other.readings
        }
        if self.notation and other.notation:
            self.notation.merge(other.notation)
        self.rounded |= other.rounded
        self.spellings |= other.spellings if len(self.spellings) < MOST_CLASSES else set()
        self.wild = (self.wild + other.wild)[:3]
        self.last_place = other.last_place or self.last_place

    def settle(self, context: Context) -> tuple[Form | None, Style]:
        """The form of its numbers, or None for labels."""
        notation, form = self.notation, next(iter(self.readings), None)
        if notation is None or not notation.filled:
            return None if notation and notation.missing_words else form, Style()
        if form is not None:
            return Number.settle(notation, context, Style())
        if set(notation.clean()) & set(ORDERS):
            raise _dates_error(notation.name)
        if not notation.clean() and notation.is_near_miss():
            noun = "dates" if notation.likeliest in ORDERS else "numbers"
            raise notation.refusal(
                noun, could_be_levels=notation.misfits[notation.likeliest].in_file
            )
        return None, Style()
