"""Dates, with or without a time: a trend, and the cycles that the data spans."""

import re
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, final
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells, is_date
from deltaprop.columns.column import Column
from deltaprop.columns.context import Context
from deltaprop.columns.distribution import Distribution
from deltaprop.columns.grammar import DMY, MDY, ORDERS, YMD, Form
from deltaprop.columns.notation import Notation
from deltaprop.columns.numeric import Numeric, NumericStatistics
from deltaprop.columns.scale import Scale
from deltaprop.errors import InputError
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

DAY = 86_400.0
"""Dates are held in seconds, and a day has so many."""
CYCLES = {"time of day": DAY, "day of week": 7 * DAY, "day of year": 365.2425 * DAY}
_EPOCH = datetime(1970, 1, 1)
SEVERAL_ZONES = "several"
_ZONE_PATTERN = (
    r"(?i)\d:\d\d[\d:.,]*\s*(?:[ap]\.?m\.?)?\s*(?P<zone>z|utc|gmt|(?:z|utc|gmt)?[+-][\d:]+)$"
)
_DAYS_SINCE_LEAP_DAY = 671
"""This many days lie between 1 March 1968, which followed a leap day, and 1970."""
MIN_DATES_TO_COMPARE_SPANS = 21
"""Fewer distinct dates could lie close together by chance, in whichever order they are read."""
MAX_DATE_SPAN_RATIO = 3
"""Days that are taken for two-digit years spread the dates over decades, far beyond this ratio."""
_ORDER_NAMES = {DMY: "day first", MDY: "month first", YMD: "year first"}


@final
class Date(Numeric, frozen=True, tag="date"):
    zone: str | None = None
    """This is a name, an offset, "" for no zone, or `SEVERAL_ZONES`. Format 3 did not keep it."""

    noun: ClassVar[str] = "dates"
    forms: ClassVar[tuple[Form, ...]] = ORDERS
    parts: ClassVar[tuple[str, ...]] = ("value", *CYCLES)
    stored_parts: ClassVar[tuple[str, ...]] = ("time of year",)

    @classmethod
    def holds(cls, dtype: pa.DataType) -> bool:
        return is_date(dtype)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zone and not re.fullmatch(r"[\w/:+-]{1,60}", self.zone):
            raise ValueError("a column's time zone is not a name")

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> NumericStatistics | None:
        if (statistics := super().gather(cells, in_full)) and statistics.parts:
            statistics.zones = _zones(cells)
        return statistics

    @classmethod
    def claims(cls, statistics: NumericStatistics) -> bool:
        is_dates = statistics.typed or not statistics.notation.only_seasons
        return is_dates and super().claims(statistics)

    @classmethod
    def check_unclaimed(cls, statistics: NumericStatistics, context: Context) -> None:
        if not statistics.notation.only_seasons:
            super().check_unclaimed(statistics, context)

    @classmethod
    def learn(cls, name: str, statistics: NumericStatistics, rows: int, context: Context) -> Column:
        zones = _all_or_none(statistics.zones)
        zone = SEVERAL_ZONES if len(zones) > 1 else min(zones, default="")
        return _in_zone(super().learn(name, statistics, rows, context), zone)

    def relearned(self, statistics: NumericStatistics, rows: int) -> Column:
        return _in_zone(super().relearned(statistics, rows), self.zone)

    def plain_value(self, cell: Any) -> float | None:
        if type(cell) is date:
            cell = datetime(cell.year, cell.month, cell.day)
        if not isinstance(cell, datetime) or cell != cell or cell.tzinfo or self.zone:
            return None
        return (cell - _EPOCH).total_seconds()

    def values(self, cells: Cells) -> Array:
        """Returns seconds since 1970. A time without a zone is read in the zone of training."""
        values = super().values(cells)
        zones = {} if self.zone is None else _all_or_none(_zones(cells))
        if not zones or ("" in zones) == (self.zone == ""):
            return values
        if not self.zone or self.zone == SEVERAL_ZONES:
            then = (
                "several zones. Give each date its time zone"
                if self.zone
                else "none. Give local times, without a zone"
            )
            raise InputError(f"{min(zones.values())}, but the training dates had {then}.")
        return np.asarray(values - _offsets(values, self.zone))

    @classmethod
    def choose_form(cls, notation: Notation, context: Context, trained: str | None) -> Form:
        clean, said = notation.clean(), context.conventions.dates
        for form in ORDERS:
            if form.name == (said or trained):
                if form in clean:
                    return form
                usual = (
                    f"the order in training, {_ORDER_NAMES[form]}. If these dates have another "
                    "order, give"
                )
                why = argument("dates", said) if said else f"{usual} {argument('dates')}"
                raise InputError(f"{notation.misfits[form]}, which does not fit {why}.")
        if YMD in clean and len(notation.values) >= MIN_DATES_TO_COMPARE_SPANS:
            spans = {form: notation.spans[form][1] - notation.spans[form][0] for form in clean}
            clean = [
                form for form in clean if spans[form] <= MAX_DATE_SPAN_RATIO * min(spans.values())
            ]
        if not (doubt := notation.doubt(clean)):
            return clean[0]
        if len(proven := context.proven & set(ORDERS)) == 1 and proven <= set(clean):
            return next(iter(proven))
        raise InputError(
            f"{doubt}, which could be {' or '.join(_ORDER_NAMES[form] for form in clean)}. "
            f"Say which with {' or '.join(argument('dates', form.name) for form in clean)}."
        )

    @classmethod
    def part(cls, values: Array, part: str) -> Array:
        """Returns the dates' trend, or their place in one of the `CYCLES`.

        The "day of year" is the same on every Christmas, which format 3's "time of year" is not.
        """
        if part == "value":
            return values
        if part == "day of year":
            days = np.floor(values / DAY + _DAYS_SINCE_LEAP_DAY) % 1461
            return np.asarray(days - 365 * np.minimum(np.floor(days / 365), 3))
        period = CYCLES.get(part, CYCLES["day of year"])
        within = values - np.floor(values / period) * period
        return np.asarray(within if part == "time of day" else np.floor(within / DAY))

    def export_part(self, graph: "Graph", values: str, part: str) -> str:
        def turns(values: str, period: float) -> str:
            return graph("Floor", graph("Div", values, period))

        def remainder(values: str, period: float) -> str:
            return graph("Sub", values, graph("Mul", turns(values, period), period))

        if part == "value":
            return values
        if part == "day of year":
            days = remainder(graph("Add", turns(values, DAY), float(_DAYS_SINCE_LEAP_DAY)), 1461.0)
            return graph("Sub", days, graph("Mul", graph("Min", turns(days, 365.0), 3.0), 365.0))
        within = remainder(values, CYCLES.get(part, CYCLES["day of year"]))
        return within if part == "time of day" else turns(within, DAY)

    @classmethod
    def useful_parts(cls, parts: dict[str, Distribution]) -> list[str]:
        span = parts["value"].high - parts["value"].low
        return [p for p, period in CYCLES.items() if len(parts[p].values) > 1 and span > period]

    @classmethod
    def describe(cls, whole: Distribution, scales: tuple[Scale, ...]) -> str:
        return "as " + ", ".join(["trend", *(scale.part for scale in scales[1:])])


