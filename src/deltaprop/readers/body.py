"""Turns a file's records into pieces, without the rows that are not data."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.grammar import looks_like_values
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.delimited import Block, Grid, Record
from deltaprop.readers.layout import Layout, decimal_comma_error, filled_count, has_split_number
from deltaprop.readers.options import MAX_CELL_CHARACTERS
from deltaprop.readers.totals import SUMMARY_LABEL
from deltaprop.text import quoted

Levels: TypeAlias = Mapping[str, Collection[str | None]]
"""Maps a column's name to the levels that the column had in training."""

MAX_LABEL_SEARCH_ROWS = 1000
"""A level such as "Total" that is ordinary data shows up within this many rows of a block."""
MAX_OVERFLOW_ROWS = 20
"""A decimal comma splits most rows, so this many overlong rows of a block are enough to find it."""
MAX_OVERFLOW_EMPTY_SHARE = 0.5
"""An unnamed column of text that is emptier than this holds remarks, and not shifted cells."""
MIN_TITLED_COLUMNS = 3
"""In a narrower table, a row with one filled cell is as likely to be data as to be a title."""


@final
@dataclass
class Body:
    """Turns the blocks of one file into pieces, and counts what it leaves out."""

    source: str
    layout: Layout
    names: list[str | None]
    """Each column has its name here, or None if it is not read."""
    is_sheet: bool
    skip_bad_rows: bool
    levels: Levels
    delimiter: str = ""
    is_summary: Callable[[str, Record], bool] = lambda label, record: False
    """This function says whether a row with such a label summarises the rows above it."""
    left_out: Counter[str] = field(default_factory=Counter)
    _possible_title: Record | None = None
    """A row of one cell is a title if a repeated header follows it, and a bad row otherwise."""

    def pieces(self, blocks: Iterable[Block]) -> Iterator[Piece]:
        """Yields the data rows of the blocks as pieces, and refuses a last row of totals."""
        last: list[Record] = []  # The last row waits, in case it is a total.
        for block in blocks:
            if isinstance(block, Grid) and self._needs_no_filtering(block.table):
                yield from self._pieces_of(last)
                rows = block.table.num_rows - 1
                yield from self._piece(block.table.slice(0, rows).columns, block.lines[:rows])
                last_row = Grid(block.lines[rows:], block.table.slice(rows))
                last = self._data_records(_records_of(last_row))
                continue
            records = _records_of(block) if isinstance(block, Grid) else block
            records = last + self._data_records(records)
            yield from self._pieces_of(records[:-1])
            last = records[-1:]
        self._refuse(self._possible_title)
        if last and (label := self._total_label(last[0])):
            self._refuse(last.pop(), f"is a {quoted(label)} row, not data")
        yield from self._pieces_of(last)

    def __post_init__(self) -> None:
        self._total_words_seen: set[str] = set()
        self._pending_blanks = 0
        header = self.layout.header or []
        self._first_named = next((i for i, name in enumerate(header) if name), 0)
        self._named_width = max(
            (i + 1 for i, name in enumerate(header) if name), default=self.layout.width
        )

    def _total_label(self, record: Record) -> str | None:
        """Returns the row's first filled cell if it marks a row of totals, and otherwise None."""
        for name, cell in zip(self.names, map(str.strip, record.cells), strict=True):
            if cell:
                total = SUMMARY_LABEL.fullmatch(cell) and cell not in self._total_words_seen
                if not total or cell in self.levels.get(name or "", ()):
                    return None
                # These words are common levels too, so the other cells have to confirm it.
                return cell if self.is_summary(cell, record) else None
        return None

    def _needs_no_filtering(self, table: pa.Table) -> bool:
        """Says whether a block can become a piece without being checked row by row."""
        if table.num_columns != self.layout.width or self._possible_title or table.num_rows < 2:
            return False
        header = self.layout.header
        # A repeated header would put both the first and the last name in their columns.
        return not header or not all(
            pc.any(pc.match_substring(table.column(i), header[i])).as_py()
            for i in (self._first_named, min(self._named_width, len(header)) - 1)
        )

    def _data_records(self, records: list[Record]) -> list[Record]:
        """Returns the records that are data, each padded or cut to the table's width."""
        width = self.layout.width
        kept: list[Record] = []
        for record in records:
            line, cells = record
            # In a file of one column, "" is how a missing value is written.
            if line < self.layout.first_line or not (
                any(map(str.strip, cells)) or len(cells) == width == 1
            ):
                # A sheet often ends in blank rows, so they count only once data follows them.
                if self.is_sheet:
                    self._pending_blanks += line >= self.layout.first_line
                else:
                    counts = len(cells) > 1 or width == 1
                    self.left_out["blank"] += line >= self.layout.first_line and counts
                continue
            self.left_out["blank"] += self._pending_blanks
            self._pending_blanks = 0
            if self._repeats_header(cells):
                may_be_titled = width >= MIN_TITLED_COLUMNS and not self._possible_title
                if may_be_titled and kept and filled_count(kept[-1].cells) == 1:
                    kept.pop()
                self.left_out["header"] += 1
                self._possible_title = None  # That row was this header's title.
                continue
            self._refuse(self._possible_title)
            self._possible_title = None
            if len(cells) == width:
                kept.append(record)
            elif not any(cell.strip() for cell in cells[width:]) and (
                self.is_sheet or len(cells) >= self._named_width
            ):
                kept.append(Record(line, (cells + [""] * width)[:width]))
            elif filled_count(cells) == 1:
                self._possible_title = record
            else:
                self._refuse(record)
        return kept

    def _repeats_header(self, cells: list[str]) -> bool:
        """Says whether a row is the header again, as where two files were joined."""
        header, first, end = self.layout.header, self._first_named, self._named_width
        # One cell is compared first, because that settles nearly every row.
        if not header or len(cells) <= first or cells[first].strip(" \ufeff") != header[first]:
            return False
        return [cell.strip(" \ufeff") for cell in cells[:end]] == header[:end]

    def _refuse(self, record: Record | None, fault: str = "") -> None:
        """Raises an error for a bad row, or only counts the row if bad rows are to be skipped."""
        if record is None:
            return
        if self.skip_bad_rows:
            self.left_out["bad"] += 1
            return
        count, width = len(record.cells), self.layout.width
        edge = quoted((self.layout.header or range(width))[min(count, width - 1)])
        fault = fault or f"has {count} cell{'s' * (count > 1)} where {width} are expected, so " + (
            f"column {edge} has none" if count < width else f"it runs past column {edge}"
        )
        if count > width and self.delimiter == "," and has_split_number(record.cells):
            fault += ". A decimal comma may have split a number, which then needs quotes"
        raise InputError(
            f"{self.source}, {self._unit} {record.line} {fault}. Correct it, or leave out such "
            f"rows with {argument('skip_bad_rows', True)}."
        )

    @property
    def _unit(self) -> str:
        return "row" if self.is_sheet else "line"

    def _pieces_of(self, records: list[Record]) -> Iterator[Piece]:
        """Yields the records as one piece, and remembers words for a total that occur as data."""
        if records:
            self._total_words_seen.update(
                cell
                for record in records[:MAX_LABEL_SEARCH_ROWS]
                if SUMMARY_LABEL.fullmatch(cell := record.cells[self._first_named].strip())
            )
            columns = [
                pa.array(cells, pa.string())
                for cells in zip(*(record.cells for record in records), strict=True)
            ]
            yield from self._piece(columns, np.array([record.line for record in records]))

    def _piece(self, columns: list[pa.Array], lines: Array) -> Iterator[Piece]:
        """Yields the named columns as a piece without its blank rows, unless no row is left."""
        columns = [trimmed_cells(column) for column in columns]
        named = {
            name: column
            for name, column in zip(self.names, columns, strict=True)
            if name is not None
        }
        piece = Piece(pa.table(named), lines, self.source, self._unit)
        if self.delimiter == "," and self.layout.header and self._named_width < len(columns):
            self._check_overflow(columns, lines)
        self.left_out["unnamed"] |= any(
            name is None and column.null_count < len(column)
            for name, column in zip(self.names, columns, strict=True)
        )
        if len(columns) > 1 and all(column.null_count for column in columns):
            filled = np.any(
                [column.is_valid().to_numpy(zero_copy_only=False) for column in columns], axis=0
            )
            self.left_out["blank"] += int((~filled).sum())
            piece = piece.filter(filled)
        if len(piece.lines):
            yield require_short_cells(piece)

    def _check_overflow(self, columns: list[pa.Array], lines: Array) -> None:
        """Refuses rows in which a decimal comma has pushed cells past the last named column.

        A spreadsheet pads the header with empty names when it saves such a file, so the rows'
        widths do not show the fault.
        """
        extra = columns[self._named_width]
        is_dense = extra.null_count < len(extra) * MAX_OVERFLOW_EMPTY_SHARE
        for row in np.flatnonzero(extra.is_valid())[:MAX_OVERFLOW_ROWS].tolist():
            cells = [column[row].as_py() or "" for column in columns]
            shifted = is_dense or looks_like_values([cells[self._named_width]])[0]
            if shifted and has_split_number(cells):
                raise decimal_comma_error(f"{self.source}, line {lines[row]}", cells)


def _records_of(grid: Grid) -> list[Record]:
    """Converts a block that Arrow has split into a list of records."""
    rows = zip(*(column.to_pylist() for column in grid.table.columns), strict=True)
    return [
        Record(line, list(cells)) for line, cells in zip(grid.lines.tolist(), rows, strict=True)
    ]


def trimmed_cells(column: pa.Array) -> pa.Array:
    """Returns a text column without the spaces around its cells, and with empty cells as nulls."""
    column = pc.utf8_trim_whitespace(column)
    blank = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(blank, None, column) if pc.any(blank).as_py() else column


def require_short_cells(piece: Piece) -> Piece:
    """Returns the piece unchanged, or raises an error if one of its cells is too long."""
    for name, column in zip(piece.table.column_names, piece.table.columns, strict=True):
        limit = MAX_CELL_CHARACTERS
        # Bytes are quicker to count than characters, and a cell never has fewer of them.
        if column.type == pa.string() and (pc.max(pc.binary_length(column)).as_py() or 0) > limit:
            row = pc.index(pc.greater(pc.utf8_length(column), limit), True).as_py()
            if row >= 0:
                fault = f"a cell past the limit of {limit:,} characters."
                raise InputError(piece.has(row, name, fault))
    return piece
