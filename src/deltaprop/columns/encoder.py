"""A whole table as the float32 rows [direct | u | p | codes] of maths/embedding.py."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, final

import msgspec
import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Feature, FeatureType, Statistics
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.kinds import AnyColumn, TableStatistics
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.columns.target_encoding import LevelMeans, TargetEncoding
from deltaprop.errors import InputError
from deltaprop.maths.embedding import Embedding
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


@final
class Encoder(msgspec.Struct, frozen=True, eq=False, dict=True):
    """The learned columns of a table, which turn pieces of it into rows of features."""

    columns: tuple[AnyColumn, ...]
    missing: tuple[str, ...] = ()
    """These are the user's own words for a missing value."""
    delimiter: str = ""
    """The training file had this delimiter. A file with another may have another decimal mark."""
    target_encodings: tuple[TargetEncoding, ...] = ()
    monotone: dict[str, int] = {}
    """Predictions never fall as a column with 1 rises, and never rise as one with −1 does."""

    def __post_init__(self) -> None:
        if not 0 < len({column.name for column in self.columns}) == len(self.columns):
            raise ValueError("there must be columns, each with a name of its own")
        for each in self.target_encodings:
            if each.table.ndim != 2 or each.table.dtype != np.float32 or not each.check(self):
                raise ValueError("a target statistic does not fit its columns")
        columns = (self._by_name.get(name) for name in self.monotone)
        if not all(isinstance(column, Numeric) and column.keeps_order for column in columns):
            raise ValueError("a monotone column has features that do not follow its order")

    @classmethod
    def learn(cls, statistics: TableStatistics, context: Context) -> "Encoder":
        columns: Any = tuple(statistics.learn(context))
        return cls(columns, context.conventions.missing, context.delimiter)

    def relearned(self, pieces: Sequence[Piece]) -> "Encoder":
        """Returns the encoder as learned from only some of the training rows."""
        rows = sum(len(piece.lines) for piece in pieces)

        def relearned(column: Column) -> Any:
            cells = (Cells(piece, column.name, self.missing) for piece in pieces)
            first, *rest = filter(None, (column.gatherer().gather(each, True) for each in cells))
            for statistics in rest:
                first.merge(statistics)
            return column.relearned(first, rows)

        columns = tuple(relearned(column) if column.used else column for column in self.columns)
        free = msgspec.structs.replace(self, columns=columns, monotone={})
        return free.constrained(self.monotone)

    def constrained(self, monotone: dict[str, int]) -> "Encoder":
        """Returns the encoder with these directions, for columns that are then only curves."""
        columns = tuple(
            c.as_curve() if isinstance(c, Numeric) and c.name in monotone else c
            for c in self.columns
        )
        return msgspec.structs.replace(self, columns=columns, monotone=monotone)

    @property
    def directions(self) -> tuple[int, ...]:
        """Returns each feature's direction. The mark of a missing value is free."""
        directions = [0] * self.width
        for name in self.monotone.keys() & self.feature_indices.keys():
            directions[self.feature_indices[name][0]] = self.monotone[name]
        return tuple(directions)

    def adapted(
        self,
        pieces: Iterable[Piece],
        conventions: Conventions,
        messages: Messages,
        delimiter: str = "",
        also: Sequence[Column] = (),
    ) -> "Encoder":
        """Returns an encoder for new data. This checks every cell, which `encode` relies on.

        The columns in `also`, such as a target, are checked and adapted too, and come last.
        """
        missing = Conventions(missing=self.missing).updated(conventions).missing
        found: dict[str, Statistics] = {}
        for piece in pieces:
            for column in (*self.used, *also):
                seen = column.inspect(Cells(piece, column.name, missing))
                if seen and found.setdefault(column.name, seen) is not seen:
                    found[column.name].merge(seen)
        proven = frozenset(form for each in found.values() for form in each.proven())
        columns = (*self.columns, *also)
        trained = frozenset(form for column in columns if (form := column.proven_form))
        context = Context(conventions, messages, proven, delimiter, trained, self.delimiter)
        new: Any = tuple(
            c.adapted(found[c.name], context) if c.name in found else c for c in columns
        )
        same = new == self.columns and missing == self.missing
        if same:
            return self
        return msgspec.structs.replace(self, columns=new, missing=missing, delimiter=delimiter)

    def encode(self, piece: Piece) -> Array:
        rows = np.zeros((len(piece.lines), self.width), np.float32)
        for column in self.used:
            encoded = column.encode(Cells(piece, column.name, self.missing))
            for place, values in zip(self.feature_indices[column.name], encoded, strict=True):
                rows[:, place] = values
        for encoding, places in zip(
            self.target_encodings, self.target_encoding_indices, strict=True
        ):
            rows[:, places] = encoding.values(self, piece, rows)
        return rows

    def encode_one(self, cells: Mapping[Any, Any]) -> Array | None:
        """Does `encode` for one row of plain values, or returns None if one needs parsing."""
        features: list[float] = []
        for column in self.used if not self.missing else ():
            if column.name not in cells or (own := column.encode_one(cells[column.name])) is None:
                return None
            features += own
        if not features:
            return None
        rows = np.zeros((1, self.width), np.float32)
        rows[0, self._own_indices] = features
        for encoding, places in zip(
            self.target_encodings, self.target_encoding_indices, strict=True
        ):
            assert isinstance(encoding, LevelMeans)  # Text always needs reading.
            rows[:, places] = encoding.of_rows(self, rows)
        return rows

    @cached_property
    def _own_indices(self) -> Array:
        return np.concatenate(list(self.feature_indices.values()))

    def without_common_values(self, names: Container[str]) -> "Encoder":
        """Drops these columns' codes of common values. They are the last that networks read."""
        replace = msgspec.structs.replace
        columns = (
            replace(c, scales=tuple(replace(s, common=s.common[:0]) for s in c.scales))
            if isinstance(c, Numeric) and c.name in names
            else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def export(self, graph: "Graph") -> str:
        """Adds `encode` to an ONNX graph that has an input for each column."""
        if not self.used:
            return graph("ConstantOfShape", graph("Shape", self.columns[0].name))
        by_place = {
            place: graph.cast(feature, np.float32)
            for column in self.used
            for place, feature in zip(
                self.feature_indices[column.name], column.export(graph, self.missing), strict=True
            )
        }
        for encoding, places in zip(
            self.target_encodings, self.target_encoding_indices, strict=True
        ):
            by_place[places[0]] = encoding.export(graph, self, by_place)
        return graph("Concat", *(by_place[place] for place in sorted(by_place)), axis=1)

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @cached_property
    def _layout(self) -> list[tuple[Feature, str | int, int]]:
        """Returns a row's features in order, each with its owner and its index in that owner.

        The owner is a column's name, or the number of a target encoding.
        """
        features: list[tuple[Feature, str | int, int]] = [
            (feature, c.name, i) for c in self.used for i, feature in enumerate(c.features)
        ]
        for number, encoding in enumerate(self.target_encodings):
            features += [
                (Feature(FeatureType.DIRECT), number, i) for i in range(encoding.table.shape[1])
            ]
        return sorted(features, key=lambda entry: entry[0].type)

    @cached_property
    def _indices_by_owner(self) -> dict[str | int, list[int]]:
        places = defaultdict(list)
        for place, (_, owner, _) in sorted(enumerate(self._layout), key=lambda each: each[1][2]):
            places[owner].append(place)
        return places

    @cached_property
    def feature_indices(self) -> dict[str, list[int]]:
        """Returns where each used column's own features are in a row."""
        return {column.name: self._indices_by_owner[column.name] for column in self.used}

    @cached_property
    def target_encoding_indices(self) -> list[list[int]]:
        """Returns where each target encoding's features are in a row."""
        return [self._indices_by_owner[number] for number in range(len(self.target_encodings))]

    @cached_property
    def dependent_indices(self) -> dict[str, list[int]]:
        """Returns the features that depend on each column, with its target encodings."""
        reach = {name: list(places) for name, places in self.feature_indices.items()}
        for encoding, places in zip(
            self.target_encodings, self.target_encoding_indices, strict=True
        ):
            for name in encoding.columns:
                reach[name] += places
        return reach

    @cached_property
    def code_indices(self) -> dict[str, int]:
        """Returns where the code is in a row, for each column of more than two levels."""
        codes = ((c.name, i, f) for c in self.used for i, f in enumerate(c.features))
        return {
            name: self.feature_indices[name][i]
            for name, i, f in codes
            if f.type == FeatureType.CODE
        }

    def levels(self, name: str) -> int:
        """Returns how many levels a column has learned, or 0 if it has no code."""
        return self._layout[self.code_indices[name]][0].size - 1 if name in self.code_indices else 0

    def level_indices(self, name: str) -> list[int]:
        """Returns the features that are 0 if a row's level in this column is unseen."""
        codes = (FeatureType.CODE, FeatureType.COMMON_CODE)
        own, column = self.feature_indices[name], self[name]
        places = [place for place in own if self._layout[place][0].type in codes]
        if type(column) is Category and not column.tables:
            places = list(own)  # Two levels are ±1.
        for encoding, theirs in zip(
            self.target_encodings, self.target_encoding_indices, strict=True
        ):
            places += theirs * (isinstance(encoding, LevelMeans) and name in encoding.columns)
        return places

    @cached_property
    def exposure(self) -> str | None:
        """Returns the name of the exposure's column, if any. Its feature is a row's last."""
        last = self._layout[-1:]
        return next(
            (str(name) for feature, name, _ in last if feature.type == FeatureType.EXPOSURE), None
        )

    @property
    def width(self) -> int:
        """Returns the length of a row. With no features, a network gets one input of 0."""
        return max(len(self._layout), 1)

    def embedding(self, bins: int, common: bool) -> Embedding:
        """Returns the embedding's shape, with the codes of common values if `common`."""
        sizes: dict[FeatureType, list[int]] = {role: [] for role in FeatureType}
        for feature, _, _ in self._layout:
            sizes[feature.type].append(feature.size)
        return Embedding(
            len(sizes[FeatureType.DIRECT]) if self.used else 1,
            tuple(min(knots, bins + 1) for knots in sizes[FeatureType.POSITION]),
            tuple(sizes[FeatureType.CODE] + sizes[FeatureType.COMMON_CODE] * common),
        )

    def own_names(self, names: list[str]) -> list[str]:
        """Returns the names, matched to the columns' where only case or spaces differ."""
        if not (absent := self._by_name.keys() - names):
            return names
        spare = [name for name in names if name not in self._by_name]
        keys = [Counter(name.strip().casefold() for name in each) for each in (absent, spare)]
        own = {name.strip().casefold(): name for name in absent}
        single = {name for name in spare if all(k[name.strip().casefold()] == 1 for k in keys)}
        return [own[name.strip().casefold()] if name in single else name for name in names]

    def require_columns(self, present: Iterable[str], table: str, hint: str = "") -> None:
        """Raises if a column that the model uses is not among those present."""
        known = set(present)
        if absent := [name for name in self.feature_indices if name not in known]:
            more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
            raise InputError(
                f"The model needs the column{'s' * (len(absent) > 1)} "
                f"{', '.join(map(quoted, absent[:5]))}{more}, which {table} lacks."
                f"{checks.suggestion(absent[0], known - self.feature_indices.keys())}{hint}"
            )
