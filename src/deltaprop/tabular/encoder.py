"""A whole table as the float32 rows [direct | u | p | codes] of maths/embedding.py."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, final

import numpy as np
import pyarrow as pa

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.maths.embedding import Embedding
from deltaprop.tabular.cells import levels_of, numbers_of
from deltaprop.tabular.census import Census, part_of
from deltaprop.tabular.features import Column, Number, column_from

SIGNS = np.array([0.0, -1.0, 1.0])
"""What the codes of a category with two levels become."""

_SECTIONS = {"plain": 0, "gap": 0, "sign": 0, "u": 1, "p": 2, "code": 3, "common": 4}


class Cell(NamedTuple):
    """One place in an encoded row."""

    column: Column
    role: Literal["plain", "gap", "sign", "u", "p", "common", "code"]
    number: Number | None = None

    @property
    def levels(self) -> int:
        """Of the table that it picks from, if it does."""
        if self.role == "common" and self.number:
            return len(self.number.common) + 1
        return (
            len(self.column.category.levels) + 1
            if self.role == "code" and self.column.category
            else 0
        )


@final
@dataclass(frozen=True, eq=False)
class Encoder:
    columns: tuple[Column, ...]

    @classmethod
    def from_census(cls, census: Census) -> "Encoder":
        return cls(
            tuple(column_from(name, tally, census.rows) for name, tally in census.tallies.items())
        )

    def trimmed(self) -> "Encoder":
        """For files, whose names are read without the spaces that a DataFrame's may have."""
        columns = tuple(replace(column, name=column.name.strip()) for column in self.columns)
        distinct = len({column.name for column in columns}) == len(columns)
        return Encoder(columns) if distinct else self

    @cached_property
    def cells(self) -> list[Cell]:
        cells = []
        for column in self.columns:
            for number in column.numbers:
                cells += (
                    [Cell(column, "u", number), Cell(column, "p", number)]
                    if number.curved
                    else [Cell(column, "plain", number)]
                )
                cells += [Cell(column, "gap", number)] * number.has_gaps
                cells += [Cell(column, "common", number)] * (len(number.common) > 0)
            if column.category:
                cells += [Cell(column, "code")] * column.category.tables or [Cell(column, "sign")]
        return sorted(cells, key=lambda cell: _SECTIONS[cell.role])

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each used column's cells are in a row."""
        places: dict[str, list[int]] = {column.name: [] for column in self.columns if column.used}
        for place, cell in enumerate(self.cells):
            places[cell.column.name].append(place)
        return places

    @property
    def width(self) -> int:
        return max(len(self.cells), 1)

    def embedding(self, bins: int, common: bool) -> Embedding:
        """Without `common`, it stops short of the last cells, the codes of common values."""
        cells = [cell for cell in self.cells if common or cell.role != "common"]
        # With nothing to go on, a network gets one input that is always 0.
        direct = sum(_SECTIONS[cell.role] == 0 for cell in self.cells) if self.cells else 1
        curves = [
            min(len(cell.number.edges), bins + 1)
            for cell in self.cells
            if cell.number and cell.role == "p"
        ]
        return Embedding(direct, tuple(curves), tuple(cell.levels for cell in cells if cell.levels))

    def encode(self, table: pa.Table, first_row: int = 0) -> Array:
        self.require_columns(table.column_names)
        rows = np.zeros((table.num_rows, self.width), np.float32)
        for name, places in self.places.items():
            column = self.cells[places[0]].column
            if column.category:
                names, which = levels_of(table[name])
                values = column.category.codes(names)[which]
            else:
                values = numbers_of(name, table[name], column.kind, first_row)
            for place in places:
                rows[:, place] = _encoded(self.cells[place], values)
        return rows

    def require_columns(self, present: list[str]) -> None:
        known = set(present)
        if absent := [name for name in self.places if name not in known]:
            more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
            hint = checks.suggestion(absent[0], known - self.places.keys())
            raise ValueError(
                f"The model needs the column{'s' * (len(absent) > 1)} "
                f"{', '.join(map(repr, absent[:5]))}{more}, which this table lacks.{hint}"
            )


def _encoded(cell: Cell, values: Array) -> Array:
    number = cell.number
    if number is None:
        return SIGNS[values] if cell.role == "sign" else values
    gaps = np.isnan(values)
    if cell.role == "gap":
        return np.asarray(gaps)
    filled = np.where(gaps, number.median, part_of(values, number.part))
    if cell.role == "common":
        return number.code(filled)
    return number.position(filled) if cell.role == "p" else number.scaled(filled)
