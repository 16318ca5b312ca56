"""The ways in which people write numbers, dates and times. Each form reads a column of text."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array

DECIMALS = (".", ",")
ORDERS = ("dmy", "mdy", "ymd")
NUMBER_FORMS = (*DECIMALS, "boolean", "time")

SYMBOLS = "$€£¥₹₩₽%"
_SYMBOL = rf"(?:(?:[A-Z]{{0,2}}[{SYMBOLS}]|USD|EUR|GBP|CHF)\pZ?)?"
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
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


def read(form: str, cells: pa.Array) -> Array:
    """Each cell's number, or its seconds since 1970 or midnight. NaN if it is not of this form."""
    if form in DECIMALS:
        return _numbers(cells, form)
    if form == "boolean":
        return _floats(pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"], cells.type)))
    if form in ORDERS and (moments := _iso_moments(cells)) is not None:
        return moments
    values = np.full(len(cells), np.nan)
    pattern = (
        r"^\d+:\d\d" if form == "time" else r"(?i)^.{0,24}(\d[-/.年] ?\d|[a-z][-/., ]*\d\d).{0,40}$"
    )
    likely = np.flatnonzero(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))
    texts = cells.take(likely).to_pylist()
    values[likely] = [
        _clock(text) if form == "time" else _moment(text.lower(), form) for text in texts
    ]
    return values


def _floats(array: pa.Array) -> Array:
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _numbers(cells: pa.Array, mark: str) -> Array:
    other = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+|(?:['’\pZ]\d{{3}})+)"
    size = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity)"
    signed = (
        rf"(?:[-+−–]?{_SYMBOL}|{_SYMBOL}[-+−–])(?:{size})(?:\pZ?(?:[{SYMBOLS}]|USD|EUR|GBP|CHF))?"
    )
    fits = pc.match_substring_regex(
        cells, rf"^(?:'?{signed}|{_SYMBOL}\({_SYMBOL}(?:{size})\)|(?:{size})-)$"
    )
    text = pc.if_else(fits, cells, None)
    digits = pc.replace_substring_regex(
        text, rf"^[^\d{mark}iI]+|[^\d{mark}fFyY]+$|[{other}'’\pZ]", ""
    )
    values = _floats(pc.replace_substring(digits, mark, "."))
    negative, percent = (
        pc.match_substring_regex(cells, each).to_numpy(zero_copy_only=False)
        for each in (r"^[^\d]*[-−–(]|-$", "%")
    )
    # Rounded, so that 12.3% is the very number that 0.123 is.
    return np.where(negative, -1, 1) * np.where(percent, (values / 100).round(14), values)


def bare_digits(cells: pa.Array, mark: str) -> pa.Array:
    """Of numbers with this decimal mark, the digits of each one that is whole and written out."""
    whole = pc.match_substring_regex(
        cells, rf"^[^\d{mark}]*\d[^eE%{mark}]*(?:[{mark}]0*[^\deE%]*)?$"
    )
    return pc.replace_substring_regex(pc.if_else(whole, cells, None), rf"[{mark}].*|\D", "")


def _iso_moments(cells: pa.Array) -> Array | None:
    """The common case, at Arrow's speed."""
    try:
        return _floats(cells.cast(pa.timestamp("us")).cast(pa.int64())) / 1e6
    except pa.ArrowInvalid:
        return None


def _clock(text: str) -> float:
    if lasting := re.fullmatch(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", text):
        return 3600 * int(lasting[1]) + 60 * int(lasting[2]) + float(lasting[3] or 0)
    return _moment("1970-01-01 " + text.lower(), "ymd")


def _moment(text: str, order: str) -> float:
    found = _MOMENT.fullmatch(text)
    if not found or not (date := _date(found["date"], order)):
        return np.nan
    year = int(date[0])
    if len(date[0]) == 2:
        year += 2000 if year < 69 else 1900  # As in POSIX.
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
    """Year, month and day."""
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


def looks_like_values(cells: list[str]) -> Array:
    """Whether each cell is a number, date or time in some form."""
    array = pa.array(cells, pa.string())
    return np.asarray(
        np.any([~np.isnan(read(form, array)) for form in (*DECIMALS, "time", "dmy", "mdy")], axis=0)
    )
