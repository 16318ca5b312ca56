"""What a column of text could be, judged on every one of its cells."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.files import spellings
from deltaprop.files.reading import Piece, quoted
from deltaprop.files.spellings import DECIMALS, NUMBER_FORMS, ORDERS
from deltaprop.tabular.cells import EXACT, GAPS

FORMS = (*NUMBER_FORMS, *ORDERS)


class Example(NamedTuple):
    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.place} has {quoted(self.text)}"


def plain_numbers(cells: pa.Array) -> Array | None:
    """The common case, at Arrow's speed."""
    try:
        cells[:8].cast(pa.float64())  # A failure costs more than a success.
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def gaps_among(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    return pc.is_in(
        pc.utf8_lower(cells), pa.array([*GAPS, "—", "–", *(word.lower() for word in missing)])
    )


@final
@dataclass
class Evidence:
    name: str
    filled: int = 0
    """Cells that are neither blank nor a word for a gap."""
    gaps: Counter[str] = field(default_factory=Counter)
    fits: Counter[str] = field(default_factory=Counter)
    """The cells that each form can read."""
    misfits: dict[str, Example] = field(default_factory=dict)
    """The first that it cannot."""
    doubts: dict[frozenset[str], Example] = field(default_factory=dict)
    """The first that two forms read differently."""
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    values: set[str] = field(default_factory=set)
    """A few of the cells that no form reads, and of those that one does."""
    symbols: dict[str, Example] = field(default_factory=dict)
    starts_with_digit: int = 0
    fractional: set[str] = field(default_factory=set)
    """The decimal marks under which some cell is not a whole number, written out."""

    def add(self, piece: Piece, missing: tuple[str, ...]) -> None:
        column = piece.table[self.name].combine_chunks()
        if (
            "," in self.misfits
            and "" in self.symbols
            and (numbers := plain_numbers(column)) is not None
            and ("." in self.fractional or _are_short_and_whole(numbers))
        ):
            self.filled += (count := int(np.count_nonzero(~np.isnan(numbers))))
            self.fits["."] += count
            return
        tally = pc.value_counts(column.drop_null())
        cells, counts = tally.field("values"), tally.field("counts").to_numpy()
        gap = gaps_among(cells, missing).to_numpy(zero_copy_only=False)
        self.gaps.update(
            dict(zip(cells.filter(gap).to_pylist(), counts[gap].tolist(), strict=True))
        )
        cells, counts = cells.filter(~gap), counts[~gap]

        def example(chosen: Array) -> Example:
            text = cells[int(chosen.argmax())]
            return Example(
                f"{piece.place(pc.index(column, text).as_py())}, column {quoted(self.name)}",
                text.as_py(),
            )

        read = _readings(cells)
        fit = {form: ~np.isnan(values) for form, values in read.items()}
        self.filled += int(counts.sum())
        for form in FORMS:
            self.fits[form] += int(counts[fit[form]].sum())
            if form not in self.misfits and not fit[form].all():
                self.misfits[form] = example(~fit[form])
            if fit[form].any():
                low, high = self.spans.get(form, (np.inf, -np.inf))
                self.spans[form] = min(low, np.nanmin(read[form])), max(high, np.nanmax(read[form]))
        for first, second in (DECIMALS, ("dmy", "mdy"), ("dmy", "ymd"), ("mdy", "ymd")):
            differ = fit[first] & fit[second] & (read[first] != read[second])
            if differ.any():
                self.doubts.setdefault(frozenset((first, second)), example(differ))
        for mark in set(DECIMALS) - self.fractional:
            long = np.abs(read[mark]) >= EXACT
            digits = spellings.bare_digits(cells.filter(long), mark)
            if digits.null_count or not _are_short_and_whole(read[mark][~long]):
                self.fractional.add(mark)
        known = np.any(list(fit.values()), axis=0)
        for few, chosen in ((self.words, ~known), (self.values, known)):
            few.update(cells.filter(chosen)[: max(30 - len(few), 0)].to_pylist())
        self.starts_with_digit += int(
            counts[
                pc.match_substring_regex(cells, r"^\W{0,2}\d").to_numpy(zero_copy_only=False)
            ].sum()
        )
        for symbol in spellings.SYMBOLS:
            if (
                marked := known & pc.match_substring(cells, symbol).to_numpy(zero_copy_only=False)
            ).any():
                self.symbols.setdefault(symbol, example(marked))
        if (
            bare := known
            & (read["."] != 0)
            & ~pc.match_substring(cells, "%").to_numpy(zero_copy_only=False)
        ).any():
            self.symbols.setdefault("", example(bare))

    def clean(self, forms: tuple[str, ...]) -> list[str]:
        return [form for form in forms if self.fits[form] == self.filled]

    def doubt(self, forms: list[str]) -> Example | None:
        return next((example for pair, example in self.doubts.items() if pair <= set(forms)), None)


def _are_short_and_whole(numbers: Array) -> bool:
    """NaN, a gap, counts as both."""
    return not ((np.abs(numbers) >= EXACT) | (numbers > np.floor(numbers))).any()


def _readings(cells: pa.Array) -> dict[str, Array]:
    read = {form: spellings.read(form, cells) for form in DECIMALS}
    rest = np.isnan(read["."]) & np.isnan(read[","])
    for form in FORMS[2:]:
        read[form] = np.full(len(cells), np.nan)
        if rest.any():
            read[form][rest] = spellings.read(form, cells.filter(rest))
    return read
