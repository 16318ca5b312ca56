"""What numbers, dates and times of day share: each cell is one value, written in one form."""

import math
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, Cells, is_date, missing_values
from deltaprop.columns.column import (
    CONSTANT,
    NEARLY_CONSTANT,
    Column,
    Empty,
    Feature,
    FeatureType,
    Statistics,
)
from deltaprop.columns.context import Context
from deltaprop.columns.distribution import Distribution, can_learn_missing, min_shared_rows
from deltaprop.columns.grammar import CLOCKS, COMMA, DECIMALS, ORDERS, POINT, TIMES, Form
from deltaprop.columns.notation import MAX_FEW_DISTINCT, Notation
from deltaprop.columns.scale import Scale
from deltaprop.errors import InputError
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

_PLAIN_TYPES = frozenset([float, int, bool, np.float64, np.int64, np.bool_])
MAX_PLAIN_VALUE = 1e30
"""A value up to this size fits in float32 with room to spare, so it needs no clipping."""


@final
class Style(msgspec.Struct, frozen=True):
    """How the cells were written, for new data to follow. A field is None if they did not tell."""

    form: str | None = None
    unit: str | None = None
    """This is a symbol such as %, or "time", or "" for plain numbers."""
    suffix: str = ""
    """A target such as 770万円 has this unit. A feature that has one is a `Quantity`."""
    typed: bool = False
    """This is true if a feature's cells were not text. Formats 3 and 4 did not keep it."""


@final
@dataclass
class NumericStatistics(Statistics):
    notation: Notation
    parts: dict[Form, dict[str, Distribution]]
    """Each form that fits so far has its distributions, since the last cell may rule one out."""
    typed: bool
    """This is true if some cells had the kind's own dtype."""
    rounded: bool = False
    """This is true if distinct cells became one float."""
    zones: dict[str, str] = field(default_factory=dict)
    """This says where each time zone was first seen. The key "" is for a date without one."""

    def merge(self, other: "NumericStatistics") -> None:
        self.notation.merge(other.notation)
        self.parts = {
            form: {part: seen.merged(other.parts[form][part]) for part, seen in parts.items()}
            for form, parts in self.parts.items()
            if form in other.parts
        }
        self.typed |= other.typed
        self.rounded |= other.rounded
        self.zones = other.zones | self.zones

    def proven(self) -> list[Form]:
        return self.notation.proven()


