"""What a reader hands over: some rows of cells, and where they came from."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.text import quoted


class Piece(NamedTuple):
    """Some rows of a table as Arrow columns, with what a message needs to point to them."""

    table: pa.Table
    lines: Array | range
    """Rows are numbered from 1 in a file, and from 0 in a frame."""
    file: str = ""
    unit: str = "row"
    partition: int | None = None

    @classmethod
    def of_frame(cls, table: pa.Table, partition: int | None = None) -> "Piece":
        return cls(table, range(table.num_rows), partition=partition)

    @property
    def source(self) -> str:
        return self.file or ("X" if self.partition is None else f"partition {self.partition}")

    def slice(self, start: int, length: int) -> "Piece":
        lines = self.lines[start : start + length]
        return self._replace(table=self.table.slice(start, length), lines=lines)

    def filter(self, kept: Array) -> "Piece":
        if kept.all():
            return self
        return self._replace(table=self.table.filter(kept), lines=np.asarray(self.lines)[kept])

    def sample(self, most: int) -> "Piece":
        """Returns at most so many rows, chosen at random but the same ones every time."""
        if len(self.lines) <= most:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.lines), most, replace=False))
        lines = self.lines
        kept = lines.start + rows if isinstance(lines, range) else lines[rows]
        return self._replace(table=self.table.take(rows), lines=kept)

    def place(self, row: int) -> str:
        """Returns where a row is, in the words of a message."""
        if self.file:
            return f"{self.file}, {self.unit} {self.lines[row]}"
        within = "" if self.partition is None else f" of partition {self.partition}"
        return f"row {self.lines[row]}{within} (counting from 0)"

    def has(self, row: int, column: str, what: str) -> str:
        """Returns the start of a message about one cell."""
        if self.file:
            return f"{self.place(row)}, column {quoted(column)} has {what}"
        return f"Column {quoted(column)} has {what} at {self.place(row)}"
