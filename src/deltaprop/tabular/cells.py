"""What kind of column this is, and its cells as numbers or as levels, whatever their dtype."""

import re
import reprlib
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.errors import warn

Kind: TypeAlias = Literal["number", "date", "category", "empty"]

GAPS = frozenset(
    [
        "",
        "?",
        "-",
        "--",
        ".",
        "na",
        "n/a",
        "#n/a",
        "n.a.",
        "nan",
        "nat",
        "null",
        "none",
        "<na>",
        "\\n",
    ]
)
"""In lower case. These are missing values among numbers and dates, but levels among words."""

HUGE = 1e300
EXACT = 2**53
"""From here on, neighbouring whole numbers can be one float."""

_NUMBER = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TRUTHS = {"true": "1", "false": "0"}


def spelled(cell: object) -> str:
    """A level's name. 1 and 1.0 have the same one."""
    if isinstance(cell, float | np.floating | Decimal):
        return str(int(cell)) if abs(float(cell)) < 2**63 and cell == int(cell) else str(cell)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def loosely(level: str) -> str:
    """What "1", " 1.0", "01" and "True" have in common, for a level with no exact match."""
    level = unicodedata.normalize("NFKC", level).strip()
    level = _TRUTHS.get(level.lower(), level)
    if len(level) > 40 or not _NUMBER.fullmatch(level):
        return level if (seconds := _iso_seconds(level)) is None else f"{seconds} s"
    if level.lstrip("+-").isdecimal():
        return str(int(level))
    return spelled(
        value if (value := float(level)).is_integer() else float(f"{value:.7g}")
    )  # As float32.


def levels_of(column: pa.ChunkedArray) -> tuple[list[str | None], Array]:
    """The distinct cells, with None for a missing one, and each row's place among them."""
    array = _plain(column).combine_chunks()
    if pa.types.is_null(array.type):
        return [None], np.zeros(len(array), np.int32)
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    distinct = encoded.dictionary
    # As float32 scalars, which print as 0.1 and not as 0.10000000149.
    cells = (
        distinct.to_numpy(zero_copy_only=False)
        if distinct.type == pa.float32()
        else distinct.to_pylist()
    )
    names = [None if cell is None or cell != cell else spelled(cell) or None for cell in cells]
    return names, encoded.indices.to_numpy()


def kind_of(name: str, column: pa.ChunkedArray) -> Kind:
    if column.null_count == len(column):
        return "empty"
    if pa.types.is_dictionary(column.type):
        return "category"
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "date"
    if not _is_text(column.type):
        _warn_if_codes_merge(name, column)
        return "number"
    levels = [level.strip() for level in levels_of(column)[0] if level is not None]
    filled = [level for level in levels if level.lower() not in GAPS]
    words = [level for level in filled if not _NUMBER.fullmatch(level)]
    if filled and not words:  # With a leading zero they are codes, as postcodes are.
        if any(re.fullmatch(r"0\d+", level) for level in filled):
            return "category"
        long = {level for level in filled if len(level) > 15 and level.lstrip("+-").isdecimal()}
        _warn_if_fewer(name, len(set(map(float, long))), len(long))
        return "number"
    if filled and all(_iso_seconds(level) is not None for level in filled):
        return "date"
    if len(filled) > 20 and len(words) < len(filled) / 20:
        warn(
            f"Column {name!r} is mostly numbers, but is read as categories because it holds "
            f"{reprlib.repr(words[0])}. "
            "Mend such cells, or list the column in `categorical`."
        )
    return "category"


def _warn_if_codes_merge(name: str, column: pa.ChunkedArray) -> None:
    if not pa.types.is_integer(column.type) and not pa.types.is_decimal(column.type):
        return
    if any(abs(end or 0) >= EXACT for end in pc.min_max(column).as_py().values()):
        distinct = pc.unique(column)
        _warn_if_fewer(name, len(pc.unique(distinct.cast(pa.float64(), safe=False))), len(distinct))


def _warn_if_fewer(name: str, floats: int, values: int) -> None:
    if floats < 0.99 * values:  # Times in nanoseconds lose a few by chance, and are no codes.
        warn(
            f"Column {name!r} is read as numbers of 16 digits, which cannot tell its longer values "
            "apart. If those are codes, list the column in `categorical`."
        )


def numbers_of(
    name: str, column: pa.ChunkedArray, kind: Kind = "number", first_row: int = 0
) -> Array:
    """float64, with NaN for a gap. A date is its seconds since 1970, in UTC if it has a zone."""
    column = _plain(column)
    dtype = column.type
    dated = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
    if _is_text(dtype):
        values = _parsed(name, column, kind, first_row)
    elif (
        dated != (kind == "date")
        and not pc.all(column.is_null(nan_is_null=True), min_count=0).as_py()
    ):
        raise ValueError(f"Column {name!r} held {kind}s in training, but now holds {dtype}.")
    elif pa.types.is_temporal(dtype):
        ticks = column.cast(pa.int32() if dtype.bit_width == 32 else pa.int64()).to_numpy()
        unit = getattr(dtype, "unit", "ms")
        values = ticks * 86400.0 if dtype == pa.date32() else ticks / _PER_SECOND[unit]
    else:
        values = column.cast(pa.float64(), safe=False).to_numpy()
    return np.asarray(np.clip(values, -HUGE, HUGE))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a dtype that all of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        chunks = [
            _plain(pa.chunked_array([c.dictionary])).combine_chunks().take(c.indices)
            for c in column.chunks
        ]
        return pa.chunked_array(chunks, None if chunks else pa.string())
    if pa.types.is_string_view(column.type) or pa.types.is_string(column.type):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.large_binary())
    return column.cast(pa.float32()) if column.type == pa.float16() else column


def _is_text(dtype: pa.DataType) -> bool:
    return "string" in str(dtype) or "binary" in str(dtype)


def _number(text: str) -> float | None:
    if clock := re.fullmatch(r"(\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?", text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
    text = _TRUTHS.get(text.lower(), text)
    return float(text) if _NUMBER.fullmatch(text) else None


def _iso_seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _parsed(name: str, column: pa.ChunkedArray, kind: Kind, first_row: int) -> Array:
    parse = _iso_seconds if kind == "date" else _number
    levels, places = levels_of(column)
    values = [
        np.nan if level is None or level.strip().lower() in GAPS else parse(level.strip())
        for level in levels
    ]
    if None in values:
        bad = values.index(None)
        expected = "a date such as 2024-12-31" if kind == "date" else "a number"
        raise ValueError(
            f"Column {name!r} has {reprlib.repr(levels[bad])} at row "
            f"{first_row + np.argmax(places == bad)} (counting from 0), where {expected} "
            "was expected."
        )
    return np.asarray(np.array(values, np.float64)[places])
