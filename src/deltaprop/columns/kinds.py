"""The list of kinds, and the one pass that gathers their statistics and chooses among them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, final, get_args

import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Empty, Ignored, Statistics
from deltaprop.columns.context import Context
from deltaprop.columns.date import Date
from deltaprop.columns.exposure import Exposure
from deltaprop.columns.grammar import Form
from deltaprop.columns.identifier import Identifier
from deltaprop.columns.notation import Example
from deltaprop.columns.number import Number
from deltaprop.columns.piece import Piece
from deltaprop.columns.quantity import Quantity
from deltaprop.columns.text import Text
from deltaprop.columns.time_of_day import TimeOfDay
from deltaprop.columns.vector import Vector
from deltaprop.errors import InputError
from deltaprop.text import quoted

DetectedColumn: TypeAlias = Category | Number | Date | Quantity | TimeOfDay | Vector | Text
"""The first of these kinds that claims a column has it. If none does, it is a `Category`."""
AnyColumn: TypeAlias = DetectedColumn | Identifier | Exposure | Ignored | Empty
DETECTED_KINDS: tuple[type[Column], ...] = get_args(DetectedColumn)
_DECLARABLE_KINDS: tuple[type[Column], ...] = (*DETECTED_KINDS, Identifier, Ignored)
KIND_NAMES = {str(kind.__struct_config__.tag): kind for kind in _DECLARABLE_KINDS}
"""The user may ask for any of these kinds, by the name that `summary()` shows."""
_FALLBACKS: tuple[list[type[Column]], ...] = ([], [Text])
"""Any cells can be levels or words, so these claimants do not show that a column was read right."""
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")
"""Pandas and Dask store an index under these names. It leaks the target if rows were sorted."""


@final
@dataclass
class ColumnStatistics:
    """What every kind has gathered from one column, from which its kind is chosen."""

    by_kind: dict[type[Column], Statistics]
    """This has the statistics of each kind that the column may still be, by their gatherer."""
    dtypes: dict[pa.DataType | None, str]
    """This says where each dtype was first seen. The key None is for text."""
    declared: type[Column] | None = None
    """This is the kind that the user asked for, if any."""
    in_full: bool = False
    has_skipped_kind: bool = False
    """This is true if a kind looked promising in some pieces, but skipped others."""

    @classmethod
    def of(cls, cells: Cells, declared: type[Column] | None, in_full: bool) -> "ColumnStatistics":
        known = declared or (Category if cells.is_dictionary else None)
        gatherers = dict.fromkeys(
            kind.gatherer() for kind in ((known,) if known else DETECTED_KINDS)
        )
        gathered = {kind: kind.gather(cells, in_full or bool(known)) for kind in gatherers}
        if known and not gathered[known.gatherer()]:
            misfit = Example.at(cells, cells.first_filled_row())
            raise misfit.refusal(cells.name, known.noun, could_be_levels=False)
        dtypes = {} if known else {None if cells.is_text else cells.array.type: cells.piece.source}
        return cls(
            {k: s for k, s in gathered.items() if s}, dtypes, declared, in_full or bool(known)
        )

    def merge(self, other: "ColumnStatistics") -> None:
        both = self.by_kind | other.by_kind
        skipped = (both[kind] for kind in self.by_kind.keys() ^ other.by_kind.keys())
        self.has_skipped_kind |= other.has_skipped_kind or any(s.is_promising() for s in skipped)
        self.in_full &= other.in_full
        self.by_kind = {kind: mine for kind, mine in self.by_kind.items() if kind in other.by_kind}
        for kind, mine in self.by_kind.items():
            mine.merge(other.by_kind[kind])
        for dtype, source in other.dtypes.items():
            self.dtypes.setdefault(dtype, source)

    def claimants(self) -> list[type[Column]]:
        """Returns the kinds that claim the column, in order of precedence."""
        if self.declared:
            return [self.declared]
        possible = ((kind, self.by_kind.get(kind.gatherer())) for kind in DETECTED_KINDS)
        return [kind for kind, statistics in possible if statistics and kind.claims(statistics)]

    def is_complete(self) -> bool:
        """Returns whether enough was gathered to choose the column's kind and to learn it."""
        if self.in_full:
            return True
        if (kinds := self.claimants()) in _FALLBACKS and self.has_skipped_kind:
            return False
        return all(self.by_kind[kind.gatherer()].complete for kind in kinds or [Category])

    def learn(self, name: str, rows: int, context: Context) -> Column:
        if self.declared is Ignored:
            return Ignored(name)
        counts_rows = Number in self.claimants() or name.startswith("_")
        if STORED_INDEX.fullmatch(name) and counts_rows and not self.declared:
            return Empty(name, "left out: it is a stored index")
        if (kinds := self.claimants()) in _FALLBACKS and not self.declared:
            if len(self.dtypes) > 1:
                seen = [f"{dtype or 'text'} in {source}" for dtype, source in self.dtypes.items()]
                raise InputError(
                    f"Column {quoted(name)} holds {seen[-1]}, but {' and '.join(seen[:-1])}. "
                    f"Give it one type, or use {argument('categorical', [name])}."
                )
            for kind, statistics in self.by_kind.items():
                kind.check_unclaimed(statistics, context if not kinds else context.silenced())
        kind = kinds[0] if kinds else Category
        return kind.learn(name, self.by_kind[kind.gatherer()], rows, context)


@final
@dataclass
class TableStatistics:
    """The statistics of every column of some rows. Those of further rows can be merged in."""

    rows: int = 0
    columns: dict[str, ColumnStatistics] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        piece: Piece,
        missing: tuple[str, ...] = (),
        declared: Mapping[str, type[Column]] | None = None,
        in_full: Collection[str] = (),
    ) -> "TableStatistics":
        """Gathers from one piece. `declared` has the kinds that the user asked for, by column."""
        columns = {}
        for name in piece.table.column_names:
            if (kind := (declared or {}).get(name)) is Ignored:
                columns[name] = ColumnStatistics({}, {}, Ignored, in_full=True)
            else:
                cells = Cells(piece, name, missing)
                columns[name] = ColumnStatistics.of(cells, kind, name in in_full)
        return cls(len(piece.lines), columns)

    def merge(self, other: "TableStatistics") -> None:
        self.rows += other.rows
        for name, theirs in other.columns.items():
            if (mine := self.columns.setdefault(name, theirs)) is not theirs:
                mine.merge(theirs)

    def incomplete(self) -> frozenset[str]:
        """Returns the columns that must be gathered again, `in_full`.

        In such a column, some pieces were unlike the others, so a kind that matters skipped them.
        """
        return frozenset(name for name, column in self.columns.items() if not column.is_complete())

    def proven(self) -> frozenset[Form]:
        gathered = (each for column in self.columns.values() for each in column.by_kind.values())
        return frozenset(form for statistics in gathered for form in statistics.proven())

    def learn(self, context: Context) -> list[Column]:
        return [column.learn(name, self.rows, context) for name, column in self.columns.items()]
