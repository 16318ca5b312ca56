"""Lists of numbers of one length, such as a sentence's embedding. In a file, [0.1, 0.2]."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, final

import msgspec
import numpy as np
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import (
    CONSTANT,
    NEARLY_CONSTANT,
    Column,
    Empty,
    Feature,
    FeatureType,
    Statistics,
)
from deltaprop.columns.context import Context
from deltaprop.columns.distribution import MIN_SHARED_ROWS, min_shared_rows
from deltaprop.columns.grammar import floats, matches
from deltaprop.columns.notation import MAX_EXAMPLE_CELLS, Example, is_near_miss
from deltaprop.errors import InputError

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_VECTOR_LENGTH = 8192
"""This holds the usual embeddings, and keeps a network's first layer to a workable size."""
MAX_VECTOR_INFLUENCE = 16
"""A longer vector is scaled to the variance of this many columns, so as not to drown the rest."""
MAX_VECTOR_FEATURE = 10.0
"""A scaled number beyond this is an outlier, and is clipped so that it cannot dominate a row."""
MIN_RELATIVE_VARIANCE = 1e-14
"""A smaller variance is the rounding error of the sums, and the numbers are all the same."""
_LIST_ITEM = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN)"
_LIST_PATTERN = rf"^\[\s*{_LIST_ITEM}(?:(?:\s*,\s*|\s+){_LIST_ITEM})*\s*\]$"


def _lists(cells: Cells) -> tuple[Array, Array]:
    """Returns each row's length, and all the numbers of all the rows.

    The length is 0 for a missing cell, and −1 for a cell that is no list of numbers.
    """
    if (lists := cells.lists) is None:
        if not cells.is_text or cells.is_plain:
            return np.where(cells.array.is_null(nan_is_null=True), 0, -1), np.zeros(0)
        fits, misfits = matches(cells.texts, _LIST_PATTERN), ~cells.absent
        misfits &= ~matches(cells.texts, r"^\[\]$")  # An empty list is missing, as a typed one is.
        inner = pc.utf8_trim(pc.if_else(fits, cells.texts, None), "[] \t\r\n")
        lists = pc.split_pattern_regex(inner, r"[\s,]+").take(cells.by_row(np.arange(len(fits))))
        unread = cells.by_row(misfits & ~fits)
    else:
        unread = np.zeros(len(lists), bool)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    return np.where(unread, -1, lengths), floats(pc.list_flatten(lists)).clip(-1e30, 1e30)


@final
@dataclass
class VectorStatistics(Statistics):
    name: str
    examples: dict[int, Example]
    """This has the first cell of each length, where −1 is for a cell that is no list."""
    counts: Counter[int]
    """This counts the cells of each length."""
    sums: Array
    """The three rows have each position's count of numbers, their sum and their sum of squares."""
    extremes: Array
    """These are each position's few lowest numbers and, negated, its few highest."""
    fractional: bool

    def merge(self, other: "VectorStatistics") -> None:
        if other.sums.size and len(self.counts | other.counts) == 1:
            self.sums = self.sums + other.sums if self.counts else other.sums
            both = np.hstack([self.extremes, other.extremes]) if self.counts else other.extremes
            self.extremes = _lowest(both)
        self.fractional |= other.fractional
        self.examples = other.examples | self.examples
        self.counts += other.counts

    def is_promising(self) -> bool:
        return self.usual_length > 0

    @property
    def usual_length(self) -> int:
        return max(self.counts.keys() - {-1}, key=self.counts.__getitem__, default=0)

    def refusal(self, could_be_levels: bool) -> InputError:
        """Returns an error that names a cell which lacks the commonest length."""
        usual = self.usual_length
        misfit = next(each for length, each in self.examples.items() if length != usual)
        noun = f"lists of {usual:,} numbers" if usual else Vector.noun
        return misfit.refusal(self.name, noun, could_be_levels)