class Numeric(Column, frozen=True):
    """A column whose cells each stand for one number."""

    style: Style = Style()
    scales: tuple[Scale, ...] = ()
    """There is a scale for each part that is used, and that of the value itself comes first."""
    fractional: bool = False

    forms: ClassVar[tuple[Form, ...]]
    """The kind is recognised by these forms."""
    other_forms: ClassVar[tuple[Form, ...]] = ()
    """New data may also have these forms."""
    parts: ClassVar[tuple[str, ...]] = ("value",)
    """These name the numbers that a cell gives, such as a date's value and its day of the week."""
    stored_parts: ClassVar[tuple[str, ...]] = ()
    """Only model files of an earlier format have these parts."""

    def __post_init__(self) -> None:
        known = [None, *(form.name for form in self.forms + self.other_forms + TIMES)]
        parts = self.parts + self.stored_parts
        if self.style.form not in known or any(s.part not in parts for s in self.scales):
            raise ValueError("a column does not fit its kind")

    @classmethod
    @abstractmethod
    def holds(cls, dtype: pa.DataType) -> bool:
        """Returns whether typed cells of this dtype are of this kind."""

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> NumericStatistics | None:
        if cells.lists is not None or not (cells.is_text or cls.holds(cells.array.type)):
            return None
        if cells.is_text and POINT not in cls.forms and cells.is_plain and cells.numeric.any():
            return None
        notation, parts = Notation.of(cells, cls.forms), {}
        previous, seen = np.empty(0), dict[str, Distribution]()
        for form in notation.clean():
            values = cells.numbers(form) if cells.is_text or not seen else previous
            if not seen or not np.array_equal(values, previous, equal_nan=True):
                seen = {part: Distribution.of(cls.part(values, part)) for part in cls.parts}
            parts[form], previous = seen, values
        return NumericStatistics(notation, parts, not cells.is_text)

    @classmethod
    def claims(cls, statistics: NumericStatistics) -> bool:
        return bool(statistics.parts) and (statistics.typed or statistics.notation.filled > 0)

    @classmethod
    def check_unclaimed(cls, statistics: NumericStatistics, context: Context) -> None:
        if statistics.notation.filled and statistics.notation.is_near_miss():
            raise statistics.notation.refusal(cls.noun, could_be_levels=True)

    @classmethod
    def learn(cls, name: str, statistics: NumericStatistics, rows: int, context: Context) -> Column:
        form, style = cls.settle(statistics.notation, context, Style())
        style = msgspec.structs.replace(style, typed=statistics.typed)
        return cls._learned(name, statistics.parts[form], rows, style)

    @classmethod
    def _learned(cls, name: str, parts: dict[str, Distribution], rows: int, style: Style) -> Column:
        whole = parts["value"]
        if not len(whole.values):
            return Empty(name)
        missing = rows - round(whole.counts.sum())
        if whole.low == whole.high and not missing:
            return cls(name, CONSTANT, style)
        if rows - max(whole.counts.max(), missing) < min_shared_rows(rows):
            return cls(name, NEARLY_CONSTANT, style)  # Its scale would give those rows away.
        others = [Scale.of(part, parts[part], False) for part in cls.useful_parts(parts)]
        scales = (Scale.of("value", whole, can_learn_missing(missing, rows)), *others)
        note = cls.describe(whole, scales) + f"; {missing:,} missing" * (missing > 0)
        fractional = bool((whole.values % 1).any()) and len(whole.values) > MAX_FEW_DISTINCT
        return cls(name, note, style, scales, fractional)

    @classmethod
    def describe(cls, whole: Distribution, scales: tuple[Scale, ...]) -> str:
        """Returns the note that `summary()` shows for the column."""
        return whole.range_in_words()

    @classmethod
    def part(cls, values: Array, part: str) -> Array:
        """Returns one of the `parts` of each value."""
        return values

    @classmethod
    def useful_parts(cls, parts: dict[str, Distribution]) -> list[str]:
        """Returns the parts that are worth a feature, besides the value itself."""
        return []

    def export_part(self, graph: "Graph", values: str, part: str) -> str:
        return values

    @classmethod
    def settle(cls, notation: Notation, context: Context, trained: Style) -> tuple[Form, Style]:
        """Returns the form to read the cells in, and their style. Raises if none fits them all."""
        clean, units = notation.clean(), notation.units
        if not notation.filled:
            return clean[0], Style()
        if not clean:
            raise notation.refusal(cls.noun, could_be_levels=False)
        if len(units.keys() - {""}) > 1 or {"", "%"} <= units.keys():
            (_, first), (_, second) = sorted(units.items(), reverse=True)[:2]
            raise InputError(
                f"{second}, but another of its cells has {quoted(first.text)}. "
                f"Give them one unit, or use {argument('categorical', [notation.name])}."
            )
        if words := notation.missing_words.most_common(4):
            listed = ", ".join(f"{quoted(word)} ({count:,})" for word, count in words)
            context.messages.notes.append(
                f"In column {quoted(notation.name)}, these count as missing: {listed}."
            )
        form = cls.choose_form(notation, context, trained.form)
        unit = "time" if form in TIMES else max(units, default="")
        rivals = next((each for each in (DECIMALS, ORDERS, CLOCKS) if form in each), cls.forms)
        told = len(clean) < len(rivals) or notation.doubt(clean)
        return form, Style(form.name if told else None, unit)

    @classmethod
    def settle_target(cls, statistics: Any, context: Context) -> tuple[Form, Style]:
        """Does `settle` for a target of this kind, which keeps only its form and its style."""
        return cls.settle(statistics.notation, context, Style())

    @classmethod
    def choose_form(cls, notation: Notation, context: Context, trained: str | None) -> Form:
        """Chooses among the forms that fit, or raises if the choice would be a guess.

        For numbers the question is the decimal mark: is 1,234 about one, or about a thousand?
        """
        clean, doubt = notation.clean(), notation.doubt(DECIMALS)
        if times := [form for form in clean if form in TIMES and form.name == trained]:
            return times[0]
        by_name = {form.name: form for form in DECIMALS}
        if (said := by_name.get(context.conventions.decimal or "")) and doubt:
            if said not in clean:
                flag = argument("decimal", said.name)
                raise InputError(f"{notation.misfits[said]}, which does not fit {flag}.")
            return said
        if len(clean) == 1 or not doubt:
            return clean[0]
        proven = {form.name for form in context.proven if form in DECIMALS}
        usual = context.trained & by_name.keys()
        mark = trained if trained in by_name else min(usual) if len(usual) == 1 else None
        delimiters = {context.delimiter, context.trained_delimiter} - {""}
        if mark and proven <= usual and len(delimiters) < 2:
            return by_name[mark]
        if len(proven) == 1:
            return by_name[proven.pop()]
        # These currencies go before the number only where the decimal mark is a point.
        currency = doubt.text.lstrip("-(")[0] in "$£¥₹₩" and "," in doubt.text
        point = currency or ("." in doubt.text and context.delimiter != ";")
        if point and not proven and mark != COMMA.name:
            return POINT
        raise InputError(
            f"{doubt}, where the mark could be a decimal mark or a thousands separator. Name the "
            f"decimal mark with {argument('decimal', '.')} or {argument('decimal', ',')}"
        )

    def inspect(self, cells: Cells) -> Notation | None:
        if cells.is_text:
            forms = dict.fromkeys((*self.forms, *self.other_forms, self._number_form))
            return Notation.of(cells.without_unit(self.suffix), tuple(forms))
        dtype = cells.array.type
        is_time = pa.types.is_temporal(dtype) and self.used and not self.holds(dtype)
        if is_time or is_date(dtype) != self.holds(pa.date32()):
            raise InputError(
                f"Column {quoted(self.name)} held {self.noun} in training, but now holds {dtype}."
            )
        return None

    def adapted(self, statistics: Notation, context: Context) -> Self:
        if not statistics.filled:
            context.messages.notes += [
                f"Column {quoted(self.name)} is empty. If it holds formulas, the workbook may "
                "have been saved without their values."
            ] * (statistics.rows > 1)
            return self
        form, style = self.settle(statistics, context, self.style)
        self._check_doubts(statistics, context, form)
        if statistics.units:
            self._check_unit(style.unit or "", context)
        if form == self._number_form:
            return self
        return msgspec.structs.replace(self, style=Style(form.name, style.unit, self.style.suffix))

    def _check_doubts(self, notation: Notation, context: Context, form: Form) -> None:
        """Raises if other rows would make a cell mean what it would not mean alone."""
        alone = replace(context, proven=frozenset())
        for pair in (pair for pair in notation.doubts if form in pair):
            usual = form
            with suppress(InputError):  # Alone it has no meaning, so other rows may give it one.
                usual = self.choose_form(notation.of_doubts(pair), alone, self.style.form)
            if usual != form:
                mark = f", or name the decimal mark with {argument('decimal')}"
                raise InputError(
                    f"{notation.doubts[pair]}, which is ambiguous, because other cells here are "
                    "written differently from the training data. Write them all as in "
                    f"training{mark * (form in DECIMALS)}."
                )

    def _check_unit(self, unit: str, context: Context) -> None:
        """Warns if new cells have another symbol than the training cells had."""
        if (trained := self.style.unit) is None:
            if not self.style.typed:
                return
            trained = "time" if self.holds(pa.time32("s")) else ""
            unit = unit if unit in ("%", "time") else ""  # A currency does not change a number.
        if unit != trained:
            now, then = (quoted(each) if each else "plain numbers" for each in (unit, trained))
            context.messages.warnings.append(
                f"Check column {quoted(self.name)}: it has {now}, where training had {then}."
                + " 12% is read as 0.12." * ("%" in (unit, trained))
                + " A time is read as seconds." * ("time" in (unit, trained))
            )

    @property
    def is_measured(self) -> bool:
        return self.fractional

    def relearned(self, statistics: NumericStatistics, rows: int) -> Column:
        return self._learned(self.name, statistics.parts[self._number_form], rows, self.style)

    def as_curve(self) -> Self:
        """Returns the column without the common values and cycles, which ignore its order."""
        scales = tuple(msgspec.structs.replace(s, common=s.common[:0]) for s in self.scales[:1])
        note = self.note
        for cycle in self.scales[1:]:
            note = note.replace(f", {cycle.part}", "")
        return msgspec.structs.replace(self, note=note, scales=scales)

    @property
    def keeps_order(self) -> bool:
        """Returns whether no feature can fall as the value rises."""
        has_codes = any(feature.type >= FeatureType.CODE for feature in self.features)
        return len(self.scales) <= 1 and not has_codes

    @property
    def proven_form(self) -> str | None:
        return self.style.form

    @property
    def suffix(self) -> str:
        return self.style.suffix

    @property
    def form(self) -> Form:
        """Returns the cells' form. If they did not tell, all that fit them read them alike."""
        return replace(self._number_form, suffix=self.suffix) if self.suffix else self._number_form

    @property
    def _number_form(self) -> Form:
        known = self.forms + self.other_forms + TIMES
        return next((form for form in known if form.name == self.style.form), self.forms[0])

    @property
    def features(self) -> list[Feature]:
        return [feature for scale in self.scales for feature in scale.features]

    def values(self, cells: Cells) -> Array:
        return cells.numbers(self.form)

    def encode(self, cells: Cells) -> list[Array]:
        return self.encoded(self.values(cells))

    def encoded(self, values: Array) -> list[Array]:
        return [each for s in self.scales for each in s.encode(self.part(values, s.part))]

    def plain_value(self, cell: Any) -> float | None:
        """Returns the value of a cell that needs no parsing, and otherwise None."""
        if cell is None:
            return math.nan
        return (
            float(cell)
            if type(cell) in _PLAIN_TYPES
            and not (cell > MAX_PLAIN_VALUE or cell < -MAX_PLAIN_VALUE)
            else None
        )

    def encode_one(self, cell: Any) -> list[float] | None:
        if (value := self.plain_value(cell)) is None:
            return None
        features = self.scales[0].encode_one(value)
        for scale in self.scales[1:]:
            features += scale.encode_one(float(self.part(np.array(value), scale.part)))
        return features

    def export_values(self, graph: "Graph", missing: tuple[str, ...]) -> str:
        """Adds `values` to an ONNX graph."""
        # What Clip makes of NaN is up to the runtime.
        known = graph("Equal", self.name, self.name)
        for value in missing_values(missing, self.form):
            known = graph("And", known, graph("Not", graph("Equal", self.name, value)))
        return graph("Where", known, graph("Clip", self.name, -HUGE, HUGE), np.nan)

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        values = self.export_values(graph, missing)
        parts = [self.export_part(graph, values, scale.part) for scale in self.scales]
        return [
            f for s, part in zip(self.scales, parts, strict=True) for f in s.export(graph, part)
        ]
