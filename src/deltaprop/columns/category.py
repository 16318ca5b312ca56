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
    Unseen,
)
from deltaprop.columns.context import Context
from deltaprop.columns.grammar import matches, moment, spelled
from deltaprop.text import quoted, usual_spellings

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MOST_LEVELS = 200_000
MOST_CHARACTERS = 10_000_000
SIGNS = np.array([0.0, -1.0, 1.0])
"""What the codes of a category with two levels become."""

_PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d.*)?")


@final
@dataclass
class LevelCounts(Statistics):
    declared: bool
    """By a categorical dtype."""
    zero_led: bool
    """Whether a cell is digits with a leading zero, as a postcode may be."""
    counts: Counter[str | None] = field(default_factory=Counter)
    complete: bool = True
    characters: int = 0
    """Of the levels that `merge` has added."""

    def merge(self, other: "LevelCounts") -> None:
        self.declared |= other.declared
        self.zero_led |= other.zero_led
        self.complete &= other.complete
        self.characters += sum(len(each or "") for each in other.counts.keys() - self.counts.keys())
        self.counts.update(other.counts)
        if (excess := max(len(self.counts) / MOST_LEVELS, self.characters / MOST_CHARACTERS)) > 2:
            self.counts = Counter(dict(self.counts.most_common(int(len(self.counts) / excess))))
            self.characters = sum(len(level or "") for level in self.counts)


class Category(Column, frozen=True, tag="category"):
    levels: tuple[str | None, ...] = ()
    """Their codes start at 1, and None is a missing value. Rare and unseen levels share 0."""
    tables: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    """How many it picks a row from. Two levels need none: they are ±1."""
    padded: tuple[str, ...] = ()
    """Other spellings of the levels, as with spaces around them, which ONNX cannot match."""

    onnx_dtype: ClassVar[Any] = object

    def __post_init__(self) -> None:
        if len(self.levels) > 2 and not self.tables:
            raise ValueError("more than two levels need a table")

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> LevelCounts:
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
        # Codes that hardly ever recur would teach nothing as levels.
        counts = [count for level, count in statistics.counts.items() if level]
        return not statistics.complete or 4 * sum(n for n in counts if n > 1) >= sum(counts)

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
        # A level that occurs once can only be memorised.
        recurring = (level for level, count in counts.items() if count > 1)
        kept = sorted(recurring, key=lambda level: (-counts[level], level))[:MOST_LEVELS]
        if not kept and len(counts) > 1:
            return Category(name, "left out: it is different in every row")
        notes = [f"{len(counts):,} levels"]
        notes += [f"{len(counts) - len(kept):,} too rare to learn"] * (len(kept) < len(counts))
        notes += [f"{missing:,} missing"] * (missing > 0)
        levels, known = (*kept, *[None] * (missing > 0)), {"", *kept}
        padded = (
            s
            for s in statistics.counts
            if s and s not in known and usual.get(s.strip(), s.strip()) in known
        )
        tables = 0 if len(levels) <= 2 else 1 if len(levels) <= 8 else 2
        return Category(name, "; ".join(notes), levels, tables, tuple(sorted(padded)))

    def unseen(self, cells: Cells) -> Unseen:
        names, places = cells.levels()
        filled = np.array([name is not None for name in names], bool)
        new = filled & (self.codes(names) == 0)
        levels = [name for name, is_new in zip(names, new, strict=True) if name and is_new]
        return Unseen(levels[:2], int(new[places].sum()), int(filled[places].sum()))

    def drift(self, new: Unseen) -> str | None:
        """Some unseen levels are usual. With only those, the column was recoded."""
        if new.rows < new.filled or len(new.examples) < 2:
            return None
        return (
            f"No level of column {quoted(self.name)} was learned in training, so the model cannot "
            f"tell them apart. It has {quoted(new.examples[0])}, where training had levels such "
            f"as {quoted(self.levels[0])}."
        )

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
        return [codes] * self.tables or [SIGNS[codes]]

    def encode_one(self, cell: Any) -> list[float] | None:
        if type(cell) is not str or not (code := self._exact.get(cell)):
            return None
        return [code] * self.tables or [SIGNS[code]]

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        keys = {key or "": key for key in (*self.levels, *self.padded)} | dict.fromkeys(missing)
        numbers = self.codes(list(keys.values())).tolist()
        codes = graph.labels(self.name, dict(zip(keys, numbers, strict=True)))
        return [codes] * self.tables or [graph("Gather", SIGNS, codes)]

    def codes(self, names: Sequence[str | None]) -> Array:
        exact = self._exact
        return np.array([exact.get(name) or self._nearest(name or "") for name in names], np.int32)

    def _nearest(self, name: str) -> int:
        code = self._exact.get(name.strip() or None)
        return code or (self._loose.get(_loosely(name), 0) if name else 0)

    @cached_property
    def _exact(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels, 1)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {_loosely(level): code for level, code in reversed(self._exact.items()) if level}


def _loosely(level: str) -> str:
    """What "1", "1.0", "01" and "True" share, since a change of dtype makes one of another."""
    level = unicodedata.normalize("NFKC", level).strip()
    lower = {"true": "1", "false": "0"}.get(level.lower(), level.lower())
    if _ISO_DATE.fullmatch(lower) and not np.isnan(seconds := moment(lower, "ymd")):
        return f"{seconds} s"
    if len(lower) > 40 or not _PLAIN_NUMBER.fullmatch(lower):
        return level
    if lower.lstrip("+-").isdecimal():
        return str(int(lower))
    value = float(lower)
    return spelled(value if value.is_integer() else float(f"{value:.7g}"))  # As float32 has it.
