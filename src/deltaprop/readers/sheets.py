"""Reads the cells of one sheet of an xlsx, xls or ods workbook, as text."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, final

import msgspec

from deltaprop.arguments import argument
from deltaprop.columns.grammar import as_cell
from deltaprop.errors import InputError
from deltaprop.readers.compression import ZIP_SIGNATURE
from deltaprop.readers.delimited import Record
from deltaprop.readers.options import MAX_TABLE_COLUMNS
from deltaprop.readers.sheet_scan import SheetScan, scan_xlsx_sheet
from deltaprop.text import printable, quoted

MAX_WORKBOOK_BYTES = 2 << 30
"""A workbook cannot be read in pieces, so one that unpacks to more would exhaust the memory."""
MAX_SHEET_ROWS = 1 << 20
"""A sheet has this many rows in Excel and in LibreOffice."""
MAX_DAYS_AS_HOURS = 416
"""The grammar of cells allows four digits of hours, so longer durations are written with days."""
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

        self._durations: set[str] = set()
        try:
            if zipfile.is_zipfile(path):
                self._scan(path)
            with path.open("rb") as file:
                book = calamine.CalamineWorkbook.from_filelike(file)
            pages = [p for p in book.sheets_metadata if p.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [page.name for page in pages]
            visible = [p.name for p in pages if p.visible == calamine.SheetVisibleEnum.Visible]
            known = [name for name in (asked or trained_on,) if name in names]
            loaded = (_load_sheet(book, path, name) for name in known or visible * (not asked))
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
        records = (Record(n, [*map(self._text, row[: MAX_TABLE_COLUMNS + 1])]) for n, row in rows)
        while block := list(islice(records, SHEET_BLOCK_ROWS)):
            yield block

    def _scan(self, path: Path) -> None:
        """Refuses a zipped workbook that is too large, before the parser opens it."""
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise ValueError(
                    f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GB"
                )
            # The parser loads all sheets of an ods file at once.
            if "content.xml" in archive.namelist():
                with archive.open("content.xml") as xml:
                    self._durations = SheetScan(xml, is_ods=True).durations

    def _text(self, cell: Any) -> str:
        """Returns a cell as text that the grammar of cells reads back as the same value."""
        if type(cell) is str:
            if cell not in self._durations:
                return cell
            # The parser leaves a duration in ods as text, unless it fits a time of day.
            with suppress(msgspec.ValidationError):
                cell = msgspec.convert(cell, timedelta)
        if hasattr(cell, "value"):  # The cell holds an error, such as #DIV/0!.
            return str(cell.value)
        if not isinstance(cell, timedelta):
            return as_cell(cell).removesuffix(" 00:00:00")
        if not 0 <= cell.days < MAX_DAYS_AS_HOURS:
            return str(cell)
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:09.6f}"


def _load_sheet(book: Any, path: Path, name: str) -> Any:
    """Returns the named sheet from the parser, once it is known to fit in memory."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            scan_xlsx_sheet(archive, name)
    return book.get_sheet_by_name(name, load_merged_cells=False)
