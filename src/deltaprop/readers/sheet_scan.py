"""Scans a sheet's XML before it is parsed, to refuse one that would take too much memory.

The parser holds every cell from the first value to the last, filled or not, and aborts the whole
process if it cannot. So one stray value far from the table has to be found beforehand.
"""

import re
import zipfile
from contextlib import suppress
from functools import cache
from typing import IO, final
from xml.etree import ElementTree
from xml.parsers import expat

MAX_SHEET_CELLS = 100_000_000
"""The parser takes about 3 GB for a sheet that spans this many cells."""
MAX_SPARSE_SHEET_CELLS = 4_000_000
"""This many cells take only about 130 MB, so such a sheet is read however empty it is."""
MIN_FILLED_SHARE = 0.01
"""A table fills more of its sheet than this, unless a stray cell lies far from it."""


@final
class SheetScan:
    """Follows the rows and cells of xlsx or ods XML, and raises ValueError for too large a span."""

    def __init__(self, xml: IO[bytes], is_ods: bool) -> None:
        self.durations: set[str] = set()
        """These are the cells of an ods file that are typed as durations, in ISO 8601."""
        self._start_sheet()
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._ods_element if is_ods else self._xlsx_element
        with suppress(expat.ExpatError):  # Faulty XML is left to the more lenient parser.
            parser.ParseFile(xml)
        self._check()

    def _start_sheet(self) -> None:
        self._row = self._column = self._height = self._width = self._filled = 0

    def _xlsx_element(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        # A row or a cell without a position follows the one before it.
        if tag == "c":
            place = attributes.get("r", "").rstrip("0123456789").upper()
            self._column = _column_number(place) if place else self._column + 1
        elif tag in ("v", "is"):
            self._count_value()
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0

    def _ods_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                self._count_value()
            if duration := attributes.get("office:time-value"):
                self.durations.add(duration)
        elif tag == "table:table-row":
            self._row += int(attributes.get("table:number-rows-repeated", 1))
            self._column = 0
        elif tag == "table:table":
            self._check()
            self._start_sheet()

    def _count_value(self) -> None:
        self._filled += 1
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)

    def _check(self) -> None:
        allowed = max(MAX_SPARSE_SHEET_CELLS, int(self._filled / MIN_FILLED_SHARE))
        if self._height * self._width > (limit := min(allowed, MAX_SHEET_CELLS)):
            raise ValueError(
                f"a sheet with {self._filled:,} values reaches to row {self._height:,} and column "
                f"{self._width:,}, so it spans more than the limit of {limit:,} cells. "
                "Delete any stray cell far from the table"
            )


def scan_xlsx_sheet(archive: zipfile.ZipFile, name: str) -> None:
    """Scans the named sheet if the workbook is xlsx. The parser loads no other sheet."""
    with suppress(KeyError):  # Other kinds of workbook lack these parts.
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in (each for each in sheets if each.get("name") == name):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            with archive.open(re.sub("^/?(xl/)?", "xl/", targets[link])) as xml:
                SheetScan(xml, is_ods=False)


@cache
def _column_number(letters: str) -> int:
    """Converts a column's letters to its number: A is 1, and AA is 27."""
    return sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(letters[::-1]))