def _offsets(local: Array, name: str) -> Array:
    """Returns how many seconds each local time is ahead of UTC.

    Arrow's own function needs a database that Windows may lack.
    """
    try:
        zone = datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise InputError(
            f"The model's time zone, {quoted(name)}, is not known on this machine."
        ) from None
    assert zone
    # Clocks are changed on a quarter of an hour.
    quarters, places = np.unique(np.nan_to_num(local).clip(-6e10, 2e11) // 900, return_inverse=True)
    offsets = [zone.utcoffset(_EPOCH + timedelta(seconds=900 * each)) for each in quarters.tolist()]
    return np.array([each.total_seconds() if each else 0 for each in offsets])[places]


def _zones(cells: Cells) -> dict[str, str]:
    """Returns the zones of these dates, each with a sentence about its first cell."""

    def found(row: int, zone: str) -> str:
        return cells.piece.has(
            row, cells.name, f"a date in {zone}" if zone else "a date with no zone"
        )

    if not cells.is_text:
        zone = getattr(cells.array.type, "tz", None) or ""
        return {zone: found(0, zone)} if is_date(cells.array.type) else {}
    if cells.absent.all():
        return {}
    written = pc.struct_field(pc.extract_regex(cells.texts, _ZONE_PATTERN), "zone").fill_null("")
    written, zones = pc.if_else(cells.absent, None, written), {}
    for text in written.drop_null().unique().to_pylist():
        digits = re.sub(r"\D", "", text).ljust(4, "0")
        zone = f"{'-' if '-' in text else '+'}{digits[:2]}:{digits[2:4]}" if int(digits) else "UTC"
        row = cells.by_row(np.asarray(pc.equal(written, text).fill_null(False))).argmax()
        zones[text and zone] = found(int(row), text and zone)
    return zones


def _all_or_none(zones: dict[str, str]) -> dict[str, str]:
    """Returns the zones, or raises if only some of the dates have one."""
    if "" in zones and len(zones) > 1:
        raise InputError(
            f"{zones['']}, but other cells have one. Give a time zone in every cell, or in none."
        )
    return zones


def _in_zone(column: Column, zone: str | None) -> Column:
    return msgspec.structs.replace(column, zone=zone) if isinstance(column, Date) else column
