"""A table in memory as training data."""

from collections.abc import Callable, Iterator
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
from deltaprop.readers.frames import as_column, as_table
from deltaprop.readers.options import Origin
from deltaprop.tabular.dataset import Dataset, Survey
from deltaprop.tabular.part import Part
from deltaprop.tabular.roles import groups_in, require_column, weights_in
from deltaprop.tabular.settings import declared_in


@final
class Frame(Dataset):
    """A column that is named as the weights or the groups is no feature."""

    def __init__(
        self,
        X: Any,
        y: Any,
        read_target: Callable[[str, Any], Array | Piece],
        conventions: Conventions,
        estimator: Any = None,
        weights: Any = None,
        groups: Any = None,
        exposure: Any = None,
    ) -> None:
        table, self.named = as_table(X)
        if (rows := table.num_rows) < 2:
            raise InputError(
                f"X has {rows} sample{'s' * (rows != 1)}, but at least 2 rows are needed."
            )
        target, piece, names = read_target("y", y), Piece.of_frame(table), table.column_names
        checks.same_length(table, target.lines if isinstance(target, Piece) else target)
        apart = {each for each in (weights, groups) if isinstance(each, str)}
        if isinstance(weights, str):
            weights = weights_in(
                piece, require_column(weights, names, "sample_weight"), conventions
            )
        if isinstance(groups, str):
            groups = groups_in(piece, require_column(groups, names, "groups"))
        elif groups is not None:
            checks.same_length(table, groups := np.asarray(groups), y_name="groups")
        weights = checks.sample_weights("sample_weight", weights, rows)
        if not (features := table.drop_columns(list(apart))).num_columns:
            raise InputError("X has no column besides the weights and the groups.")
        self.added: str | None = None
        """The column that holds an exposure which was given as values."""
        if not isinstance(exposure, str | None):
            checks.same_length(table, values := as_column(exposure, "exposure"), y_name="exposure")
            exposure = self.added = "exposure" + "_" * max(map(len, names)) * ("exposure" in names)
            features, names = features.append_column(exposure, values), [*names, exposure]
        self.loaded = [Part(Piece.of_frame(features), target, weights, groups)]
        self.conventions = conventions
        declared = declared_in(estimator, names, exposure) if estimator else {}
        self.survey = Survey(conventions.missing, declared)
        name = getattr(y, "name", None)
        self.origin = Origin(name if isinstance(name, str) and name else None)

    def parts(self) -> Iterator[Part]:
        return iter(self.loaded)

    def times(self, values: Any) -> Array:
        """Dates or numbers that were given beside X, read as a column of it would be."""
        piece = Piece.of_frame(pa.table({"time": as_column(values, "time")}))
        checks.same_length(self.loaded[0].features.table, piece.lines, y_name="time")
        context = Context(self.conventions, Messages(), frozenset())
        (column,) = Encoder.learn(TableStatistics.of(piece, in_full={"time"}), context).columns
        if not isinstance(column, Numeric):
            raise InputError(
                f"time= needs dates or numbers, but they are of the kind {column.kind}."
            )
        return Cells(piece, "time").numbers(column.form)
