"""How a column becomes the cells that an embedding reads, as decided from its census."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.cells import Kind, loosely
from deltaprop.tabular.census import CYCLES, MOST_LEVELS, Distribution, Tally

MOST_BINS = 256
LEAST_COMMON = 10
"""The rows that a value needs, for a row of its own in a table."""


@final
@dataclass(frozen=True, eq=False)
class Number:
    """A number column, or one part of a date."""

    part: str
    median: float
    spread: float
    edges: Array
    """Quantiles, for the curve. With only two, there is no curve."""
    has_gaps: bool
    common: Array
    """Values that recur so often that they may mean something of their own."""

    @property
    def curved(self) -> bool:
        return len(self.edges) > 2

    def scaled(self, values: Array) -> Array:
        """u, which goes smoothly to ±3, so that no outlier can dominate."""
        with np.errstate(over="ignore"):
            u = ((values - self.median) / self.spread).clip(-1e6, 1e6)
        return np.asarray(u / np.sqrt(1 + u * u / 9))

    def position(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.edges, np.linspace(0, 1, len(self.edges))))

    def code(self, values: Array) -> Array:
        """A value is still the common one after float32, a spreadsheet or a sum has rounded it."""
        place = np.searchsorted(self.common, values).clip(max=len(self.common) - 1)
        keys, codes = self.rounded
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        near = np.searchsorted(keys, narrow)
        nearly = np.where(keys[near] == narrow, codes[near], 0)
        return np.where(self.common[place] == values, place + 1, nearly)

    @cached_property
    def rounded(self) -> tuple[Array, Array]:
        """The common values in float32, and their codes. Infinity ends them, with the code 0."""
        # Larger ones would take in the next cent after a round sum, or another date or identifier.
        small = np.flatnonzero(np.abs(self.common) < np.where(self.common % 1, 2**23, 2**16))
        keys, first = np.unique(self.common[small].astype(np.float32), return_index=True)
        return np.append(keys, np.float32(np.inf)), np.append(small[first] + 1, 0)


@final
@dataclass(frozen=True, eq=False)
class Category:
    levels: tuple[str | None, ...]
    """Their codes start at 1. Rare and unseen levels share the code 0."""
    tables: int
    """How many it picks a row from. Two levels need none: they are ±1."""

    def codes(self, names: Sequence[str | None]) -> Array:
        exact = self._exact
        return np.array(
            [
                exact.get(name) or (0 if name is None else self._loose.get(loosely(name), 0))
                for name in names
            ],
            np.int32,
        )

    @cached_property
    def _exact(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels, 1)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {
            loosely(level): code
            for level, code in reversed(self._exact.items())
            if level is not None
        }


@final
@dataclass(frozen=True, eq=False)
class Column:
    """A column that is left out has neither numbers nor a category."""

    name: str
    kind: Kind
    note: str
    numbers: tuple[Number, ...] = ()
    category: Category | None = None

    @property
    def used(self) -> bool:
        return bool(self.numbers or self.category)


def column_from(name: str, tally: Tally, rows: int) -> Column:
    if tally.kind == "category":
        return _category_column(name, tally, rows)
    whole = tally.parts.get("value")
    if whole is None or not len(whole.values):
        return Column(name, "empty", "left out: it is empty")
    gaps = rows - round(whole.counts.sum())
    if whole.low == whole.high and not gaps:
        return Column(name, tally.kind, "left out: it is the same in every row")
    numbers = [_number("value", whole, gaps > 0)]
    numbers += [
        _number(part, tally.parts[part], False)
        for part, period in CYCLES.items()
        if part in tally.parts
        and len(tally.parts[part].values) > 1
        and whole.high - whole.low > period
    ]
    notes = (
        [f"from {whole.low:g} to {whole.high:g}"]
        if tally.kind == "number"
        else ["as " + ", ".join(["trend", *(n.part for n in numbers[1:])])]
    )
    return Column(
        name, tally.kind, "; ".join(notes + [f"{gaps:,} missing"] * (gaps > 0)), tuple(numbers)
    )


def _number(part: str, seen: Distribution, has_gaps: bool) -> Number:
    low, median, high = seen.quantiles(np.array([0.25, 0.5, 0.75])).tolist()
    spread = high - low
    if not spread and (others := seen.values != median).any():
        # Most rows share one value, so the others set the scale.
        distances = np.abs(seen.values[others] - median)
        spread = float(
            np.quantile(distances, 0.9, weights=seen.counts[others], method="inverted_cdf")
        )
    rows = float(seen.counts.sum())
    # The cap keeps a value that fills most rows from taking most of the knots.
    inner = seen.quantiles(np.arange(1, MOST_BINS) / MOST_BINS, most_count=max(rows / 32, 1))
    edges = np.unique([seen.low, *inner, seen.high])
    # With few values, each already has a knot of its own.
    common = seen.values[(seen.counts >= max(LEAST_COMMON, rows / 2000)) & (len(seen.values) > 32)]
    return Number(part, median, spread or 1.0, edges, has_gaps, common)


def _category_column(name: str, tally: Tally, rows: int) -> Column:
    counts = tally.levels.copy()
    gaps = counts.pop(None, 0)
    if not counts:
        return Column(name, "empty", "left out: it is empty")
    if len(counts) == 1 and not gaps:
        return Column(name, "category", "left out: it is the same in every row")
    # A level that occurs once can only be memorised.
    ranked = sorted(
        (level for level in counts if counts[level] > 1), key=lambda level: (-counts[level], level)
    )
    if not ranked and len(counts) > 1:
        return Column(name, "category", "left out: it is different in every row")
    kept = ranked[:MOST_LEVELS]
    notes = [f"{len(counts):,} levels"]
    notes += [f"{len(counts) - len(kept):,} too rare to learn"] * (len(kept) < len(counts))
    notes += [f"{gaps:,} missing"] * (gaps > 0)
    levels = (*kept, *[None] * (gaps > 0))
    tables = 0 if len(levels) <= 2 else 1 if len(levels) <= 8 else 2
    return Column(name, "category", "; ".join(notes), category=Category(levels, tables))
