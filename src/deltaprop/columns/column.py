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
    """In the order in which they stand in an encoded row. See maths/embedding.py."""

    DIRECT = 0
    SCALED = 1
    """The u of a curve."""
    POSITION = 2
    """Its p."""
    CODE = 3
    COMMON_CODE = 4
    """So late that the networks that do without can stop short of them."""
    FINGERPRINT = 5
    """Tells rows apart that the other features do not. No network reads from here on."""
    EXPOSURE = 6


class Feature(NamedTuple):
    """One place in an encoded row."""

    type: FeatureType
    size: int = 0
    """The knots of a position, or the levels of a code."""


class Unseen(NamedTuple):
    """The cells of new data that were rare or absent in training."""

    examples: list[Any]
    rows: int
    filled: int
    """How many cells there were in all, without the missing ones."""

    def merged(self, other: "Unseen") -> "Unseen":
        examples = list(dict.fromkeys(self.examples + other.examples))[:2]
        return Unseen(examples, self.rows + other.rows, self.filled + other.filled)


class Statistics:
    """What one kind has gathered from some of a column's cells, in bounded memory."""

    complete = True
    """If not, the cells must be gathered again, `in_full`, before the kind can learn from them."""

    @abstractmethod
    def merge(self, other: Any) -> None:
        """Take in those of later rows."""

    def proven(self) -> list[Form]:
        """The form, if only one fits. It settles the doubts of other columns."""
        return []


class Column(msgspec.Struct, frozen=True, eq=False, dict=True, tag_field="kind"):
    """A column as a model has learned it. Its fields are what the model file holds.

    The defaults are those of a column that is left out.
    """

    name: str
    note: str
    """For `summary()`."""

    onnx_dtype: ClassVar[Any] = np.float64

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def onnx_width(self) -> int:
        return 1

    # Training: gather from each piece, merge, and then see which kind claims the column.

    @classmethod
    def gatherer(cls) -> "type[Column]":
        """The kind whose statistics it learns from."""
        return cls

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> Statistics | None:
        """None if the cells cannot be of this kind."""
        return None

    @classmethod
    def claims(cls, statistics: Any) -> bool:
        return False

    @classmethod
    def check_unclaimed(cls, statistics: Any, context: Context) -> None:
        """No kind claims the column. Raises if it is nearly of this kind, and needs mending."""

    @classmethod
    def learn(cls, name: str, statistics: Any, rows: int, context: Context) -> "Column":
        return Empty(name)

    def relearned(self, statistics: Any, rows: int) -> "Column":
        """From some of the same cells, read in the same way."""
        return self

    @property
    def is_measured(self) -> bool:
        """Whether two rows that share a rare value of it are likely to be copies."""
        return False

    # New data: inspect each piece, merge, and then adapt to how it is written.

    def inspect(self, cells: Cells) -> Statistics | None:
        return None

    def adapted(self, statistics: Any, context: Context) -> Self:
        return self

    @property
    def proven_form(self) -> str | None:
        return None

    def unseen(self, cells: Cells) -> Unseen:
        return Unseen([], 0, 0)

    def drift(self, new: Unseen) -> str | None:
        """What to warn of, if so much is new that the column may now mean something else."""
        return None

    @property
    def known_words(self) -> Collection[str | None]:
        """A row that starts with one of these, such as "Average", is no row of totals."""
        return ()

    # Encoding.

    @property
    def features(self) -> list[Feature]:
        return []

    @property
    def used(self) -> bool:
        return bool(self.features)

    def encode(self, cells: Cells) -> list[Array]:
        """The values of each of `features`."""
        return []

    def encode_one(self, cell: Any) -> list[float] | None:
        """`encode` for one cell, if that is a plain value which needs no reading."""
        return None

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        """`encode` in ONNX, from the input that has the column's name."""
        return []


class Empty(Column, frozen=True, tag="empty"):
    note: str = "left out: it is empty"


CONSTANT = "left out: it is the same in every row"
