"""Converts frames, arrays, dicts and lists to Arrow tables, which the other modules work on."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sized
from itertools import compress
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.cells import is_list
from deltaprop.errors import InputError
from deltaprop.readers.arrow_types import plain_column, spelled_object
from deltaprop.readers.options import MAX_TABLE_COLUMNS

_PLAIN_DTYPES = frozenset([np.dtype(np.float64), np.dtype(np.int64)])
_PLAIN_TYPES = frozenset([pa.float64(), pa.int64(), pa.large_string()])


def as_table(
    X: Any, name: str = "X", wanted: Collection[str] | None = None
) -> tuple[pa.Table, bool]:
    """Returns X as an Arrow table, and whether its columns came with names.

    Columns without names are called x0, x1 and so on. A column whose casefolded name is not
    `wanted` is left empty, so that its cells cannot cause an error.
    """
    if sparse.issparse(X):
        raise TypeError(
            f"Sparse data was passed for {name}, but a dense table is required. "
            "Use .toarray(), or MLPClassifier or MLPRegressor."
        )
    if (row := as_row(X)) is not None:
        X = {key: [cell] if np.size(cell) != 1 else cell for key, cell in row.items()}
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        X = {key: [row.get(key) for row in X] for key in {key: 0 for row in X for key in row}}
    labels, columns = _columns(X, name)
    if not columns:
        raise InputError(
            f"Found {name} with 0 feature(s) (shape=({len(X)}, 0)) while a minimum of 1 "
            "is required."
        )
    if len(columns) > MAX_TABLE_COLUMNS:
        raise InputError(
            f"{name} has {len(columns):,} columns; the limit is {MAX_TABLE_COLUMNS:,}."
        )
    names, named = names_of(labels)
    if (commonest := Counter(names).most_common(1)[0])[1] > 1:
        raise InputError(f"{name} has {commonest[1]} columns named {commonest[0]!r}.")
    arrays = [
        as_column(column, label)
        if not named or wanted is None or label.casefold() in wanted
        else pa.nulls(len(column) if isinstance(column, Sized) and not _is_scalar(column) else 1)
        for column, label in zip(columns, names, strict=True)
    ]
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"The columns of {name} differ in length: {[len(a) for a in arrays]}.")
    return pa.table(arrays, names=names), named


def as_row(X: Any) -> Mapping[Any, Any] | None:
    """Returns X as a mapping from names to cells if it is one row, and otherwise None.

    One row is a pandas Series that is indexed by names, or a dict in which some value is a scalar.
    """
    if isinstance(X, Mapping):
        return X if any(map(_is_scalar, X.values())) else None
    named = nw.dependencies.is_pandas_series(X) and X.index.dtype.kind == "O"
    return dict(X) if named else None


def as_batch(X: Any, vector_names: Iterable[str]) -> Any:
    """Returns [X] if X is one row whose cells are all vectors, and otherwise X.

    Only a model can tell that {"v": [1, 2, 3]} is one row and not three, by its `vector_names`.
    """
    if not isinstance(X, Mapping) or as_row(X) is not None:
        return X
    folded = {name.casefold() for name in vector_names}
    is_row = any(_is_vector(cell) for name, cell in X.items() if str(name).casefold() in folded)
    return [X] if is_row else X


def _is_scalar(cell: Any) -> bool:
    return isinstance(cell, str | bytes) or not np.iterable(cell)


def _is_vector(cells: Any) -> bool:
    """Says whether the cells are numbers. Missing ones alone could be missing vectors."""
    are_numbers = all(cell is None or isinstance(cell, Real) for cell in cells)
    return are_numbers and any(cell is not None and not math.isnan(cell) for cell in cells)


def single_row(X: Any) -> Mapping[Any, Any] | list[Any] | None:
    """Returns the unchecked cells of X, by name or by position, or None if X is not one row."""
    if type(X) is dict:
        listed = all(type(cell) is list and len(cell) == 1 for cell in X.values())
        return {name: cell[0] for name, cell in X.items()} if listed else X
    if type(X) is list and len(X) == 1 and type(X[0]) in (dict, list):
        return X[0]  # type: ignore[no-any-return]
    if getattr(X, "shape", (0,))[:1] != (1,) or len(X.shape) != 2:
        return as_row(X) if nw.dependencies.is_pandas_series(X) and X.index.is_unique else None
    if type(X) is np.ndarray:
        return list(X[0])
    if nw.dependencies.is_polars_dataframe(X):
        return X.row(0, named=True)
    if nw.dependencies.is_pandas_dataframe(X) and X.columns.is_unique:
        return dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))
    return None


def like(X: Any, names: list[str], values: Array) -> Any:
    """Returns `values`, whose columns are called `names`, as a table of X's type and labels."""
    by_name, zeros = dict(zip(names, values.T, strict=True)), np.zeros(len(values))

    def columns(labels: Iterable[Any]) -> dict[Any, Array]:
        if not names_of(labels := list(labels))[1] or not {n.casefold() for n in names} & {
            str(l).casefold() for l in labels
        }:
            return dict(zip(labels, values.T, strict=True))  # The columns go by position.
        folded = {name.casefold(): by_name[name] for name in by_name.keys() - map(str, labels)}
        return {l: by_name.get(str(l), folded.get(str(l).casefold(), zeros)) for l in labels}

    if (row := as_row(X)) is not None:
        cells = {label: float(column[0]) for label, column in columns(row).items()}
        return cells if isinstance(X, Mapping) else type(X)(cells, name=X.name)
    if isinstance(X, Mapping):
        return columns(X)
    if nw.dependencies.is_pandas_dataframe(X):
        return type(X)(columns(X.columns), X.index)
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame):
        labels = frame.collect_schema().names()
        return nw.from_dict(columns(labels), backend=frame.implementation).to_native()
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return [dict(zip(names, each, strict=True)) for each in values.tolist()]
    return values


