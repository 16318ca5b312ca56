"""The ways in which people write numbers, dates and times, and the words for a missing value.

This is the one grammar of a cell. Frames, files, streams and partitions are all read by it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array

MISSING_WORDS = frozenset(
    ["", *"? - -- – — . na n/a #n/a n.a. nan nat null none <na> \\n".split(" ")]  # noqa: SIM905
)
"""In any case, these words are missing values among numbers and dates, but levels among words."""

EXACT = 2**53
"""From here on, neighbouring whole numbers can be one float."""

CAST_TRIAL_CELLS = 8
"""A failed cast costs more than a successful one, and a few cells show most failures."""

SYMBOLS = "$€£¥₹₩₽%"
_PREFIX = rf"(?:(?:[A-Z]{{0,2}}[{SYMBOLS}]|USD|EUR|GBP|CHF)\pZ?)?"
_MONTHS = (  # noqa: SIM905
    "january february march april may june july august september october november december"
).split()
# Arrow matches this, so that Python parses only the cells that may well be dates.
_LIKELY_DATE = (
    r"(?i)^(?:[a-z]{3,9}\.?,? +)?(?:\d{1,4}(?:[-/.]|\. )\d\d?(?:$|[-/.])|\d{4}年)"
    rf"|^.{{0,24}}(?:{'|'.join(month[:3] for month in _MONTHS)})[a-z]*[-/., ]*\d.{{0,40}}$"
)
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?(?P<date>.+?)"
    r"(?:(?:t|,?\s+(?:at\s+)?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap])?(?:(?<=[ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_DIGITS = re.compile(r"(\d{1,4})([-/.]|\. )(\d\d?)\2(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:-|/|年\s?)(\d\d?)(?:月\s?(?:(\d\d?)日)?)?")
_NAMED = re.compile(
    r"(?:(\d{1,4})(?:st|nd|rd|th)?[-/., ]*)?([a-z]{3,9})[-/., ]*"
    r"(?:(\d\d?)(?:st|nd|rd|th)?[-/., ]+)?(\d\d|\d{4})"
)


@final
@dataclass(frozen=True)
class Form:
    """One way of writing a value."""

    name: str
    parser: Callable[[pa.Array], Array] = field(compare=False, repr=False)

    def parse(self, cells: pa.Array) -> Array:
        """Turns trimmed text into numbers, or NaN where it does not fit the form.

        Dates become seconds since 1970, and times become seconds since midnight.
        """
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            wide = pc.match_substring_regex(cells, "[０-９]")
            cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
        return self.parser(cells)


def spelled(cell: object) -> str:
    """Returns a value as text, in which 1 and 1.0 are spelled alike."""
    if isinstance(cell, float | np.floating | Decimal):
        return str(int(cell)) if abs(float(cell)) < 2**63 and cell == int(cell) else str(cell)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def as_cell(value: object) -> str:
    """Returns a typed value as a cell of a column of text.

    A number such as 1.125 gets a further 0, so that its point cannot be taken to set off thousands.
    """
    text = spelled(value)
    doubtful = not isinstance(value, str | bytes) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text)
    return text + "0" if doubtful else text


def matches(cells: pa.Array, pattern: str) -> Array:
    """Returns which cells contain the regular expression. A null cell does not."""
    found = pc.match_substring_regex(cells, pattern)
    return np.asarray(found.fill_null(False).to_numpy(zero_copy_only=False))


def floats(array: pa.Array) -> Array:
    numbers = array if array.type == pa.float64() else array.cast(pa.float64(), safe=False)
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _numbers(mark: str, cells: pa.Array) -> Array:
    """Parses numbers that have this decimal mark, and perhaps a sign, a symbol or separators."""
    other = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+|(?:['’\pZ]\d{{3}})+)"
    size = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity)"
    signed = (
        rf"(?:[-+−–]?{_PREFIX}|{_PREFIX}[-+−–])(?:{size})(?:\pZ?(?:[{SYMBOLS}]|USD|EUR|GBP|CHF))?"
    )
    fits = matches(cells, rf"^(?:'?{signed}|{_PREFIX}\({_PREFIX}(?:{size})\)|(?:{size})-)$")
    values = np.full(len(cells), np.nan)
    if len(cells := cells.filter(fits)):
        digits = pc.replace_substring_regex(
            cells, rf"^[^\d{mark}iI]+|[^\d{mark}fFyY]+$|[{other}'’\pZ]", ""
        )
        sizes = floats(pc.replace_substring(digits, mark, "."))
        percent = matches(cells, "%")
        # Rounding makes 12.3% the very number that 0.123 is.
        sizes = np.where(percent, (np.where(percent, sizes, 0) / 100).round(14), sizes)
        values[fits] = np.where(matches(cells, r"^[^\d]*[-−–(]|-$"), -sizes, sizes)
    return values


def with_decimal_comma(plain: str) -> float:
    """Returns what a plain number would mean if its point set off thousands, or NaN."""
    fits = "." not in plain or re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}([eE].*)?", plain)
    return float(plain.replace(".", "")) if fits else np.nan


def _booleans(cells: pa.Array) -> Array:
    return floats(pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"], cells.type)))


def _one_by_one(likely: str, parse: Callable[[str], float], cells: pa.Array) -> Array:
    """Parses in Python those cells that match the pattern `likely`."""
    values, chosen = np.full(len(cells), np.nan), matches(cells, likely)
    values[chosen] = [parse(text.lower()) for text in cells.filter(chosen).to_pylist()]
    return values


def _dates(order: str, cells: pa.Array) -> Array:
    for zone in (None, "UTC"):  # Arrow parses ISO dates, the common case, far sooner than Python.
        with suppress(pa.ArrowInvalid):
            cells[:CAST_TRIAL_CELLS].cast(pa.timestamp("us", zone))
            return floats(cells.cast(pa.timestamp("us", zone)).cast(pa.int64())) / 1e6
    return _one_by_one(_LIKELY_DATE, partial(moment, order=order), cells)


def bare_digits(cells: pa.Array, mark: str) -> pa.Array:
    """Returns the digits of each whole number that is written out, and null for the others."""
    whole = pc.match_substring_regex(
        cells, rf"^[^\d{mark}]*\d[^eE%{mark}]*(?:[{mark}]0*[^\deE%]*)?$"
    )
    return pc.replace_substring_regex(pc.if_else(whole, cells, None), rf"[{mark}].*|\D", "")


def _clock(text: str) -> float:
    """Returns the seconds of a time of day, or of a duration such as 0 days 01:30:00."""
    pattern = r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"
    if found := re.fullmatch(pattern, text):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return moment("1970-01-01 " + text, "ymd")


def moment(text: str, order: str) -> float:
    """Returns the seconds since 1970 of a date in lower case, or NaN."""
    found = _MOMENT.fullmatch(text)
    if not found or not (date := _date(found["date"], order)):
        return np.nan
    year = int(date[0])
    if len(date[0]) == 2:
        year += 2000 if year < 69 else 1900  # POSIX divides the centuries here.
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p") if hour <= 12 else 99
    seconds = float((found["second"] or "0").replace(",", "."))
    if len(date[0]) not in (2, 4) or len(date[2]) > 2 or seconds >= 61:
        return np.nan
    try:
        start = datetime(
            year, int(date[1]), int(date[2]), hour, int(found["minute"] or 0), tzinfo=UTC
        )
    except ValueError:
        return np.nan
    offset = 3600 * int(found["hours"] or 0) + 60 * int(found["minutes"] or 0)
    return start.timestamp() + seconds + (offset if found["sign"] == "-" else -offset)


def _date(text: str, order: str) -> tuple[str, str, str] | None:
    """Returns the year, month and day of a date without a time."""
    if found := _DIGITS.fullmatch(text):
        fields = dict(
            zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True)
        )
        return fields["y"], fields["m"], fields["d"]
    if found := _YEAR_FIRST.fullmatch(text):
        return found[1], found[2], found[3] or "1"
    if not (found := _NAMED.fullmatch(text)):
        return None
    before, name, after, last = found.groups()
    month = next((str(i) for i, full in enumerate(_MONTHS, 1) if full.startswith(name)), None)
    if month is None or (before and after) or (len(last) == 2 and not before and not after):
        return None
    return (
        (before, month, last)
        if before and len(before) == 4
        else (last, month, before or after or "1")
    )


POINT, COMMA = DECIMALS = tuple(Form(mark, partial(_numbers, mark)) for mark in ".,")
DMY, MDY, YMD = ORDERS = tuple(Form(each, partial(_dates, each)) for each in ("dmy", "mdy", "ymd"))
BOOLEAN = Form("boolean", _booleans)
CLOCK = Form("time", partial(_one_by_one, r"^(?:-?\d+ days?,? \+?)?\d+:\d\d", _clock))


def looks_like_values(cells: list[str]) -> Array:
    """Returns whether each cell is a number, date or time in some form."""
    array = pa.array(cells, pa.string())
    fits = [~np.isnan(form.parse(array)) for form in (*DECIMALS, CLOCK, DMY, MDY)]
    return np.asarray(np.any(fits, axis=0))
