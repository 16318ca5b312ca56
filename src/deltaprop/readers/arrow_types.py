"""Converts Arrow's extension and view types to plain ones, for frames and for files alike."""

import json
from typing import Any
from uuid import UUID

import pyarrow as pa

from deltaprop.columns.cells import is_list
from deltaprop.columns.grammar import as_cell
from deltaprop.errors import InputError
from deltaprop.text import printable, quoted

_SPELLED_EXTENSIONS = ("arrow.uuid", "pandas.interval", "pandas.period")
"""What these types store is not what they mean, so their cells are read as text."""


def plain_type(field: pa.Field) -> pa.DataType:
    """Returns the type that `plain_column` gives to a column of this field."""
    if _extension(field)[0] in _SPELLED_EXTENSIONS:
        return pa.string()
    dtype = getattr(field.type, "storage_type", field.type)
    # Before version 24, pyarrow cannot measure the size of a view.
    if dtype in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if dtype == pa.string_view() else pa.large_binary()
    if is_list(dtype) or pa.types.is_dictionary(dtype):
        values = plain_type(pa.field("", dtype.value_type))
        if "_view" in str(dtype.value_type):
            return pa.large_list(values) if is_list(dtype) else pa.dictionary(pa.int64(), values)
    return dtype


def plain_column(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> Any:
    """Returns a column, which `field` describes, in a type that columns/ can read."""
    extension, details = _extension(field)
    if extension not in _SPELLED_EXTENSIONS:
        return column if (dtype := plain_type(field)) == column.type else column.cast(dtype)
    try:
        cells = _python_objects(column.to_pylist(), extension, details)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Column {quoted(field.name)} is of the type {extension}, and pandas is needed to read "
            f"it: {printable(error, 200)}. Install pandas, or store the column as text."
        ) from None
    return pa.array([cell if cell is None else spelled_object(cell) for cell in cells], pa.string())


def spelled_object(cell: object) -> str:
    """Returns a Python object as a cell of text. A period becomes the time at which it starts."""
    return as_cell(getattr(cell, "start_time", cell))


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Returns the name and the parameters of a field's extension type, which may be empty."""
    dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.extension_name, getattr(dtype, "__arrow_ext_serialize__", bytes)()
    # Until a library registers its types, Arrow leaves them in the field's metadata.
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _python_objects(stored: list[Any], extension: str, details: bytes) -> list[object]:
    """Returns the objects that a frame would hold for these stored values."""
    if extension == "arrow.uuid":
        return [UUID(bytes=cell) if isinstance(cell, bytes) else cell for cell in stored]
    import pandas as pd

    parameters = json.loads(details)
    if extension == "pandas.period":
        return [n if n is None else pd.Period(ordinal=n, freq=parameters["freq"]) for n in stored]
    return [ends and pd.Interval(**ends, closed=parameters["closed"]) for ends in stored]
