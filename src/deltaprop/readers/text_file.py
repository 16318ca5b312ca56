"""Reads a file whose cells are all taken as text: delimited text, or a workbook's sheet."""

import re
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers import delimited
from deltaprop.readers.body import Body, Levels
from deltaprop.readers.layout import find_layout, unique_names
from deltaprop.readers.options import DELIMITERS, Options, Origin
from deltaprop.readers.sheets import Sheet
from deltaprop.readers.totals import is_summary


@final
class TextFile:
    """Detects a file's delimiter and header when it is created, and then yields its pieces."""

    def __init__(
        self,
        path: Path,
        source: str,
        is_sheet: bool,
        options: Options,
        origin: Origin,
        wanted: frozenset[str],
    ) -> None:
        self._path, self._source, self._options = path, source, options
        self._encoding, numbered = options.encoding or origin.encoding, False
        self._sheet = Sheet(path, source, options.sheet, origin.sheet) if is_sheet else None
        self.delimiter = DELIMITERS.get(options.delimiter or "", options.delimiter or "")
        if not is_sheet:
            with delimited.opened(path, source, self._encoding) as text:
                head = delimited.first_lines(text, source)
            self.delimiter = self.delimiter or delimited.find_delimiter(head, wanted)
            numbered = all(re.match(r'"\d+",', line) for line in head[1:3])
        with closing(self._blocks()) as blocks:
            records = next(blocks, [])
        assert isinstance(records, list)
        headerless = options.header is False or not origin.header
        self._layout = layout = find_layout(
            records, source, options, wanted, is_sheet, headerless, self.delimiter, numbered
        )
        self.has_header = layout.header is not None
        header, self.renamed = unique_names(layout.header or [])
        self.messages = self._sheet.notes if self._sheet else []
        self._names = [name or None for name in header] or self._names_by_position(origin)
        self.names = [name for name in self._names if name is not None]
        self.types = dict.fromkeys(self.names, pa.string())
        self.left_out: Counter[str] = Counter()
        kind = next(
            (f"{name}-separated" for name, mark in DELIMITERS.items() if mark == self.delimiter),
            "text",
        )
        self.description = ("a workbook" if is_sheet else kind) + (
            "" if self.has_header else ", no header, so columns are numbered from 0"
        )

    def _names_by_position(self, origin: Origin) -> list[str | None]:
        """Names the columns of a file that has no header.

        In training they are numbered. New data has the training file's columns, with or without the
        target.
        """
        width = self._layout.width
        if not origin.names:
            return [str(position) for position in range(width)]
        for names in (
            list(origin.names),
            [name for name in origin.names if name != origin.target],
        ):
            if len(names) == width and (not origin.header or self._options.header is False):
                return list(names)
        if origin.header and self._options.header is None:
            raise InputError(
                f"{self._source} has no header that names the model's columns. "
                f"If they are in the training file's order, give {argument('header', False)}."
            )
        raise InputError(
            f"{self._source} has no header and {width} columns, but the training file had "
            f"{len(origin.names)}, including the target."
        )

    def _blocks(self) -> Generator[delimited.Block, None, None]:
        """Yields all the file's rows in blocks, including any titles and the header."""
        with ExitStack() as stack:
            if self._sheet:
                blocks: Iterator[delimited.Block] = self._sheet.blocks()
            else:
                opened = delimited.opened(self._path, self._source, self._encoding)
                blocks = delimited.blocks(stack.enter_context(opened), self._source, self.delimiter)
            for block in blocks:
                yield delimited.without_lines(block, self._options.skipped_lines)

    def pieces(self, levels: Levels, wanted: Collection[str]) -> Iterator[Piece]:
        """Yields the data in pieces, with all columns, since even unwanted ones must be split."""
        body = self._body(levels)
        body.is_summary = self._is_summary
        yield from body.pieces(self._blocks())
        self.left_out = body.left_out + Counter(title=self._layout.titles, units=self._layout.units)

    def _body(self, levels: Levels) -> Body:
        """Returns a new filter for one pass through the file's rows."""
        is_sheet, skipping = self._sheet is not None, self._options.skip_bad_rows
        return Body(
            self._source, self._layout, self._names, is_sheet, skipping, levels, self.delimiter
        )

    def _is_summary(self, label: str, record: delimited.Record) -> bool:
        """Says whether the last row summarises the rows above it.

        This reads the file again, which is acceptable because few files end in such a row.
        """
        row = {n: c.strip() for n, c in zip(self._names, record.cells, strict=True) if n}
        pieces = self._body({}).pieces(self._blocks())
        above = (piece.filter(np.asarray(piece.lines) < record.line) for piece in pieces)
        return is_summary(label, row, above)
