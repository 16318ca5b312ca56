"""Categories: words, codes, and whatever no other kind claims."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, final

import msgspec
import numpy as np
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import (
    CONSTANT,
    Column,
    Empty,
    Feature,
    FeatureType,
    Statistics,
)
from deltaprop.columns.context import Context
from deltaprop.columns.distribution import can_learn_missing, min_shared_rows
from deltaprop.columns.grammar import matches, moment, spelled
from deltaprop.columns.terms import PHRASE
from deltaprop.text import usual_spellings

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_CATEGORY_LEVELS = 200_000
"""Each level has a row in every network's tables, so more would make a model too large."""
MAX_COUNTED_CHARACTERS = 10_000_000
"""This keeps a column's counts to tens of megabytes, which is text enough for a vocabulary."""
MIN_RECURRING_CODE_SHARE = 0.25
"""If fewer rows have a code that recurs, the codes would teach next to nothing as levels."""
MAX_LEVELS_OF_ONE_TABLE = 8
"""One embedding table is wide enough to tell this many levels apart, and more get a second."""
MAX_NUMERIC_LEVEL_LENGTH = 40
"""No numeric dtype prints a longer value, so a longer level is no number in another dtype."""
MIN_CUSTOMERS, MAX_CUSTOMER_SHARE = 30, 0.1
"""New levels are likely only in a column that has many, none of which holds many of the rows."""
BINARY_LEVEL_SIGNS = np.array([0.0, -1.0, 1.0])
"""A category with two levels is one feature, which has these values for the codes 0, 1 and 2."""

_PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d.*)?")


@final
@dataclass
class LevelCounts(Statistics):
    """Counts the rows that have each distinct cell. Missing cells count as None."""

    declared: bool
    """This is true if the cells have a categorical dtype."""
    zero_led: bool
    """This is true if some cell is digits with a leading zero, as a postcode may be."""
    counts: Counter[str | None] = field(default_factory=Counter)
    complete: bool = True
    characters: int = 0
    """This is the total length of the levels that `merge` has added."""

    def merge(self, other: "LevelCounts") -> None:
        self.declared |= other.declared
        self.zero_led |= other.zero_led
        self.complete &= other.complete
        self.characters += sum(len(each or "") for each in other.counts.keys() - self.counts.keys())
        self.counts.update(other.counts)
        excess = max(
            len(self.counts) / MAX_CATEGORY_LEVELS, self.characters / MAX_COUNTED_CHARACTERS
        )
        if excess > 2:  # Pruning is slow, so it waits until the counts are twice their limit.
            self.counts = Counter(dict(self.counts.most_common(int(len(self.counts) / excess))))
            self.characters = sum(len(level or "") for level in self.counts)


