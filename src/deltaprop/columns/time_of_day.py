"""Times of day and durations, as seconds."""

import re
from typing import ClassVar, final

import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.columns.context import Context
from deltaprop.columns.date import DAY
from deltaprop.columns.distribution import Distribution
from deltaprop.columns.grammar import (
    CLOCK,
    CLOCKS,
    DECIMALS,
    STOPWATCH,
    TIMES,
    WORDED,
    YEARS_AND_MONTHS,
    Form,
)
from deltaprop.columns.notation import MAX_FEW_DISTINCT, Notation
from deltaprop.columns.numeric import Numeric, NumericStatistics
from deltaprop.columns.scale import Scale
from deltaprop.errors import InputError
from deltaprop.text import quoted


@final
class TimeOfDay(Numeric, frozen=True, tag="time"):
    noun: ClassVar[str] = "times"
    forms: ClassVar[tuple[Form, ...]] = TIMES
    other_forms: ClassVar[tuple[Form, ...]] = DECIMALS

    @classmethod
    def holds(cls, dtype: pa.DataType) -> bool:
        return bool(pa.types.is_time(dtype) or pa.types.is_duration(dtype))

    @classmethod
    def claims(cls, statistics: NumericStatistics) -> bool:
        """Claims times, but not a few cells such as 1d and 3m, which are safer as levels."""
        notation = statistics.notation
        few_words = notation.fits[WORDED] and len(notation.values) <= MAX_FEW_DISTINCT
        return super().claims(statistics) and not few_words and not _term_in_years(notation)

    @classmethod
    def check_unclaimed(cls, statistics: NumericStatistics, context: Context) -> None:
        notation = statistics.notation
        if notation.likeliest != WORDED:  # `Quantity` checks cells that have units.
            super().check_unclaimed(statistics, context)
        elif (term := _term_in_years(notation)) and notation.is_near_miss():
            context.messages.warnings.append(
                f"Column {quoted(notation.name)} has cells such as {quoted(term)}, which are not "
                "read as durations. To read them as durations, give "
                f"{argument('kinds', {notation.name: 'time'})}."
            )

    @classmethod
    def choose_form(cls, notation: Notation, context: Context, trained: str | None) -> Form:
        """Reads 9:30 as hours and minutes, unless cells such as 1:00:10 put that in doubt."""
        doubt = notation.doubt(CLOCKS)
        is_mixed = notation.has_seconds and set(CLOCKS) <= set(notation.clean())
        if not (doubt and is_mixed) or trained in (CLOCK.name, STOPWATCH.name):
            return super().choose_form(notation, context, trained)
        if notation.spans[STOPWATCH][1] < DAY <= notation.spans[CLOCK][1]:
            return STOPWATCH  # As hours, the cells without seconds would be the only ones of days.
        raise InputError(
            f"{doubt}, which could be hours and minutes or minutes and seconds, since other cells "
            "have all three. Write every cell with hours, minutes and seconds."
        )

    @classmethod
    def describe(cls, whole: Distribution, scales: tuple[Scale, ...]) -> str:
        return super().describe(whole, scales) + " seconds"


def _term_in_years(notation: Notation) -> str | None:
    """Returns a cell such as "61 years 4 months", if the column has one.

    Such a term often counts down with the date. As a number it then stands in for the date, and
    hides a trend that the model should extrapolate. So the user is asked before it becomes one.
    """
    return min(
        (text for text in notation.values if re.search(YEARS_AND_MONTHS, text)), default=None
    )
