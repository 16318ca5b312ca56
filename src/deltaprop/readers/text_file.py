"""A file whose cells are all text: delimited, or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.columns.cells import Cells
from deltaprop.columns.grammar import DECIMALS
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers import delimited
from deltaprop.readers.body import Body, Levels
from deltaprop.readers.layout import filled_count, find_layout, told_apart
from deltaprop.readers.options import DELIMITERS, Options, Origin
from deltaprop.readers.sheets import Sheet


@final
class TextFile:
    def __init__(
        self,
        path: Path,
        source: str,
        is_sheet: bool,
        options: Options,
        earlier: Origin,
        wanted: frozenset[str],
    ) -> None:
        self._path, self._source, self._options = path, source, options
        self._encoding, numbered = options.encoding or earlier.encoding, False
        self._sheet = Sheet(path, source, options.sheet, earlier.sheet) if is_sheet else None
        self.delimiter = DELIMITERS.get(options.delimiter or "", options.delimiter or "")
        if not is_sheet:
            with delimited.opened(path, source, self._encoding) as text:
                head = delimited.first_lines(text, source)
            self.delimiter = self.delimiter or delimited.find_delimiter(head, wanted)
            numbered = all(re.match(r'"\d+",', line) for line in head[1:3])
        with closing(self._blocks()) as blocks:
            records = next(blocks, [])
        assert isinstance(records, list)
        bare = options.header is False or not earlier.header
        self._layout = layout = find_layout(
            records, source, options, wanted, is_sheet, bare, self.delimiter, numbered
        )
        self.has_header = layout.header is not None
        header, self.messages = told_apart(layout.header or [])
        self.messages += self._sheet.notes if self._sheet else []
        self._names = [name or None for name in header] or self._positions(earlier)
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

    def _positions(self, earlier: Origin) -> list[str | None]:
        """New data with no header has the training file's columns, with or without the target."""
        width = self._layout.width
        if not earlier.names:
            return [str(position) for position in range(width)]
        for names in (
            list(earlier.names),
            [name for name in earlier.names if name != earlier.target],
        ):
            if len(names) == width and (not earlier.header or self._options.header is False):
                return list(names)
        if earlier.header and self._options.header is None:
            raise InputError(
                f"{self._source} has no header that names the model's columns. "
                f"If they are in the training file's order, give {argument('header', False)}."
            )
        raise InputError(
            f"{self._source} has no header and {width} columns, but the training file had "
            f"{len(earlier.names)}, with the target."
        )

    def _blocks(self) -> Generator[delimited.Block, None, None]:
        if self._sheet:
            yield from self._sheet.blocks()
            return
        with delimited.opened(self._path, self._source, self._encoding) as text:
            yield from delimited.blocks(text, self._source, self.delimiter)

    def pieces(self, levels: Levels, wanted: Collection[str]) -> Iterator[Piece]:
        """All columns are read, `wanted` or not, since they must be split anyway."""
        body = self._body(levels)
        body.holds_means = self._holds_means
        yield from body.pieces(self._blocks())
        self.left_out = body.left_out + Counter(title=self._layout.titles, units=self._layout.units)

    def _body(self, levels: Levels) -> Body:
        ragged, skipping = self._sheet is not None, self._options.skip_bad_rows
        return Body(
            self._source, self._layout, self._names, ragged, skipping, levels, self.delimiter
        )

    def _holds_means(self, record: delimited.Record) -> bool:
        """It reads the file again. Few end in a row that may."""
        given = {n: c.strip() for n, c in zip(self._names, record.cells, strict=True) if n}
        sums = {(name, form): np.zeros(2) for name in given for form in DECIMALS}
        for piece in self._body({}).pieces(self._blocks()):
            above = piece.filter(np.asarray(piece.lines) < record.line)
            for (name, form), total in sums.items():
                values = Cells(above, name).numbers(form)
                total[:] += np.nansum(values), np.count_nonzero(~np.isnan(values))
        fits: dict[str, bool] = {}
        for (name, form), (whole, count) in sums.items():
            if count and not np.isnan(value := form.parse(pa.array([given[name]]))[0]):
                rounding = 10.0 ** -len(re.sub(r"\D", "", given[name].partition(form.name)[2])) / 2
                near = abs(value - whole / count) <= rounding + 1e-9 * abs(value)
                fits[name] = fits.get(name, False) or near
        return sum(fits.values()) > len(fits) / 2 if fits else filled_count(record.cells) == 1
