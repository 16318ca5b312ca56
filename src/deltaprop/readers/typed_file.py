"""A Parquet or Feather file, a batch at a time."""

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
from deltaprop.readers.body import Levels, require_short_cells, tidied
from deltaprop.readers.layout import told_apart
from deltaprop.readers.options import MOST_COLUMNS
from deltaprop.text import printable

CELLS_A_PIECE, BYTES_A_PIECE = 1 << 20, 16 << 20


def _is_string(dtype: pa.DataType) -> bool:
    return str(dtype).startswith(("string", "large_string"))


@final
class TypedFile:
    delimiter, has_header = "", True

    def __init__(self, path: Path, source: str, is_feather: bool) -> None:
        self._path, self._source, self._is_feather = path, source, is_feather
        self.description = "Feather" if is_feather else "Parquet"
        self.left_out: Counter[str] = Counter()
        with self._opened() as file:
            schema = file.schema if is_feather else file.schema_arrow
            stored = [(i, f) for i, f in enumerate(schema) if not STORED_INDEX.fullmatch(f.name)]
        if len(stored) > MOST_COLUMNS:
            raise InputError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns.")
        self.names, self.messages = told_apart([field.name.strip() for _, field in stored])
        self._fields = dict(zip(self.names, stored, strict=True))
        self.types = {
            name: pa.string() if _is_string(field.type) else field.type
            for name, (_, field) in self._fields.items()
        }

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with pa.OSFile(str(self._path)) as raw:
                if self._is_feather:
                    yield pa.ipc.open_file(raw)
                    return
                # With a buffer, a row group need not fit in memory. In nanoseconds, far dates wrap.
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
        """Only the `wanted` columns are read."""
        names, done = [name for name in self.names if name in wanted] or self.names[:1], 0
        with self._opened() as file:
            for batch in self._batches(file, names):
                batch.validate(full=True)
                columns = [
                    tidied(c.cast(pa.string())) if _is_string(c.type) else c for c in batch.columns
                ]
                lines = np.arange(done + 1, done + batch.num_rows + 1)
                yield require_short_cells(
                    Piece(pa.table(columns, names=names), lines, self._source, "row")
                )
                done += batch.num_rows

    def _batches(
        self, file: pyarrow.parquet.ParquetFile, names: list[str]
    ) -> Iterator[pa.RecordBatch]:
        places, fields = zip(*map(self._fields.__getitem__, names), strict=True)
        most = max(CELLS_A_PIECE // len(names), 256)
        if self._is_feather:
            for whole in (file.get_batch(i).select(places) for i in range(file.num_record_batches)):
                rows = _rows_a_piece(most, whole.nbytes / max(len(whole), 1))
                yield from (whole.slice(start, rows) for start in range(0, len(whole), rows))
            return
        if self.messages:  # Parquet cannot ask for one of two columns of a name.
            yield from (
                batch.select(places) for batch in file.iter_batches(most, use_threads=False)
            )
            return
        stored = [field.name for field in fields]
        # A dictionary hides the size of repeated text, and a file's start that of later rows.
        first = next(file.iter_batches(64, columns=stored, use_threads=False), None)
        sizes, roots = [first.nbytes / len(first) if first else 0], set(stored)
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            read = (
                c for c in chunks if {c.path_in_schema, c.path_in_schema.partition(".")[0]} & roots
            )
            sizes.append(sum(c.total_uncompressed_size for c in read) / max(group.num_rows, 1))
        yield from file.iter_batches(
            _rows_a_piece(most, max(sizes)), columns=stored, use_threads=False
        )


def _rows_a_piece(most: int, bytes_a_row: float) -> int:
    return int(np.clip(BYTES_A_PIECE // max(bytes_a_row, 1), 16, most))
