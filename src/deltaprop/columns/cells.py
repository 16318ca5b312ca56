"""One column of one piece, as levels or as numbers, whatever its dtype."""

import re
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.grammar import (
    CAST_TRIAL_CELLS,
    COMMA,
    DECIMALS,
    MISSING_WORDS,
    POINT,
    TIMES,
    Form,
    floats,
    matches,
    spelled,
    unit_pattern,
    with_decimal_comma,
)
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.text import quoted

HUGE = 1e300
"""Infinities become this, which can still be subtracted."""
TEXT = pa.large_string()
COMMA_TRIAL_CELLS = 32
"""Among this many plain numbers, one nearly always rules out a decimal comma."""
_ORDINARY_DTYPES = frozenset([pa.float64(), pa.int64(), TEXT])
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_date(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype))


def is_list(dtype: pa.DataType) -> bool:
    return isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


@lru_cache(maxsize=64)
def missing_values(words: tuple[str, ...], form: Form) -> Array:
    """Returns the values that the user's missing words spell, with either decimal mark."""
    if form.suffix:
        return missing_values(_with_bare_words(words, form.suffix), replace(form, suffix=""))
    values = np.full(len(words), np.nan)
    for each in (form, *DECIMALS) if form in DECIMALS else (form,):
        values = np.where(np.isnan(values), each.parse(pa.array(words, TEXT)), values)
    return np.asarray(values[~np.isnan(values)])


@final
class Cells:
    """The cells of one column in one piece.

    Each distinct text is parsed once for each form, however many kinds ask for it.
    """

    def __init__(self, piece: Piece, name: str, missing: tuple[str, ...] = ()) -> None:
        column = piece.table[name]
        self.lists: pa.Array | None = None
        """This holds the cells if they are lists of numbers. Other lists are read as text."""
        if is_list(column.type) and _is_number(column.type.value_type):
            self.lists = column.combine_chunks()
        elif pa.types.is_nested(column.type) and not is_list(column.type):
            raise InputError(
                f"{piece.source}, column {quoted(name)} holds {column.type}. "
                f"Leave it out with {argument('drop', [name])}."
            )
        self.piece, self.name, self.missing = piece, name, missing

        self.is_dictionary: bool = pa.types.is_dictionary(column.type)
        self.written: Piece | None = None
        """If these cells were derived from others, this is the piece that messages quote."""
        self._parsed: dict[Form, Array] = {}

    @cached_property
    def array(self) -> pa.Array:
        """Returns the cells. Lists are spelled out, which is slow, so it waits to be needed."""
        column = self.piece.table[self.name]
        if is_list(column.type):
            return pa.array([(cell and str(cell)) or None for cell in column.to_pylist()], TEXT)
        array = self._without_missing_numbers(_as_one_array(column))
        if array.type != TEXT and _is_blank(array):
            return pa.nulls(len(column), TEXT)  # With no value, it can be of any kind.
        return array

    @cached_property
    def is_text(self) -> bool:
        return self.lists is not None or bool(self.array.type == TEXT)

    @property
    def is_blank(self) -> bool:
        return self.is_text and bool(self.absent.all())

    def without_unit(self, unit: str) -> "Cells":
        """Returns the cells with this unit cut off those that end in it."""
        missing, piece = _with_bare_words(self.missing, unit), self.piece
        if unit and self.is_text and not self.is_plain:
            bare = pc.replace_substring_regex(self.texts, rf"\pZ*{unit_pattern(unit)}", "")
            rows = pc.if_else(self.absent, self.texts, bare).take(self._distinct[1])
            piece = piece._replace(table=pa.table({self.name: rows}))
        elif missing == self.missing:
            return self
        derived = Cells(piece, self.name, missing)
        derived.written = self.piece
        return derived

    def first_filled_row(self) -> int:
        """Returns the first row whose cell is not missing."""
        if self.is_text:
            return int(self.by_row(self.absent).argmin())
        return int(np.argmin(self.array.is_null(nan_is_null=True)))

    def levels(self) -> tuple[list[str | None], Array]:
        """Returns the distinct cells as text, or None if missing, and each row's index there."""
        distinct, places = self._distinct
        if self.is_text:
            names, missing = distinct.to_pylist(), set(self.missing)
            return [None if not n or n.strip() in missing else n for n in names], places
        # Float32 values stay NumPy scalars, which print as 0.1 and not as 0.10000000149.
        narrow = distinct.type == pa.float32()
        values = distinct.to_numpy(zero_copy_only=False) if narrow else distinct.to_pylist()
        return [None if each is None or each != each else spelled(each) for each in values], places

    def is_missing(self) -> Array:
        """Returns which rows have no level, no text or no list."""
        if self.lists is not None:
            return ~np.asarray(pc.list_value_length(self.lists).fill_null(0)).astype(bool)
        names, places = self.levels()
        return np.array([not (name or "").strip() for name in names], bool)[places]

    def numbers(self, form: Form) -> Array:
        """Returns each row's value in float64, or NaN. Times are seconds, in UTC if zoned."""
        if form.suffix:
            return self.without_unit(form.suffix).numbers(replace(form, suffix=""))
        dtype = self.array.type
        if self.is_text:
            values = self.by_row(self.parsed(form))
        elif pa.types.is_temporal(dtype):
            ticks = floats(self.array.cast(pa.int32() if dtype.bit_width == 32 else pa.int64()))
            unit = getattr(dtype, "unit", "ms")
            values = ticks * 86400 if dtype == pa.date32() else ticks / _TICKS_PER_SECOND[unit]
        else:
            values = floats(self.array)
        if self.missing:
            values = np.where(np.isin(values, missing_values(self.missing, form)), np.nan, values)
        return np.asarray(np.clip(values, -HUGE, HUGE))

    # The members below are for text cells. Their arrays have an entry for each of `texts`.

    @cached_property
    def texts(self) -> pa.Array:
        """Returns the distinct cells, trimmed.

        Plain numbers are all returned, since they are quicker to parse than to tell apart.
        """
        return self.array if self.is_plain else pc.utf8_trim_whitespace(self._distinct[0])

    @cached_property
    def counts(self) -> Array:
        """Returns how many rows have each text."""
        return np.ones(len(self.array), int) if self.is_plain else np.bincount(self._distinct[1])

    @cached_property
    def absent(self) -> Array:
        """Returns which texts are blank, or a word for a missing value."""
        if self._plain_numbers is not None:
            return np.asarray(np.isnan(self._plain_numbers))
        words = pa.array([None, *MISSING_WORDS, *(word.lower() for word in self.missing)], TEXT)
        return np.asarray(pc.is_in(pc.utf8_lower(self.texts), words))

    @cached_property
    def numeric(self) -> Array:
        """Returns which texts are numbers, with either decimal mark."""
        if self.is_plain:
            return ~self.absent
        return np.asarray(np.any([~np.isnan(self.parsed(form)) for form in DECIMALS], axis=0))

    @cached_property
    def starts_with_digit(self) -> Array:
        """Returns which texts start with a digit, perhaps after a sign, a symbol or ISO's PT."""
        start = r"^(?:\W{0,2}[\d０-９]|P(?:\d+D)?T[\d.]+[HMS])"
        return ~self.absent if self.is_plain else matches(self.texts, start)

    @property
    def is_plain(self) -> bool:
        """Returns whether every cell is missing or a number as Python would write it."""
        return self._plain_numbers is not None

    def parsed(self, form: Form) -> Array:
        """Returns the value of each text in this form, or NaN where it does not fit."""
        if form not in self._parsed:
            self._parsed[form] = self._parse(form)
        return self._parsed[form]

    def by_row(self, entries: Array) -> Array:
        """Turns an entry for each text into an entry for each row."""
        return entries if self.is_plain else entries[self._distinct[1]]

    def _parse(self, form: Form) -> Array:
        tried = ~self.absent if form.reads_numbers else ~self.absent & ~self.numeric
        if form in TIMES:
            tried &= self.starts_with_digit  # This spares a column of words three slow patterns.
        if self._plain_numbers is not None and form.reads_numbers:
            if form != COMMA or not pc.any(pc.match_substring(self.texts, ".")).as_py():
                return self._plain_numbers
            first, values = np.flatnonzero(tried)[:COMMA_TRIAL_CELLS], np.full(len(tried), np.nan)
            values[first] = [*map(with_decimal_comma, self.texts.take(first).to_pylist())]
            if np.isnan(values[first]).any():  # The comma is ruled out.
                return values
        values = np.full(len(tried), np.nan)
        if tried.any():
            values[tried] = form.parse(self.texts if tried.all() else self.texts.filter(tried))
        return values

    @cached_property
    def _plain_numbers(self) -> Array | None:
        """Returns the cells as floats if Arrow can cast them all, which is quickest."""
        try:
            self.array[:CAST_TRIAL_CELLS].cast(pa.float64())
            return floats(self.array)
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _distinct(self) -> tuple[pa.Array, Array]:
        encoded = pc.dictionary_encode(self.array, null_encoding="encode")
        return encoded.dictionary, encoded.indices.to_numpy()

    def _without_missing_numbers(self, array: pa.Array) -> pa.Array:
        dtype, numbers = array.type, missing_values(self.missing, POINT)
        if not len(numbers):
            return array
        if pa.types.is_decimal(dtype):  # As text, a decimal rounds as the user's word did.
            values = floats(array.cast(TEXT))
        elif pa.types.is_integer(dtype) or pa.types.is_floating(dtype):
            values = array.to_numpy(zero_copy_only=False)
        else:
            return array
        if pa.types.is_floating(dtype):
            with np.errstate(over="ignore"):
                numbers = numbers.astype(values.dtype)
        return pc.if_else(np.isin(values, numbers), None, array)


