"""What every kind of column does. To add a kind, subclass `Column` and list it in kinds.py."""

from abc import abstractmethod
from collections.abc import Collection
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Context
from deltaprop.columns.grammar import Form

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


class FeatureType(IntEnum):
    """The types of feature, in their order in an encoded row. See maths/embedding.py."""

    DIRECT = 0
    SCALED = 1
    """This is a number after robust scaling, which the embedding calls u."""
    POSITION = 2
    """This is a number's position among its column's quantiles, which the embedding calls p."""
    CODE = 3
    COMMON_CODE = 4
    """The codes of common values come late, so that a network can stop reading before them."""
    FINGERPRINT = 5
    """A hash of a text helps to find duplicate rows. No network reads it, or what follows it."""
    EXPOSURE = 6


class Feature(NamedTuple):
    """One position in an encoded row."""

    type: FeatureType
    size: int = 0
    """This is the number of knots for a position, or the number of levels for a code."""


class Statistics:
    """What one kind has gathered from some of a column's cells, in bounded memory."""

    complete = True
    """If this is false, the cells must be gathered again, `in_full`, before a kind can learn."""

    @abstractmethod
    def merge(self, other: Any) -> None:
        """Adds the statistics of later rows to these."""

    def is_promising(self) -> bool:
        """Returns whether these cells make it worth gathering the pieces that the kind skipped."""
        return False

    def proven(self) -> list[Form]:
        """Returns the one form that fits, if there is one, to settle other columns' doubts."""
        return []


class Column(msgspec.Struct, frozen=True, eq=False, dict=True, tag_field="kind"):
    """A column as a model has learned it. Its fields are what the model file holds.

    The defaults are those of a column that is left out.
    """

    name: str
    note: str
    """This tells the reader of `summary()` how the column was read."""

    noun: ClassVar[str] = "levels"
    """Messages call the cells of this kind by this name."""
    onnx_dtype: ClassVar[Any] = np.float64

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def onnx_width(self) -> int:
        return 1

    # Training gathers statistics from each piece, merges them, and lets a kind claim the column.

    @classmethod
    def gatherer(cls) -> "type[Column]":
        """Returns the kind whose statistics this kind learns from."""
        return cls

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> Statistics | None:
        """Returns the statistics of these cells, or None if they cannot be of this kind.

        Unless `in_full` is set, a kind may skip slow work and return incomplete statistics.
        """
        return None

    @classmethod
    def claims(cls, statistics: Any) -> bool:
        """Returns whether the statistics show that the column is of this kind."""
        return False

    @classmethod
    def check_unclaimed(cls, statistics: Any, context: Context) -> None:
        """Raises if a column that no kind claims is nearly of this kind."""

    @classmethod
    def learn(cls, name: str, statistics: Any, rows: int, context: Context) -> "Column":
        """Returns the column that the statistics describe."""
        return Empty(name)

    def relearned(self, statistics: Any, rows: int) -> "Column":
        """Returns the column as learned from some of the same cells, read in the same way."""
        return self

    @property
    def is_measured(self) -> bool:
        """Returns whether two rows that share a rare value are likely to be duplicates."""
        return False

    # For new data, a column inspects each piece and then adapts to how the cells are written.

    def inspect(self, cells: Cells) -> Statistics | None:
        """Returns how these new cells are written, or None if that does not matter."""
        return None

    def adapted(self, statistics: Any, context: Context) -> Self:
        """Returns a column that reads the new cells, or raises if they would be misread."""
        return self

    @property
    def proven_form(self) -> str | None:
        """Returns the name of the form that the training cells were shown to have."""
        return None

    @property
    def known_words(self) -> Collection[str | None]:
        """Returns the levels, so that one such as "Average" is not taken for a total."""
        return ()

    # The members below turn cells into features.

    @property
    def features(self) -> list[Feature]:
        return []

    @property
    def used(self) -> bool:
        return bool(self.features)

    def encode(self, cells: Cells) -> list[Array]:
        """Returns an array of values for each of `features`."""
        return []

    def encode_one(self, cell: Any) -> list[float] | None:
        """Does `encode` for one plain value, or returns None if the cell needs parsing."""
        return None

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        """Adds `encode` to an ONNX graph, starting from the input with the column's name."""
        return []


class Empty(Column, frozen=True, tag="empty"):
    note: str = "left out: it is empty"


class Ignored(Column, frozen=True, tag="ignore"):
    """A column that the user has left out. Its cells are never looked at."""

    note: str = "left out, as asked"


CONSTANT = "left out: it is the same in every row"
NEARLY_CONSTANT = "left out: it is the same in all but a few rows"
