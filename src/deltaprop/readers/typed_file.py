"""Reads files of typed columns, such as Parquet and Feather, one batch of rows at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from deltaprop.columns.kinds import STORED_INDEX
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.arrow_types import plain_column, plain_type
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

ARROW_STREAM_SIGNATURE = b"\xff\xff\xff\xff"


def _is_string(dtype: pa.DataType) -> bool:
    """Says whether the type is one of Arrow's types of text."""
    return str(dtype).startswith(("string", "large_string"))


class TypedFile(ABC):
    """Reads a file whose columns have stored names and types, so that nothing is detected."""

    delimiter, has_header = "", True
    description: str

    def __init__(self, path: Path, source: str) -> None:
        self._path, self._source = path, source
        self.left_out: Counter[str] = Counter()
        self.messages: list[str] = []
        with self._naming_errors():
            fields = enumerate(self._read_schema())
            stored = [(i, field) for i, field in fields if not STORED_INDEX.fullmatch(field.name)]
        if len(stored) > MAX_TABLE_COLUMNS:
            raise InputError(f"{source} has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
        self.names, self.renamed = unique_names([field.name.strip() for _, field in stored])
        self._fields = dict(zip(self.names, stored, strict=True))
        types = {name: plain_type(field) for name, (_, field) in self._fields.items()}
        self.types = {name: pa.string() if _is_string(t) else t for name, t in types.items()}

    @abstractmethod
    def _read_schema(self) -> pa.Schema:
        """Returns the names and types of all the file's columns."""

    @abstractmethod
    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yields the named columns in batches that take little memory."""

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Turns Arrow's errors into messages that name the file."""
        try:
            yield
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise InputError(
                f"{self._source} has a column whose type cannot be read: {printable(error, 200)}. "
                "Store it as text, or as numbers of at most 64 bits."
            ) from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{self._source} is a damaged {self.description} file: {printable(error, 200)}"
            ) from None

    def pieces(self, levels: Levels, wanted: Collection[str]) -> Iterator[Piece]:
        """Yields the rows in pieces, which hold only the `wanted` columns."""
        names, done = [name for name in self.names if name in wanted] or self.names[:1], 0
        with self._naming_errors():
            for batch in self._batches(names):
                batch.validate(full=True)
                columns = [*map(self._readable, names, batch.columns)]
                lines = np.arange(done + 1, done + batch.num_rows + 1)
                yield require_short_cells(
                    Piece(pa.table(columns, names=names), lines, self._source, "row")
                )
                done += batch.num_rows

    def _readable(self, name: str, column: pa.Array) -> pa.Array:
        """Returns a stored column in the type that `types` gives for it."""
        column = plain_column(column, self._fields[name][1].with_type(column.type))
        return trimmed_cells(column.cast(pa.string())) if _is_string(column.type) else column


@final
class ArrowFile(TypedFile):
    """Reads Arrow's IPC formats: the file, which is also called Feather, and the stream."""

    description = "Feather"

    @contextmanager
    def _opened(self) -> Iterator[tuple[pa.Schema, Iterable[pa.RecordBatch]]]:
        """Opens the file, and gives its schema and its stored batches."""
        with pa.OSFile(str(self._path)) as raw:
            is_stream = raw.read_at(4, 0) == ARROW_STREAM_SIGNATURE
            raw.seek(0)
            if is_stream:
                stream = pa.ipc.open_stream(raw)
                yield stream.schema, stream
            else:
                file = pa.ipc.open_file(raw)
                yield file.schema, map(file.get_batch, range(file.num_record_batches))

    def _read_schema(self) -> pa.Schema:
        with self._opened() as (schema, _):
            return schema

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with self._opened() as (_, batches):
            for batch in batches:
                whole = batch.select([self._fields[name][0] for name in names])
                row_bytes = whole.get_total_buffer_size() / max(len(whole), 1)
                rows = _rows_per_piece(len(names), row_bytes)
                yield from (whole.slice(start, rows) for start in range(0, len(whole), rows))


@final
class ParquetFile(TypedFile):
    """Reads only the wanted columns of a Parquet file, and never a whole row group at once."""

    description = "Parquet"

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        with pa.OSFile(str(self._path)) as raw:
            # With a buffer, a row group need not fit in memory. Old timestamps are read in
            # microseconds, because dates far from 1970 overflow in nanoseconds.
            yield pyarrow.parquet.ParquetFile(
                raw,
                buffer_size=1 << 16,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",
            )

    def _read_schema(self) -> pa.Schema:
        with self._opened() as file:
            return file.schema_arrow

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        places, fields = zip(*map(self._fields.__getitem__, names), strict=True)
        with self._opened() as file:
            if self.renamed:  # Parquet selects columns by name, so it cannot tell these apart.
                batches = file.iter_batches(_rows_per_piece(len(names), 0), use_threads=False)
                yield from (batch.select(places) for batch in batches)
                return
            stored = [field.name for field in fields]
            rows = _rows_per_piece(len(names), _bytes_per_row(file, stored))
            yield from file.iter_batches(rows, columns=stored, use_threads=False)


def _bytes_per_row(file: pyarrow.parquet.ParquetFile, stored: list[str]) -> float:
    """Estimates the size of one decoded row of the `stored` columns."""
    # The metadata understates the size of repeated text, and the first rows may be smaller than
    # later ones, so the larger of the two estimates is used.
    first = next(file.iter_batches(SIZE_SAMPLE_ROWS, columns=stored, use_threads=False), None)
    sizes, roots = [first.get_total_buffer_size() / len(first) if first else 0], set(stored)
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        read = (c for c in chunks if {c.path_in_schema, c.path_in_schema.partition(".")[0]} & roots)
        sizes.append(sum(c.total_uncompressed_size for c in read) / max(group.num_rows, 1))
    return float(max(sizes))


def _rows_per_piece(columns: int, bytes_per_row: float) -> int:
    """Returns how many rows of the given width and size make a piece."""
    max_rows = max(MAX_PIECE_CELLS // columns, MIN_WIDE_PIECE_ROWS)
    return int(np.clip(MAX_PIECE_BYTES // max(bytes_per_row, 1), MIN_PIECE_ROWS, max_rows))
