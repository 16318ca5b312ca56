"""Reads a file's content with the readers alone."""

import io
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from systems import left_closed

from deltaprop.arguments import as_flags
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.source import Source, closing_on_failure


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


@contextmanager
def source_of(content, target, **options):
    with tempfile.TemporaryDirectory() as folder, left_closed(folder), closing_on_failure():
        path = Path(folder, "d.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with as_flags():
            yield Source(path, Options(**options), Origin(), frozenset([target]))


def table_of(content, **options):
    """Returns all the cells as one Arrow table."""
    with source_of(content, "y", **options) as source:
        table = pa.concat_tables(piece.table for piece in source.pieces())
        assert table.schema.types == [source.common_type(name) for name in source.names]
        return table


def cells_in_column(content, target):
    with source_of(content, target) as source:
        name = source.column(target, "the test")
        return [cell for piece in source.pieces() for cell in piece.table[name].to_pylist()]
