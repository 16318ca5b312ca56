"""The ways in which people write numbers, dates and times, and the words for a missing value.

This is the one grammar of a cell. Frames, files, streams and partitions are all read by it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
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
    r"|^\d{4}[- ]?[qwm]\d|^q\d"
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
_PERIOD_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_PERIODS = (
    re.compile(_PERIOD_YEAR + r"[- ]?q(?P<quarter>[1-4])"),
    re.compile(r"q(?P<quarter>[1-4])[-/ ]?" + _PERIOD_YEAR),
    re.compile(_PERIOD_YEAR + r"[- ]?m(?P<month>\d\d)"),
    re.compile(_PERIOD_YEAR + r"[- ]?w(?P<week>\d\d?)(?:-(?P<day>[1-7]))?"),
)
_HOURS_AND_MINUTES = (
    r"(?i)^(?:(?P<d>-?\d{1,6}) days?,? \+?)?(?P<h>\d{1,4}):(?P<m>[0-5]\d)"
    r"(?::(?P<s>[0-5]\d(?:\.\d+)?))?$"
)
_MINUTES_AND_SECONDS = r"^(?:(?P<h>\d{1,4}):)?(?P<m>\d{1,4}):(?P<s>[0-5]\d(?:\.\d+)?)$"
_TIME_UNITS = {
    "y": ("(?i:years?|yrs?)", 365.2425 * 86_400),
    "mo": ("(?i:months?|mos?)", 365.2425 * 86_400 / 12),
    "w": ("(?i:weeks?|wks?)", 7 * 86_400),
    "d": ("(?i:days?)|d", 86_400),
    "h": ("(?i:hours?|hrs?)|h", 3600),
    "m": ("(?i:minutes?|mins?)|m", 60),
    "s": ("(?i:seconds?|secs?)|s", 1),
}
"""Each unit of time has its spellings and its seconds. A bare y or w would make m a month."""
_WORDED_DURATION = "^{}$".format(
    "".join(
        rf"(?:(?P<{unit}>\d+(?:\.\d+)?) ?(?:{spellings})\.?,? ?(?:and )?)?"
        for unit, (spellings, _) in _TIME_UNITS.items()
    )
)
_ISO_DURATION = r"^P(?:(?P<d>\d+)D)?T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>\d+(?:\.\d+)?)S)?$"
YEARS_AND_MONTHS = r"(?i)\d ?y\D*\d+ ?mo"
MULTIPLIERS = "k K M B bn Cr Lac Lakh million billion 万 亿 億".split()  # noqa: SIM905
_COMMON_UNITS = "|".join(
    [
        *(each for each in MULTIPLIERS if each != "B"),  # 12B is more often a seat or a flat.
        *(spellings for spellings, _ in _TIME_UNITS.values()),
        "[ywgl'\"]|ms|(?i:[km]g|lbs?|oz|[mck]m|mi|ft|in|ml|[kmgt]i?b|[kmg]hz|kwh?|hp)|[万億亿]?[円元]",
    ]
)
_ANY_MEASURE = (
    rf"^(?:[<>~≈] ?)?[-+−]?{_PREFIX}(?:(?:\d[\d.,]*\pZ?(?:{_COMMON_UNITS})\.?,? ?)+\d*"
    r"|\d+H ?\d+M|\d[\d,]*[.,]\d+\pZ?[\pL\p{So}/]{1,9})$"
)


@final
@dataclass(frozen=True)
class Form:
    """One way of writing a value."""

    name: str
    parser: Callable[[pa.Array], Array] = field(compare=False, repr=False)
    reads_numbers: bool = False
    """This is true if a plain number can fit the form."""
    suffix: str = ""
    """The cells may end in this unit, which `Cells.numbers` cuts off before it parses them."""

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


def unit_pattern(unit: str) -> str:
    """Returns a pattern for the unit at the end of a cell, in the singular or the plural."""
    word = re.fullmatch(r"(.*?[A-Za-z][a-z])e?s?", unit)
    return re.escape(word[1]) + "e?s?$" if word else re.escape(unit) + "$"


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


def _durations(pattern: str, cells: pa.Array) -> Array:
    """Returns the seconds of the cells that fit a pattern whose groups are `_TIME_UNITS`."""
    values, fits = np.full(len(cells), np.nan), matches(cells, pattern)
    if fits.any():
        found = pc.extract_regex(cells.filter(fits), pattern)
        values[fits] = sum(
            floats(pc.utf8_lpad(found.field(unit.name), 1, "0")) * _TIME_UNITS[unit.name][1]
            for unit in found.type
        )
    return values


def _clocks(cells: pa.Array) -> Array:
    """Returns the seconds of times of day, and of durations such as 0 days 01:30:00."""
    values = _durations(_HOURS_AND_MINUTES, cells)
    if (others := np.isnan(values)).any():
        values[others] = _one_by_one(r"^\d+:\d\d", _time_with_words, cells.filter(others))
    return values


def _time_with_words(text: str) -> float:
    return moment("1970-01-01 " + text, "ymd")


def _worded_durations(cells: pa.Array) -> Array:
    values = np.fmax(_durations(_WORDED_DURATION, cells), _durations(_ISO_DURATION, cells))
    if not np.isnan(values).all():
        values[matches(cells, r"(?i)\d ?y\D*\d+ ?m\b")] = np.nan  # After years, m is no minute.
    return values


def has_common_units(cells: pa.Array) -> Array:
    """Returns which cells are numbers with well-known units, or fractions with any short unit."""
    return np.asarray(matches(cells, _ANY_MEASURE) & ~matches(cells, YEARS_AND_MONTHS))


def _measures(cells: pa.Array) -> Array:
    values = np.where(has_common_units(cells), 0.0, np.nan)
    for mark in ".,":
        if (bare := np.isnan(values)).any():
            values[bare] = np.where(np.isnan(_numbers(mark, cells.filter(bare))), np.nan, 0.0)
    return values


def is_season(text: str) -> bool:
    """Returns whether a cell such as 2001/02 has a year and then the following year."""
    found = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return found is not None and int(found[2]) == (int(found[1]) + 1) % 100


def _period_start(text: str) -> date | None:
    """Returns the first day of a quarter, a month or an ISO week, such as 2016q4 or 2016-w05."""
    if not (found := next(filter(None, (each.fullmatch(text) for each in _PERIODS)), None)):
        return None
    fields = {name: int(digits) for name, digits in found.groupdict("1").items()}
    try:
        if "week" in fields:
            return date.fromisocalendar(**fields)
        return date(fields["year"], fields.get("month", 3 * fields.get("quarter", 1) - 2), 1)
    except ValueError:
        return None


def moment(text: str, order: str) -> float:
    """Returns the seconds since 1970 of a date in lower case, or NaN."""
    found = _MOMENT.fullmatch(text)
    if not found or not (day := _date(found["date"], order)):
        return np.nan
    year = int(day[0])
    if len(day[0]) == 2:
        year += 2000 if year < 69 else 1900  # POSIX divides the centuries here.
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p") if hour <= 12 else 99
    seconds = float((found["second"] or "0").replace(",", "."))
    if len(day[0]) not in (2, 4) or len(day[2]) > 2 or seconds >= 61:
        return np.nan
    try:
        start = datetime(
            year, int(day[1]), int(day[2]), hour, int(found["minute"] or 0), tzinfo=UTC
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
    if start := _period_start(text):
        return str(start.year), str(start.month), str(start.day)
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


POINT, COMMA = DECIMALS = tuple(Form(mark, partial(_numbers, mark), True) for mark in ".,")
DMY, MDY, YMD = ORDERS = tuple(Form(each, partial(_dates, each)) for each in ("dmy", "mdy", "ymd"))
BOOLEAN = Form("boolean", _booleans)
CLOCK = Form("time", _clocks)
STOPWATCH = Form("stopwatch", partial(_durations, _MINUTES_AND_SECONDS))
CLOCKS = (CLOCK, STOPWATCH)
"""These agree on 1:00:10, but 9:30 is hours and minutes on one and minutes on the other."""
WORDED = Form("worded", _worded_durations)
"""This is a duration such as 2h 50m, PT2H50M or 1 year 4 months."""
TIMES = (*CLOCKS, WORDED)
MEASURE = Form("measure", _measures, True)
"""This only recognises a number with common units or none, such as 1.07B or 5 ft 11 in."""


def looks_like_values(cells: list[str]) -> Array:
    """Returns whether each cell is a number, date or time in some form."""
    array = pa.array(cells, pa.string())
    fits = [~np.isnan(form.parse(array)) for form in (*DECIMALS, CLOCK, DMY, MDY)]
    return np.asarray(np.any(fits, axis=0))
