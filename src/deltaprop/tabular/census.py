"""What the columns hold, gathered a piece at a time in bounded memory. Censuses can be merged."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.tabular.cells import GAPS, Kind, kind_of, levels_of, numbers_of

MOST_VALUES = 1 << 14
MOST_LEVELS = 200_000
DAY = 86_400.0
CYCLES = {"time of day": DAY, "day of week": 7 * DAY, "time of year": 365.2425 * DAY}


def part_of(values: Array, part: str) -> Array:
    """The value itself, or its place in one of a date's cycles."""
    if part not in CYCLES:
        return values
    within = values - np.floor(values / CYCLES[part]) * CYCLES[part]
    return np.asarray(within if part == "time of day" else np.floor(within / DAY))


@final
@dataclass
class Distribution:
    """Distinct values and their counts; past `MOST_VALUES`, a stand-in for each run of them."""

    values: Array = field(default_factory=lambda: np.empty(0))
    counts: Array = field(default_factory=lambda: np.empty(0))
    low: float = math.inf
    high: float = -math.inf
    gaps: int = 0

    @classmethod
    def of(cls, cells: Array) -> "Distribution":
        present = cells[~np.isnan(cells)] + 0.0  # −0 is 0.
        values, counts = _thinned(*np.unique(present, return_counts=True))
        limits = present.min(initial=math.inf), present.max(initial=-math.inf)
        return cls(values, counts, float(limits[0]), float(limits[1]), len(cells) - len(present))

    def merge(self, other: "Distribution") -> None:
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        self.values, self.counts = _thinned(
            values, np.bincount(places, np.append(self.counts, other.counts))
        )
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.gaps += other.gaps

    def quantiles(self, shares: Array, most_count: float = math.inf) -> Array:
        """No value counts more than `most_count` times."""
        totals = np.minimum(self.counts, most_count).cumsum()
        return np.asarray(
            self.values[np.searchsorted(totals, shares * totals[-1]).clip(max=len(totals) - 1)]
        )


def _thinned(values: Array, counts: Array) -> tuple[Array, Array]:
    if len(values) <= MOST_VALUES:
        return values, counts
    totals = counts.cumsum()
    runs = MOST_VALUES // 2
    middles = np.searchsorted(totals, (np.arange(runs) + 0.5) * totals[-1] / runs)
    kept, repeats = np.unique(middles, return_counts=True)
    return values[kept], repeats * totals[-1] / runs


@final
@dataclass
class Tally:
    """One column's census."""

    kind: Kind = "empty"
    parts: dict[str, Distribution] = field(default_factory=dict)
    levels: Counter[str | None] = field(default_factory=Counter)

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray, kind: Kind) -> "Tally":
        tally = cls(kind)
        if kind == "category":
            names, places = levels_of(column)
            for level, count in zip(
                names, np.bincount(places, minlength=len(names)).tolist(), strict=True
            ):
                tally.levels[level] += count
        elif kind != "empty":
            values = numbers_of(name, column, kind)
            for part in ("value", *(CYCLES if kind == "date" else ())):
                tally.parts[part] = Distribution.of(part_of(values, part))
        return tally

    def _has_only_gaps(self) -> bool:
        """A piece with nothing but "?" or "NA" leaves it to the others to say what those are."""
        return not self.parts and all(
            level is None or level.strip().lower() in GAPS for level in self.levels
        )

    def merge(self, name: str, other: "Tally") -> None:
        if self.kind != other.kind and self._has_only_gaps() and other.kind != "empty":
            self.kind = other.kind
        elif self.kind != other.kind and not other._has_only_gaps():
            raise ValueError(
                f"Column {name!r} is of the kind {self.kind} in one piece of the data and "
                f"{other.kind} in another. If it holds codes or words, list it in `categorical`. "
                "If not, convert it to numbers or dates."
            )
        for part, distribution in other.parts.items():
            self.parts.setdefault(part, Distribution()).merge(distribution)
        self.levels.update(other.levels)
        if len(self.levels) > 2 * MOST_LEVELS:
            self.levels = Counter(dict(self.levels.most_common(MOST_LEVELS)))


@final
@dataclass
class Census:
    rows: int = 0
    tallies: dict[str, Tally] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pa.Table, categorical: frozenset[str] = frozenset()) -> "Census":
        census = cls(table.num_rows)
        for name, column in zip(table.column_names, table.columns, strict=True):
            kind = "category" if name in categorical else kind_of(name, column)
            census.tallies[name] = Tally.of(name, column, kind)
        return census

    def merge(self, other: "Census") -> None:
        self.rows += other.rows
        for name, tally in other.tallies.items():
            self.tallies.setdefault(name, Tally()).merge(name, tally)