def table_like(X: Any, rows: list[dict[str, Any]]) -> Any:
    """Returns the rows as a frame of X's library or, if X is no frame, as a dict of arrays."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame):
        return nw.from_dict(columns, backend=frame.implementation).to_native()
    return {name: np.array(values) for name, values in columns.items()}


def names_of(labels: list[object]) -> tuple[list[str], bool]:
    """Returns the columns' names, and whether the labels were real names and not positions."""
    named = set(labels) != set(range(len(labels)))
    return [str(label) if named else f"x{label}" for label in labels], named


def _columns(X: Any, name: str) -> tuple[list[object], list[Any]]:
    """Returns the labels and the columns of a table of any supported type."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        return list(X.column_names), X.columns
    if isinstance(X, Mapping):
        return list(X), list(X.values())
    if nw.dependencies.is_pandas_dataframe(X):
        return list(X.columns), [_of_pandas(series) for _, series in X.items()]
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return list(frame.columns), list(frame.iter_columns())
    # NumPy would turn a list that mixes numbers and words into all words.
    array = (
        np.array(X, dtype=object)
        if isinstance(X, list | tuple)
        else X
        if np.ma.isMaskedArray(X)
        else np.asarray(X)
    )
    if array.ndim != 2:
        raise InputError(
            f"Expected {name} to be a table or a 2D array, got shape {array.shape}. "
            "Reshape your data with "
            "array.reshape(-1, 1) if it has one column, or array.reshape(1, -1) if it is one row."
        )
    return list(range(array.shape[1])), list(array.T)


def _of_pandas(series: Any) -> Any:
    """Plain numbers and Arrow's strings go straight to Arrow, which is quicker than narwhals."""
    if series.dtype in _PLAIN_DTYPES:
        return pa.chunked_array([pa.array(series.to_numpy(), from_pandas=True)])
    if getattr(series.dtype, "name", "") in ("str", "string") and series.dtype.storage == "pyarrow":
        return series.array.__arrow_array__()
    return nw.from_native(series, series_only=True)


def _series_values(series: "nw.Series[Any]") -> Any:
    """Returns a series as an Arrow array if it converts, and otherwise as Python objects."""
    try:
        array = series.to_arrow() if series.dtype != nw.Object else None
        # Extension types, such as pandas' intervals and periods, are spelled by their own objects.
        exotic = array is None or isinstance(
            getattr(array.type, "value_type", array.type), pa.BaseExtensionType
        )
        return series.to_list() if exotic else array
    except (pa.ArrowException, OverflowError, TypeError):
        # Arrow refuses mixed, sparse and complex columns. NumPy has no integers of 128 bits.
        return series.to_list() if series.dtype in (nw.Int128, nw.UInt128) else series.to_numpy()


def as_column(values: Any, name: str) -> pa.ChunkedArray:
    """Returns one column as an Arrow array. Cells of mixed types become text."""
    if type(values) is pa.ChunkedArray and values.type in _PLAIN_TYPES:
        return values
    if not isinstance(values, nw.Series | list | np.ndarray | pa.ChunkedArray | str | float | int):
        values = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(values, nw.Series):
        values = _series_values(values)
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "c":
            raise InputError(f"Complex data not supported, as in column {name!r}.")
        if values.dtype.kind == "f" and values.dtype != np.float32:
            values = values.astype(np.float64)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in "YMWDhm":
            values = values.astype(f"{values.dtype.kind}8[s]")
        native = object if values.dtype.kind == "T" else values.dtype.newbyteorder("=")
        values = values.astype(native, copy=False)
    elif _is_scalar(values):
        values = [values]
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            array = pa.array(values, from_pandas=True)
            if pa.types.is_temporal(array.type) and _is_mixed(values, array):
                raise TypeError
            values = array
        except (pa.ArrowException, OverflowError, TypeError):
            values = pa.array([_spelled_or_missing(cell) for cell in values], pa.string())
    values = plain_column(values, pa.field(name, values.type))
    column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_nested(column.type) and not is_list(column.type):
        raise TypeError(
            f"Column {name!r} holds {column.type}, but each cell of the argument must be a string, "
            "a number, a date or a list."
        )
    return column


def _is_mixed(cells: Any, array: pa.Array) -> bool:
    """Says whether the cells that Arrow read as dates or times differ in type or in zone.

    Arrow would silently drop times of day, take naive times for UTC, and take integers for ticks.
    """
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return False
    present = compress(cells, array.is_valid().to_pylist())
    return len({(type(cell), str(getattr(cell, "tzinfo", None))) for cell in present}) > 1


def _spelled_or_missing(cell: object) -> str | None:
    """Returns a cell of a mixed column as text, or None if it is missing."""
    if isinstance(cell, dict | list | set | tuple | np.ndarray | complex):
        raise TypeError(
            "Each cell of the argument must be a string, a number or a date, not "
            f"{type(cell).__name__!r}."
        )
    if isinstance(cell, float | np.floating) and math.isnan(cell):
        return None
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return spelled_object(cell)