class Category(Column, frozen=True, tag="category"):
    """A column whose cells are levels, each with a code that picks a row of an embedding."""

    levels: tuple[str | None, ...] = ()
    """The levels' codes start at 1, and None is a missing value. Rare and unseen levels share 0."""
    tables: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    """The column has this many embedding tables. Two levels need none, because they become ±1."""
    padded: tuple[str, ...] = ()
    """These are the levels' other spellings, such as with spaces, which ONNX must have listed."""

    onnx_dtype: ClassVar[Any] = object

    def __post_init__(self) -> None:
        if len(self.levels) > 2 and not self.tables:
            raise ValueError("more than two levels need a table")

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> LevelCounts:
        if cells.lists is not None and not in_full:
            return LevelCounts(declared=False, zero_led=False, complete=False)
        digits: Any = cells.texts.filter(pc.ascii_is_decimal(cells.texts)) if cells.is_text else []
        zero_led = len(digits) > 0 and bool(
            matches(digits.filter(pc.starts_with(digits, "0")), "..").any()
        )
        statistics = LevelCounts(cells.is_dictionary, zero_led)
        # Counting values by their spelling is slow, and seldom turns out to be needed.
        if not (in_full or zero_led) and (
            not cells.is_text or (cells.numeric.any() and (cells.numeric | cells.absent).all())
        ):
            statistics.complete = False
            return statistics
        names, places = cells.levels()
        for name, count in zip(names, np.bincount(places).tolist(), strict=True):
            statistics.counts[name] += count
        return statistics

    @classmethod
    def claims(cls, statistics: LevelCounts) -> bool:
        if statistics.declared or not statistics.zero_led:
            return statistics.declared
        counts = [count for level, count in statistics.counts.items() if level]
        recurring = sum(count for count in counts if count > 1)
        return not statistics.complete or recurring >= MIN_RECURRING_CODE_SHARE * sum(counts)

    @classmethod
    def learn(cls, name: str, statistics: LevelCounts, rows: int, context: Context) -> Column:
        return cls(name, "").relearned(statistics, rows)

    def relearned(self, statistics: LevelCounts, rows: int) -> Column:
        name = self.name
        counts = Counter[str]()
        for spelling, count in statistics.counts.items():
            counts[(spelling or "").strip()] += count
        missing = counts.pop("", 0)
        usual = {} if all(map(str.isascii, counts)) else usual_spellings(counts)
        for spelling in [each for each in usual if usual[each] != each]:
            counts[usual[spelling]] += counts.pop(spelling)
        if not counts:
            return Empty(name)
        if len(counts) == 1 and not missing:
            return Category(name, CONSTANT)
        # A level that occurs once can only be memorised, and a rare phrase would give a row away.
        recurring = (
            level
            for level, count in counts.items()
            if count > 1 and (count >= min_shared_rows(rows) or not PHRASE.search(level))
        )
        kept = sorted(recurring, key=lambda level: (-counts[level], level))[:MAX_CATEGORY_LEVELS]
        if not kept and len(counts) > 1:
            rare = (
                "it is different in every row"
                if max(counts.values()) == 1
                else "every level is rare"
            )
            return Category(name, f"left out: {rare}")
        notes = [f"{len(counts):,} levels"]
        notes += [f"{len(counts) - len(kept):,} too rare to learn"] * (len(kept) < len(counts))
        notes += [f"{missing:,} missing"] * (missing > 0)
        has_gaps = missing > 0 and (len(kept) < 2 or can_learn_missing(missing, rows))
        levels, known = (*kept, *[None] * has_gaps), {"", *kept}
        padded = (
            s
            for s in statistics.counts
            if s and s not in known and usual.get(s.strip(), s.strip()) in known
        )
        tables = 0 if len(levels) <= 2 else 1 if len(levels) <= MAX_LEVELS_OF_ONE_TABLE else 2
        return Category(name, "; ".join(notes), levels, tables, tuple(sorted(padded)))

    @property
    def known_words(self) -> Sequence[str | None]:
        return self.levels

    @property
    def features(self) -> list[Feature]:
        codes = [Feature(FeatureType.CODE, len(self.levels) + 1)] * self.tables
        return codes or [Feature(FeatureType.DIRECT)] * bool(self.levels)

    def encode(self, cells: Cells) -> list[Array]:
        names, places = cells.levels()
        codes = self.codes(names)[places]
        return [codes] * self.tables or [BINARY_LEVEL_SIGNS[codes]]

    def encode_one(self, cell: Any) -> list[float] | None:
        if type(cell) is not str or not (code := self._exact.get(cell)):
            return None
        return [code] * self.tables or [BINARY_LEVEL_SIGNS[code]]

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        return self.export_codes(graph, self.name, missing)

    def export_codes(self, graph: "Graph", cells: str, missing: tuple[str, ...]) -> list[str]:
        keys = {key or "": key for key in (*self.levels, *self.padded)} | dict.fromkeys(missing)
        numbers = self.codes(list(keys.values())).tolist()
        codes = graph.labels(cells, dict(zip(keys, numbers, strict=True)))
        return [codes] * self.tables or [graph("Gather", BINARY_LEVEL_SIGNS, codes)]

    def codes(self, names: Sequence[str | None]) -> Array:
        """Returns the code of each level, by its exact spelling or else by a loose one."""
        exact = self._exact
        return np.array([exact.get(name) or self._nearest(name or "") for name in names], np.int32)

    def _nearest(self, name: str) -> int:
        code = self._exact.get(name.strip() or None)
        return code or (self._loose.get(_loose_spelling(name), 0) if name else 0)

    @cached_property
    def _exact(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels, 1)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {
            _loose_spelling(level): code for level, code in reversed(self._exact.items()) if level
        }


def _loose_spelling(level: str) -> str:
    """Returns one spelling for "1", "1.0", "01" and "True", which differ only by dtype."""
    level = unicodedata.normalize("NFKC", level).strip()
    lower = {"true": "1", "false": "0"}.get(level.lower(), level.lower())
    if _ISO_DATE.fullmatch(lower) and not np.isnan(seconds := moment(lower, "ymd")):
        return f"{seconds} s"
    if len(lower) > MAX_NUMERIC_LEVEL_LENGTH or not _PLAIN_NUMBER.fullmatch(lower):
        return level
    if lower.lstrip("+-").isdecimal():
        return str(int(lower))
    value = float(lower)
    # A fraction keeps only the seven digits that float32 has.
    return spelled(value if value.is_integer() else float(f"{value:.7g}"))
