"""What one pass learns about the target, in bounded memory. An objective starts from it."""

from dataclasses import dataclass, field, replace
from typing import Any, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Context
from deltaprop.columns.grammar import BOOLEAN, CLOCK, DECIMALS, ORDERS, Form
from deltaprop.columns.notation import Notation
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric, Style
from deltaprop.columns.piece import Piece
from deltaprop.columns.quantity import Quantity
from deltaprop.columns.time_of_day import TimeOfDay
from deltaprop.labels import class_numbers, classes_of, label_array
from deltaprop.tabular.data.outliers import Tails, are_outliers, weights_without_outliers
from deltaprop.tabular.data.target import TargetCells, dates_error, read_target

MAX_CLASSES = 2_000
"""A target with more labels is far more likely to be an identifier or a quantity."""
MIN_TOTAL_RATIO, TOTAL_TOLERANCE = 3, 1e-3
"""A total is several times any row above it, and is their sum but for rounding."""


@final
class Moments(msgspec.Struct, frozen=True, eq=False):
    """The mean, scale and range of a numeric target. Each array has an entry for each output."""

    mean: Array
    scale: Array
    """This is the standard deviation, or 1 for a constant."""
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
        """Return the moments of both sets of rows, of which the other holds that `share`."""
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
    """The target both as classes and as numbers, since the task may be chosen only afterwards."""

    rows: int = 0
    labels: Array = field(default_factory=lambda: np.empty(0))
    """The labels are sorted. Past `MAX_CLASSES`, one more is kept to show the excess."""
    totals: Array = field(default_factory=lambda: np.empty(0))
    """This is the total weight of each label."""
    moments: Moments | None = None
    """The moments and the tails are known only if the values are numbers."""
    last: float = 0.0
    largest_above: float = 0.0
    """The last row's number and the largest above it show whether that row is a total."""
    tails: tuple[Tails, ...] = ()

    @classmethod
    def of(cls, y: Array, weights: Array | None = None) -> "TargetValues":
        """y has the shape (rows, outputs) if the task is known to be regression."""
        if not len(y) or (weights is not None and not weights.any()):
            return cls(len(y))
        if y.ndim == 2:
            return cls(len(y), moments=Moments.of(y, weights), tails=Tails.of_each(y, weights))
        if y.dtype.kind not in "iuf":
            return cls(len(y), *_counted(y, weights))
        numbers = y.astype(np.float64)
        moments, above = Moments.of(numbers[:, None], weights), np.abs(numbers[:-1]).max(initial=0)
        tails = Tails.of_each(numbers[:, None], weights)
        return cls(len(y), *_counted(y, weights), moments, numbers[-1], above, tails)

    def merged(self, other: "TargetValues") -> "TargetValues":
        if not (self.moments or len(self.labels)) or not (other.moments or len(other.labels)):
            filled = self if self.moments or len(self.labels) else other
            return replace(filled, rows=self.rows + other.rows)
        rows, counted = self.rows + other.rows, (self.labels, self.totals)
        if 0 < len(self.labels) <= MAX_CLASSES:
            both = np.append(self.labels, other.labels)
            if self.labels.dtype != other.labels.dtype:
                both = label_array(self.labels.tolist() + other.labels.tolist())
            counted = _counted(both, np.append(self.totals, other.totals))
        mine, theirs = self.moments, other.moments
        moments = mine and theirs and mine.merged(theirs, other.rows / rows)
        above = max(self.largest_above, abs(self.last), other.largest_above)
        tails = tuple(map(Tails.merged, self.tails, other.tails))
        return TargetValues(rows, *counted, moments, other.last, above, tails)

    def ends_in_total(self) -> bool:
        if self.moments is None or not abs(self.last) > MIN_TOTAL_RATIO * self.largest_above > 0:
            return False
        sum_above = self.moments.mean[0] * self.rows - self.last
        return bool(abs(sum_above - self.last) < TOTAL_TOLERANCE * abs(self.last))


def _counted(y: Array, weights: Array | None) -> tuple[Array, Array]:
    if len(labels := classes_of(y)) > MAX_CLASSES:
        return labels[: MAX_CLASSES + 1], np.ones(MAX_CLASSES + 1)
    return labels, np.bincount(class_numbers("y", y, labels), weights).astype(np.float64)