def _with_bare_words(missing: tuple[str, ...], unit: str) -> tuple[str, ...]:
    """Returns the user's missing words, and each without the unit: -999 kg is also -999."""
    bare = (re.sub(unit_pattern(unit), "", word).strip() for word in missing)
    return tuple(dict.fromkeys((*missing, *bare)))


def _is_blank(array: pa.Array) -> bool:
    if (
        len(array)
        and array[0].is_valid
        and (not pa.types.is_floating(array.type) or not np.isnan(array[0].as_py()))
    ):
        return False
    return bool(pc.all(array.is_null(nan_is_null=True), min_count=0).as_py())


def _is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype) or pa.types.is_integer(dtype))


def _as_one_array(column: pa.ChunkedArray) -> pa.Array:
    """Returns the column as one array, of a dtype that all of Arrow's functions take."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        chunks = [
            _as_one_array(pa.chunked_array([c.dictionary])).take(c.indices) for c in column.chunks
        ]
        return pa.concat_arrays(chunks or [pa.nulls(0)])
    if dtype in _ORDINARY_DTYPES and column.num_chunks == 1:
        return column.chunk(0)
    if "binary" in str(dtype):
        return pa.array([each and spelled(each) for each in column.to_pylist()], TEXT)
    if "string" in str(dtype):
        column = column.cast(TEXT)
    elif pa.types.is_decimal(dtype) and dtype.bit_width < 128:
        column = column.cast(pa.decimal128(dtype.precision, dtype.scale))
    elif dtype == pa.float16():
        column = column.cast(pa.float32())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
