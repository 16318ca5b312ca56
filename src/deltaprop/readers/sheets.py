"""Reads the cells of one sheet of an xlsx, xls or ods workbook, as text."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, final

from deltaprop.arguments import argument
from deltaprop.columns.grammar import as_cell
from deltaprop.errors import InputError
from deltaprop.readers.compression import ZIP_SIGNATURE
from deltaprop.readers.delimited import Record
from deltaprop.readers.options import MAX_TABLE_COLUMNS
from deltaprop.text import printable, quoted

MAX_WORKBOOK_BYTES = 2 << 30
"""A workbook cannot be read in pieces, so one that unpacks to more would exhaust the memory."""
MAX_SHEET_ROWS = 1 << 20
"""A sheet has this many rows in Excel and in LibreOffice."""
MAX_SHEET_CELLS = 100_000_000
"""The parser holds every cell from A1 to the last value, and this many take about 3 GB."""
SHEET_BLOCK_ROWS = 2000
"""This many rows are enough to find the header in, and take little memory as Python strings."""


def is_workbook(path: Path, start: bytes) -> bool:
    """Says whether the file, whose first bytes are `start`, is a workbook."""
    if start.startswith(ZIP_SIGNATURE):
        with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
            return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))
        return path.suffix.lower() != ".zip"
    return start.startswith(b"\xd0\xcf\x11\xe0")


@final
class Sheet:
    """Reads the sheet that is `asked` for, or else the one `trained_on`, or the first with data."""

    def __init__(self, path: Path, source: str, asked: str | None, trained_on: str | None) -> None:
        import python_calamine as calamine

        try:
            _check_size(path)
            with path.open("rb") as file:
                book = calamine.CalamineWorkbook.from_filelike(file)
            pages = [p for p in book.sheets_metadata if p.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [page.name for page in pages]
            visible = [p.name for p in pages if p.visible == calamine.SheetVisibleEnum.Visible]
            known = [name for name in (asked or trained_on,) if name in names]
            loaded = (
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in known or visible * (not asked)
            )
            self._sheet: Any = next((sheet for sheet in loaded if sheet.height), None)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in the Rust parser is not an Exception.
            raise InputError(
                f"{source} cannot be read as a workbook: {printable(error, 200)}."
            ) from None
        if asked and not known:
            raise InputError(
                f"{source} has no sheet {quoted(asked)}. It has {', '.join(map(quoted, names))}."
            )
        self.notes = [
            f"Read the sheet {quoted(sheet.name)}, one of {len(visible)}. "
            f"{argument('sheet')} chooses another."
            for sheet in [self._sheet]
            if sheet and len(visible) > 1 and not asked
        ]

    def blocks(self) -> Iterator[list[Record]]:
        """Yields the sheet's rows in blocks."""
        rows = enumerate(self._sheet.iter_rows(preserve_errors=True) if self._sheet else (), 1)
        records = (Record(line, [*map(_text, row[: MAX_TABLE_COLUMNS + 1])]) for line, row in rows)
        while block := list(islice(records, SHEET_BLOCK_ROWS)):
            yield block


def _text(cell: Any) -> str:
    """Returns a cell as text that the grammar of cells reads back as the same value."""
    if type(cell) is str:
        return cell
    if hasattr(cell, "value"):  # The cell holds an error, such as #DIV/0!.
        return str(cell.value)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:09.6f}"
    return as_cell(cell).removesuffix(" 00:00:00")


def _check_size(path: Path) -> None:
    """Refuses a workbook that the parser could not hold in memory.

    One stray value far from the table would otherwise take all memory, and abort the process.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GB")
        for name in filter(re.compile(r"worksheets/[^/]+\.xml$").search, archive.namelist()):
            letters, height = set[bytes](), 0
            with archive.open(name) as xml:
                while chunk := xml.read(1 << 24) + xml.readline(200):
                    letters.update(re.findall(rb' r="([A-Z]{2,})\d+"[^>/]*>', chunk))
                    height = max([height, *map(int, re.findall(rb'row r="(\d+)"', chunk))])
            width = max(map(_column_number, letters), default=26)
            if height * width > MAX_SHEET_CELLS:
                raise ValueError(
                    f"a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete any stray cell far from the table"
                )


def _column_number(letters: bytes) -> int:
    """Converts a column's letters to its number: A is 1, and AA is 27."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