@final
class Vector(Column, frozen=True, tag="vector"):
    means: Array = msgspec.field(default_factory=lambda: np.zeros(0))
    factors: Array = msgspec.field(default_factory=lambda: np.zeros(0))

    noun: ClassVar[str] = "lists of numbers"

    def __post_init__(self) -> None:
        if self.means.ndim != 1 or self.means.shape != self.factors.shape:
            raise ValueError("a vector needs a mean and a factor for each of its numbers")

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> VectorStatistics | None:
        if cells.lists is None and not (
            cells.is_text and (in_full or cells.is_blank or _opens(cells))
        ):
            return None
        lengths, numbers = _lists(cells)
        found = zip(*np.unique(lengths, return_index=True, return_counts=True), strict=True)
        fractional = bool((numbers > np.floor(numbers)).any())
        statistics = VectorStatistics(
            cells.name, {}, Counter(), np.zeros(0), np.zeros(0), fractional
        )
        for length, row, count in found:
            if length:
                what = f"a list of {length:,} numbers" if length > 0 else None
                statistics.examples[int(length)] = Example.at(cells, int(row), what)
                statistics.counts[int(length)] = int(count)
        if cls.claims(statistics):
            numbers = numbers.reshape(-1, lengths.max())
            powers = (~np.isnan(numbers), numbers, numbers**2)
            statistics.sums = np.array([np.nansum(each, axis=0) for each in powers])
            statistics.extremes = np.array([_lowest(sign * numbers[None])[0] for sign in (1, -1)])
        return statistics

    @classmethod
    def claims(cls, statistics: VectorStatistics) -> bool:
        return len(statistics.counts) == 1 and -1 not in statistics.counts

    @classmethod
    def check_unclaimed(cls, statistics: VectorStatistics, context: Context) -> None:
        filled, fits = statistics.counts.total(), statistics.counts[statistics.usual_length]
        # Lists are taken to be all distinct, so those of whole numbers may be tags, as codes are.
        many = MAX_EXAMPLE_CELLS
        if fits and is_near_miss(filled, fits, many, many, statistics.fractional):
            raise statistics.refusal(could_be_levels=True)

    @classmethod
    def learn(cls, name: str, statistics: VectorStatistics, rows: int, context: Context) -> Column:
        if not statistics.counts:
            return Empty(name)
        if not cls.claims(statistics):
            raise statistics.refusal(could_be_levels=False)
        means, squares = statistics.sums[1:] / statistics.sums[0].clip(min=1)
        if (length := len(means)) > MAX_VECTOR_LENGTH:
            raise InputError(
                f"Column {name!r} has lists of {length:,} numbers; "
                f"the limit is {MAX_VECTOR_LENGTH:,}."
            )
        # The mean and the variance of a position that few rows differ in would give those away.
        rank = min(min_shared_rows(rows), statistics.extremes.shape[1]) - 1
        low, negated_high = statistics.extremes[:, rank]
        variances = squares - means**2
        if not (varies := variances > MIN_RELATIVE_VARIANCE * squares).any():
            return cls(name, CONSTANT)
        if not (varies := varies & (low < -negated_high)).any():
            return cls(name, NEARLY_CONSTANT)
        factors = np.sqrt(
            varies * min(MAX_VECTOR_INFLUENCE / length, 1) / np.where(varies, variances, 1)
        )
        return cls(name, f"lists of {length:,} numbers", np.where(varies, means, 0), factors)

    @property
    def is_measured(self) -> bool:
        return True

    @property
    def onnx_width(self) -> int:
        return max(len(self.means), 1)

    @property
    def features(self) -> list[Feature]:
        return [Feature(FeatureType.DIRECT)] * len(self.means)

    def encode(self, cells: Cells) -> list[Array]:
        """Returns each position's standardised numbers. A missing number becomes the mean."""
        return list(self._scaled(cells)[1].T)

    def _scaled(self, cells: Cells) -> tuple[Array, Array]:
        (lengths, numbers), length = _lists(cells), len(self.means)
        if (wrong := (lengths != 0) & (lengths != length)).any():
            row = int(wrong.argmax())
            what = "no list of numbers" if lengths[row] < 0 else f"{lengths[row]:,} numbers"
            found = cells.piece.has(row, self.name, what)
            raise InputError(f"{found}, but in training each cell had {length:,}.")
        scaled = np.zeros((len(lengths), length), np.float32)
        given = (numbers.reshape(-1, length) - self.means) * self.factors
        scaled[lengths > 0] = np.nan_to_num(given.clip(-MAX_VECTOR_FEATURE, MAX_VECTOR_FEATURE))
        return lengths, scaled

    def measures(self, cells: Cells) -> Array:
        """Returns each list's distance from the mean list, over the usual one, or NaN for none."""
        usual = np.count_nonzero(self.factors) * min(MAX_VECTOR_INFLUENCE / len(self.means), 1)
        lengths, scaled = self._scaled(cells)
        return np.where(lengths > 0, np.sqrt(np.square(scaled).sum(axis=1) / usual), np.nan)

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        known = graph("Where", graph("Equal", self.name, self.name), self.name, self.means)
        scaled = graph(
            "Clip",
            graph("Mul", graph("Sub", known, self.means), self.factors),
            -MAX_VECTOR_FEATURE,
            MAX_VECTOR_FEATURE,
        )
        return [graph("Gather", scaled, [place], axis=1) for place in range(len(self.means))]


def _lowest(numbers: Array) -> Array:
    """Returns the few lowest numbers along the second axis, in rising order and with NaN last."""
    if numbers.shape[1] > MIN_SHARED_ROWS:
        numbers = np.partition(numbers, MIN_SHARED_ROWS, axis=1)[:, :MIN_SHARED_ROWS]
    return np.sort(numbers, axis=1)


def _opens(cells: Cells) -> bool:
    """Returns whether one of the first texts starts as a list does."""
    return not cells.is_plain and bool(pc.any(pc.starts_with(cells.texts[:50], "[")).as_py())
