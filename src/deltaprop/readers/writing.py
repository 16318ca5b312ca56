"""Writes results one piece at a time, so that no text can act as a formula or an escape code."""

import gzip
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from deltaprop.columns.grammar import matches, spelled
from deltaprop.errors import InputError
from deltaprop.readers.sheets import MAX_SHEET_ROWS
from deltaprop.text import printable, quoted

MAX_SHEET_CELL_CHARACTERS = 32_767
"""Excel allows this many characters in a cell."""
MAX_SHEET_DIGITS = 15
"""Excel keeps this many digits of a number, so a longer one is written as text."""
_FORMULA = re.compile(r"(?![-+][\d.,]*(?:[eE][-+]?\d+)?%?$)\s*[-+=@＝＋－＠]|[\t\r]")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_tables(
    tables: Iterable[pa.Table], file: IO[bytes], name: str, to_terminal: bool = False
) -> None:
    """Writes the tables as one, in the format that `name` ends in, or else as CSV.

    There must be at least one table. For Parquet, all must have the same types.
    """
    name = name.lower()
    if name.endswith(".gz"):
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
            return write_tables(tables, zipped, name.removesuffix(".gz"))  # type: ignore[arg-type]
    first = next(rest := iter(tables))
    tables = chain([first], rest)
    if name.endswith((".parquet", ".pq")):
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in tables:
                writer.write_table(table)
        return None
    if name.endswith(".xlsx"):
        return _write_sheet(first.column_names, _rows(tables), file)
    if name.endswith(".json"):
        file.write(b"[")
        for number, row in enumerate(_rows(tables)):
            record = json.dumps(dict(zip(first.column_names, row, strict=True)), default=spelled)
            file.write(f"{',' if number else ''}\n{record}".encode())
        file.write(b"\n]\n")
        return None
    delimiter = "\t" if name.endswith(".tsv") else ","
    header = _cells(pa.array(first.column_names), delimiter, to_terminal)
    file.write((delimiter.join(header.to_pylist()) + "\n").encode())
    for table in tables:
        columns = [_cells(c.combine_chunks(), delimiter, to_terminal) for c in table.columns]
        if len(columns) == 1:  # An empty cell is quoted, because readers skip a blank line.
            columns = [pc.if_else(pc.equal(columns[0], ""), '""', columns[0])]
        lines = pc.binary_join_element_wise(*columns, delimiter)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        file.writelines([text.as_buffer(), b"\n"] if len(lines) else [])
    return None


def _cells(column: pa.Array, delimiter: str, to_terminal: bool) -> pa.Array:
    """Returns a column's cells as they are written in delimited text, quoted where needed."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null("")
    if column.type != pa.string():
        cells = (
            cell if cell is None else spelled(cell) if isinstance(cell, bytes) else str(cell)
            for cell in column.to_pylist()
        )
        column = pa.array(cells, pa.string())
    column = column.fill_null("")
    suspect = "[^ -~]|^\\s*[-+=@]" if to_terminal else "^[\\s\\pZ]*[-+=@＝＋－＠]|^[\t\r]"
    if (odd := matches(column, suspect)).any():
        inert = [_escaped(cell, to_terminal) for cell in column.filter(odd).to_pylist()]
        column = pc.replace_with_mask(column, odd, pa.array(inert))
    doubled = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(matches(column, f'["\r\n{delimiter}]'), doubled, column)


def _rows(tables: Iterable[pa.Table]) -> Iterator[list[Any]]:
    """Yields each row as a list, with None in place of a number that is not finite."""
    for table in tables:
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
            yield [
                None if isinstance(cell, float) and not math.isfinite(cell) else cell
                for cell in row
            ]


def _escaped(text: str, to_terminal: bool) -> str:
    """Returns text made safe to show. A leading apostrophe stops a spreadsheet running it."""
    text = printable(text) if to_terminal and not text.isprintable() else text
    return "'" + text if _FORMULA.match(text) else text


def _write_sheet(names: list[str], rows: Iterator[list[Any]], file: IO[bytes]) -> None:
    """Writes the rows as an xlsx workbook of one sheet."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_text(value: object, place: int) -> Any:
        text = _NOT_XML.sub(lambda found: printable(found[0]), spelled(value))
        if len(text) > MAX_SHEET_CELL_CHARACTERS:
            raise InputError(
                f"Row {number:,} of column {quoted(names[place])} has {len(text):,} characters, "
                f"but a sheet's cell holds at most {MAX_SHEET_CELL_CHARACTERS:,}. "
                "Write CSV or Parquet."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    with closing(sheet):
        for number, row in enumerate(chain([names], rows)):
            if number >= MAX_SHEET_ROWS:
                raise InputError(
                    f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write CSV or Parquet."
                )
            sheet.append(
                [
                    cell
                    if cell is None
                    or isinstance(cell, float)
                    or (isinstance(cell, Decimal) and len(cell.as_tuple()[1]) <= MAX_SHEET_DIGITS)
                    or (isinstance(cell, int) and abs(cell) < 10**MAX_SHEET_DIGITS)
                    else as_text(cell, place)
                    for place, cell in enumerate(row)
                ]
            )
    book.save(file)
