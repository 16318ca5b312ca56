"""A table in memory as training data, and as new rows for a fitted model."""

from collections.abc import Iterator
from typing import Any, final

import numpy as np
import pyarrow as pa

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.kinds import TableStatistics
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.frames import as_batch, as_column, as_table
from deltaprop.readers.options import Origin
from deltaprop.tabular.data.roles import FrameColumns, RoleArguments, Roles
from deltaprop.tabular.data.source import TargetReader, TrainingData, TrainingPiece


@final
class Frame(TrainingData):
    """The weight, the groups, the time and the exposure are each a column's name, or the values."""

    def __init__(
        self, X: Any, y: Any, read_y: TargetReader, given: RoleArguments, conventions: Conventions
    ) -> None:
        table, self.named = as_table(X)
        if (rows := table.num_rows) < 2:
            raise InputError(
                f"X has {rows} sample{'s' * (rows != 1)}, but at least 2 rows are needed."
            )
        target, names = read_y("y", y), table.column_names
        checks.same_length(table, target.lines if isinstance(target, Piece) else target)
        values = {
            role: each
            for role in ("weight", "groups", "time", "exposure")
            if not isinstance(each := getattr(given, role), str | None)
        }
        given = given._replace(**dict.fromkeys(values))
        self.roles, self.conventions = Roles.resolve(given, FrameColumns(names)), conventions
        if not self.roles.features:
            raise InputError("X has no column besides the weights and the groups.")
        if "exposure" in values:
            name = "exposure" + "_" * max(map(len, names)) * ("exposure" in names)
            table = table.append_column(name, _column_beside(table, values, "exposure"))
            self.roles, self.predicts_rates = self.roles.with_exposure(name), True
        if "time" in values:
            self.times = _times(_column_beside(table, values, "time"), conventions)
        piece = self.split_by_role(Piece.of_frame(table), target)
        if "groups" in values:
            checks.same_length(table, groups := np.asarray(values["groups"]), y_name="groups")
            piece = piece._replace(groups=groups)
        weights = checks.sample_weights("sample_weight", values.get("weight", piece.weights), rows)
        self.loaded, self.original = [piece._replace(weights=weights)], X
        target_name = getattr(y, "name", None)
        self.origin = Origin(target_name if isinstance(target_name, str) and target_name else None)

    def pieces(self) -> Iterator[TrainingPiece]:
        return iter(self.loaded)


def _column_beside(table: pa.Table, values: dict[str, Any], role: str) -> pa.ChunkedArray:
    checks.same_length(table, column := as_column(values[role], role), y_name=role)
    return column


def _times(cells: pa.ChunkedArray, conventions: Conventions) -> Array:
    """Read dates or numbers that were given beside X, as a column of X would be read."""
    piece = Piece.of_frame(pa.table({"time": cells}))
    statistics = TableStatistics.of(piece, conventions.missing, in_full={"time"})
    (column,) = Encoder.learn(statistics, Context(conventions, Messages(), frozenset())).columns
    if not isinstance(column, Numeric):
        raise InputError(f"time= needs dates or numbers, but they are of the kind {column.kind}.")
    return Cells(piece, "time", conventions.missing).numbers(column.form)


def matched_columns(X: Any, name: str, encoder: Encoder, by_name: bool, reader: str) -> Piece:
    """Return new rows under the encoder's names. `name` and `reader` are for messages.

    Columns are matched by name if both sides have names, and otherwise by position.
    """
    columns = [column.name for column in encoder.columns]
    X = as_batch(X, [column.name for column in encoder.columns if column.kind == "vector"])
    table, named = as_table(X, name, {each.casefold() for each in columns} if by_name else None)
    if named and by_name:
        table = table.rename_columns(encoder.own_names(table.column_names))
    numbered = hasattr(type(X), "columns") and set(table.column_names) == set(columns)
    if not numbered and not (named and (by_name or set(table.column_names) <= set(columns))):
        if table.num_columns != len(columns):
            raise InputError(
                f"{name} has {table.num_columns} features, but {reader} is "
                f"expecting {len(columns)} features as input."
            )
        table = table.rename_columns(columns)
    encoder.require_columns(table.column_names, "this table")
    return Piece.of_frame(table)
