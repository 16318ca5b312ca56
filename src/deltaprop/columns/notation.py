"""How a column's text is written: which forms fit every cell, and where they disagree."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, islice
from typing import NamedTuple, final

import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Statistics
from deltaprop.columns.grammar import ORDERS, STOPWATCH, SYMBOLS, Form, is_season, matches, spelled
from deltaprop.errors import InputError
from deltaprop.text import quoted

MAX_FEW_DISTINCT = 20
"""Scales and size classes seldom have more distinct cells than this, and measurements do."""
MAX_EXAMPLE_CELLS = 30
"""Keeping this many distinct cells is enough to tell whether there are over `MAX_FEW_DISTINCT`."""
MIN_ROWS_PER_LEVEL = 5
"""Cells that recur less on average are more likely measurements than levels."""
MIN_LETTERED_CODE_SHARE = 0.05
"""If more whole numbers than this have letters, the letters are part of a code, and no slips."""
MIN_NEARLY_ALL_SHARE = 0.9
"""Stray cells are seldom more than a tenth of a column."""
MIN_SPARSE_VALUES = 8
"""Among mostly words, fewer distinct values could be the numbered steps of a scale."""
MIN_VALUES_PER_WORD = 3
"""Placeholders are few beside the values that they stand in for, as a category's words are not."""


def is_near_miss(filled: int, fits: int, values: int, words: int, fractional: bool) -> bool:
    """Returns whether a column is so nearly of one kind that levels would lose its meaning.

    This is the one rule for numbers, quantities, times, dates and vectors. Of the `filled` cells,
    `fits` are of the kind. Those have `values` distinct cells and the others have `words`, each
    counted up to `MAX_EXAMPLE_CELLS`. Only whole numbers, which are not `fractional`, can be codes.
    """
    if words and not fractional:
        misfits = filled - fits
        few = values + words <= min(MAX_FEW_DISTINCT, filled / MIN_ROWS_PER_LEVEL)
        if few and misfits >= 2 * words:
            return False  # These are recurring levels, such as 0, 1, 2 and 3+.
        if words > MAX_FEW_DISTINCT and misfits / filled >= MIN_LETTERED_CODE_SHARE:
            return False  # These are codes, only some of which have letters.
    if fits > MIN_NEARLY_ALL_SHARE * filled or (fits >= filled / 2 and values > 1):
        return True
    return values >= MIN_SPARSE_VALUES and values > MIN_VALUES_PER_WORD * words


class Example(NamedTuple):
    """One cell that a message can point to."""

    text: str
    sentence: str
    """This says which row and column have the text."""
    in_file: bool

    @classmethod
    def at(cls, cells: Cells, row: int, what: str | None = None) -> "Example":
        """Returns the cell in this row, which a message quotes as written or else calls `what`."""
        piece = cells.written or cells.piece
        text = spelled(piece.table[cells.name][row].as_py()).strip()
        return cls(text, piece.has(row, cells.name, what or quoted(text)), bool(piece.file))

    def refusal(self, name: str, noun: str, could_be_levels: bool) -> InputError:
        """Returns an error for this cell in a column of `noun`, which names the ways out."""
        cure = f"Correct it, or count it as missing with {argument('missing', [self.text])}"
        if could_be_levels:
            drop = argument("drop", [name]) if self.in_file else "leave the column out"
            cure += f", or use {argument('categorical', [name])} or {drop}"
        return InputError(f"{self} in a column of {noun}. {cure}.")

    def __str__(self) -> str:
        return self.sentence


