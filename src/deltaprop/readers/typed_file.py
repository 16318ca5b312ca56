"""Reads a Parquet or Feather file, one batch of rows at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from deltaprop.columns.kinds import STORED_INDEX
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.body import Levels, require_short_cells, trimmed_cells
from deltaprop.readers.layout import unique_names
from deltaprop.readers.options import MAX_TABLE_COLUMNS
from deltaprop.text import printable

MAX_PIECE_CELLS = 1 << 20
"""This many numbers take 8 MB, and make the fixed cost of a piece negligible."""
MAX_PIECE_BYTES = 16 << 20
"""Long texts and vectors make cells large, so this keeps their pieces about as small as others."""
MIN_WIDE_PIECE_ROWS = 256
"""Each column of a piece has a fixed cost, which fewer rows of a wide table would not repay."""
MIN_PIECE_ROWS = 16
"""Even the largest rows are read this many at a time, to share the fixed cost of a piece."""
SIZE_SAMPLE_ROWS = 64
"""This many rows are quick to decode, and show about how large a decoded row is."""


def _is_string(dtype: pa.DataType) -> bool:
    """Says whether the type is one of Arrow's types of text."""
    return str(dtype).startswith(("string", "large_string"))


@final
class TypedFile:
    """Reads a file whose columns have stored names and types, so that nothing is detected."""

    delimiter, has_header = "", True

    def __init__(self, path: Path, source: str, is_feather: bool) -> None:
        self._path, self._source, self._is_feather = path, source, is_feather
        self.description = "Feather" if is_feather else "Parquet"
        self.left_out: Counter[str] = Counter()
        self.messages: list[str] = []
        with self._opened() as file:
            schema = file.schema if is_feather else file.schema_arrow
            stored = [(i, f) for i, f in enumerate(schema) if not STORED_INDEX.fullmatch(f.name)]
        if len(stored) > MAX_TABLE_COLUMNS:
            raise InputError(f"{source} has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
        self.names, self.renamed = unique_names([field.name.strip() for _, field in stored])
        self._fields = dict(zip(self.names, stored, strict=True))
        self.types = {
            name: pa.string() if _is_string(field.type) else field.type
            for name, (_, field) in self._fields.items()
        }

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        """Opens the file, and turns Arrow's errors into a message that names it."""
        try:
            with pa.OSFile(str(self._path)) as raw:
                if self._is_feather:
                    yield pa.ipc.open_file(raw)
                    return
                # With a buffer, a row group need not fit in memory. Old timestamps are read in
                # microseconds, because dates far from 1970 overflow in nanoseconds.
                yield pyarrow.parquet.ParquetFile(
                    raw,
                    buffer_size=1 << 16,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",
                )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{self._source} is a damaged {self.description} file: {printable(error, 200)}"
            ) from None

    def pieces(self, levels: Levels, wanted: Collection[str]) -> Iterator[Piece]:
        """Yields the rows in pieces, which hold only the `wanted` columns."""
        names, done = [name for name in self.names if name in wanted] or self.names[:1], 0
        with self._opened() as file:
            for batch in self._batches(file, names):
                batch.validate(full=True)
                columns = [
                    trimmed_cells(c.cast(pa.string())) if _is_string(c.type) else c
                    for c in batch.columns
                ]
                lines = np.arange(done + 1, done + batch.num_rows + 1)
                yield require_short_cells(
                    Piece(pa.table(columns, names=names), lines, self._source, "row")
                )
                done += batch.num_rows

    def _batches(
        self, file: pyarrow.parquet.ParquetFile, names: list[str]
    ) -> Iterator[pa.RecordBatch]:
        """Yields the named columns in batches that are limited in both cells and bytes."""
        places, fields = zip(*map(self._fields.__getitem__, names), strict=True)
        max_rows = max(MAX_PIECE_CELLS // len(names), MIN_WIDE_PIECE_ROWS)
        if self._is_feather:
            for whole in (file.get_batch(i).select(places) for i in range(file.num_record_batches)):
                rows = _rows_per_piece(max_rows, whole.nbytes / max(len(whole), 1))
                yield from (whole.slice(start, rows) for start in range(0, len(whole), rows))
            return
        if self.renamed:  # Parquet selects columns by name, so it cannot tell these apart.
            yield from (
                batch.select(places) for batch in file.iter_batches(max_rows, use_threads=False)
            )
            return
        stored = [field.name for field in fields]
        # The metadata understates the size of repeated text, and the first rows may be smaller
        # than later ones, so the larger of the two estimates is used.
        first = next(file.iter_batches(SIZE_SAMPLE_ROWS, columns=stored, use_threads=False), None)
        sizes, roots = [first.nbytes / len(first) if first else 0], set(stored)
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            read = (
                c for c in chunks if {c.path_in_schema, c.path_in_schema.partition(".")[0]} & roots
            )
            sizes.append(sum(c.total_uncompressed_size for c in read) / max(group.num_rows, 1))
        yield from file.iter_batches(
            _rows_per_piece(max_rows, max(sizes)), columns=stored, use_threads=False
        )


def _rows_per_piece(max_rows: int, bytes_per_row: float) -> int:
    """Returns how many rows of the given size make a piece."""
    return int(np.clip(MAX_PIECE_BYTES // max(bytes_per_row, 1), MIN_PIECE_ROWS, max_rows))