@final
@dataclass
class TargetStatistics:
    readings: dict[Form | None, TargetValues]
    """The target is read in each form that has fitted so far. The key None is for labels."""
    notation: Notation | None = None
    rounded: bool = False
    last_place: str = ""
    outliers: list[str] = field(default_factory=list)
    """These describe the first few rows whose target is beyond the limits."""
    outlier_count: int = 0
    spellings: set[str] = field(default_factory=set)
    """These are the numbers as they were written, while they are few enough to be classes."""
    by_kind: dict[type[Numeric], Any] = field(default_factory=dict)
    """Text that is not plain numbers may be a quantity or a time, by the rules for a feature."""

    @classmethod
    def of(
        cls,
        y: Array | Cells,
        piece: Piece,
        forms: tuple[Form, ...],
        weights: Array | None,
        limits: Array | None,
    ) -> tuple["TargetStatistics", Array]:
        """Also return which rows have a target. Cells that none of the `forms` fit are labels."""
        self, clean = cls({}), list[Form | None]()
        if len(forms) == 1 and forms[0].suffix:
            clean = [*forms]  # An earlier pass has found the unit, and checked every cell.
        elif isinstance(y, Cells) and forms and not y.is_dictionary:
            if y.is_text and CLOCK in forms:
                self.by_kind = {kind: kind.gather(y, True) for kind in (Quantity, TimeOfDay)}
            self.notation = Notation.of(y, forms + ORDERS)
            clean = [form for form in forms if form in self.notation.clean()]
            clean = [BOOLEAN] if pa.types.is_boolean(y.array.type) else clean
            if clean and y.is_text:
                self.spellings = set(y.texts.filter(y.numeric).unique()[:MAX_CLASSES].to_pylist())
        for form in clean or [None]:
            read = (
                read_target(y, form)
                if isinstance(y, Cells)
                else TargetCells(np.ones(len(y), bool), y)
            )
            rows, self.rounded = np.flatnonzero(read.present), read.rounded
            counted = weights_without_outliers(
                read.values, None if weights is None else weights[rows], limits
            )
            self.readings[form] = TargetValues.of(read.values, counted)
        if limits is not None:
            far = np.flatnonzero(are_outliers(read.values, limits))
            far = far if weights is None else far[weights[rows[far]] > 0]
            self.outlier_count, far = len(far), far[:3]
            self.outliers = [f"{np.squeeze(read.values[i])} at {piece.place(rows[i])}" for i in far]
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
        self.by_kind = {
            k: mine for k, mine in self.by_kind.items() if mine and other.by_kind.get(k)
        }
        for kind, mine in self.by_kind.items():
            mine.merge(other.by_kind[kind])
        self.rounded |= other.rounded
        self.spellings |= other.spellings if len(self.spellings) < MAX_CLASSES else set()
        self.outlier_count += other.outlier_count
        self.outliers = (self.outliers + other.outliers)[:3]
        self.last_place = other.last_place or self.last_place

    def proven(self) -> list[Form]:
        return self.notation.proven() if self.notation else []

    def settle(self, context: Context) -> tuple[Form | None, Style]:
        """Return the form of the target's numbers, or None for labels, and its style."""
        notation, form = self.notation, next(iter(self.readings), None)
        if notation is None or not notation.filled:
            return None if notation and notation.missing_words else form, Style()
        others = {
            kind: seen for kind, seen in self.by_kind.items() if seen and form not in DECIMALS
        }
        for kind, statistics in others.items():
            if kind.claims(statistics):
                return kind.settle_target(statistics, context)
        if form is not None:
            return Number.settle(notation, context, Style())
        if notation.likeliest in ORDERS and notation.only_seasons:
            return None, Style()
        if set(notation.clean()) & set(ORDERS):
            raise dates_error(notation.name)
        if not notation.clean() and notation.is_near_miss():
            noun = "dates" if notation.likeliest in ORDERS else "numbers"
            raise notation.refusal(
                noun, could_be_levels=notation.misfits[notation.likeliest].in_file
            )
        for kind, statistics in others.items():
            kind.check_unclaimed(statistics, context)
        return None, Style()