@final
@dataclass
class Notation(Statistics):
    """Counts the cells of a column that each form can read, and keeps examples for messages."""

    name: str
    forms: tuple[Form, ...]
    """These are the forms that were tried."""
    rows: int = 0
    filled: int = 0
    """This counts the cells that are neither blank nor a word for a missing value."""
    missing_words: Counter[str] = field(default_factory=Counter)
    fits: Counter[Form] = field(default_factory=Counter)
    """This counts the cells that each form can read."""
    misfits: dict[Form, Example] = field(default_factory=dict)
    """This has the first cell that each form cannot read."""
    doubts: dict[frozenset[Form], Example] = field(default_factory=dict)
    """This has the first cell that each pair of forms reads differently."""
    spans: dict[Form, tuple[float, float]] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    """These are a few of the cells that no form reads."""
    values: set[str] = field(default_factory=set)
    """These are a few of the cells that some form reads."""
    units: dict[str, Example] = field(default_factory=dict)
    """This has the first cell with each symbol. The key "" is for a number without a % sign."""
    digit_first: int = 0
    """This counts the cells that start with a digit, perhaps after a sign or a symbol."""
    fractional: bool = False
    """This is true if any of the values is not a whole number."""
    has_seconds: bool = False
    """This is true if some time is written with hours, minutes and seconds."""
    only_seasons: bool = True
    """This stays true while every cell that could be a date is a season, such as 2001/02."""

    @classmethod
    def of(cls, cells: Cells, forms: tuple[Form, ...]) -> "Notation":
        self = cls(cells.name, forms, len(cells.array))
        if not cells.is_text:
            return self
        texts, counts, filled = cells.texts, cells.counts, ~cells.absent
        self.filled = int(counts[filled].sum())
        if self.filled + cells.array.null_count < self.rows:
            for word, count in zip(texts.filter(~filled).to_pylist(), counts[~filled], strict=True):
                self.missing_words.update({word: int(count)} if word else {})
        if not self.filled:
            return self

        def first(chosen: Array) -> Example:
            return Example.at(cells, int(cells.by_row(chosen).argmax()))

        def few(chosen: Array) -> set[str]:
            return set(
                texts.take(np.flatnonzero(chosen)[: 100 * MAX_EXAMPLE_CELLS])
                .unique()[:MAX_EXAMPLE_CELLS]
                .to_pylist()
            )

        read = {form: cells.parsed(form) for form in forms}
        fit = {form: ~np.isnan(values) for form, values in read.items()}
        for form, values in read.items():
            self.fits[form] = int(counts[fit[form]].sum())
            if self.fits[form] < self.filled:
                self.misfits[form] = first(filled & ~fit[form])
            if self.fits[form]:
                self.spans[form] = np.nanmin(values), np.nanmax(values)
                self.fractional |= not form.reads_numbers or bool((values > np.floor(values)).any())
        for one, other in combinations(self.spans, 2):
            if (differ := fit[one] & fit[other] & (read[one] != read[other])).any():
                self.doubts[frozenset((one, other))] = first(differ)
        known = np.any(list(fit.values()), axis=0)
        self.words, self.values = few(filled & ~known), few(known)
        self.digit_first = int(counts[filled & cells.starts_with_digit].sum())
        if self.fits[STOPWATCH]:
            self.has_seconds = bool(matches(texts, r":\d\d:").any())
        if dated := [fit[form] for form in ORDERS if self.fits[form]]:
            dates = np.flatnonzero(np.any(dated, axis=0))
            self.only_seasons = all(is_season(texts[int(each)].as_py()) for each in dates)
        if known.any():
            marked = not cells.is_plain and matches(texts, f"[{SYMBOLS}]").any()
            having = {symbol: matches(texts, f"[{symbol}]") for symbol in SYMBOLS * bool(marked)}
            having[""] = (read[forms[0]] != 0) & ~having.get("%", np.False_)
            self.units = {
                unit: first(c) for unit, has in having.items() if (c := has & known).any()
            }
        return self

    def merge(self, other: "Notation") -> None:
        self.rows += other.rows
        self.filled += other.filled
        self.digit_first += other.digit_first
        self.fractional |= other.fractional
        self.has_seconds |= other.has_seconds
        self.only_seasons &= other.only_seasons
        self.missing_words.update(other.missing_words)
        self.fits.update(other.fits)
        self.misfits = other.misfits | self.misfits
        self.doubts = other.doubts | self.doubts
        self.units = other.units | self.units
        for form, (low, high) in other.spans.items():
            before = self.spans.get(form, (low, high))
            self.spans[form] = min(low, before[0]), max(high, before[1])
        for mine, theirs in ((self.words, other.words), (self.values, other.values)):
            mine.update(islice(sorted(theirs - mine), max(MAX_EXAMPLE_CELLS - len(mine), 0)))

    def clean(self) -> list[Form]:
        """Returns the forms that fit every cell."""
        return [form for form in self.forms if self.fits[form] == self.filled]

    def proven(self) -> list[Form]:
        return clean if self.filled and len(clean := self.clean()) == 1 else []

    def doubt(self, forms: list[Form] | tuple[Form, ...]) -> Example | None:
        """Returns a cell that two of these forms read differently, if there is one."""
        return next((example for pair, example in self.doubts.items() if pair <= set(forms)), None)

    def of_doubts(self, pair: frozenset[Form]) -> "Notation":
        """Returns the notation of a column that has only a cell on which two forms disagree."""
        fits, doubts = Counter(pair), {pair: self.doubts[pair]}
        misfits = dict.fromkeys(self.forms, self.doubts[pair])
        return Notation(self.name, self.forms, 1, 1, fits=fits, misfits=misfits, doubts=doubts)

    @property
    def likeliest(self) -> Form:
        return max(self.forms, key=lambda form: self.fits[form])

    def is_near_miss(self) -> bool:
        """Returns whether the cells are values, but for a few that no form can read."""
        fits = self.fits[self.likeliest]
        return is_near_miss(self.filled, fits, len(self.values), len(self.words), self.fractional)

    def refusal(self, noun: str, could_be_levels: bool) -> InputError:
        """Returns an error that names the first unreadable cell, and the ways out."""
        misfit = self.misfits[self.likeliest]
        written = " that are written another way" * (misfit.text in self.values or not self.words)
        return misfit.refusal(self.name, noun + written, could_be_levels)
