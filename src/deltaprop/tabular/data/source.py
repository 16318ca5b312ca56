"""Training data from any source, as a sequence of pieces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Conventions
from deltaprop.columns.grammar import CLOCK, DECIMALS, Form
from deltaprop.columns.piece import Piece
from deltaprop.readers.options import Origin
from deltaprop.tabular.data.roles import Roles, groups_in, weights_in

Result = TypeVar("Result")
TargetReader: TypeAlias = Callable[[str, Any], Array | Piece]
"""A function that checks a y from Python. It is given the name to use in messages, and y."""


class TrainingPiece(NamedTuple):
    """Some rows of training data, as they were read."""

    features: Piece
    target: Array | Piece
    """The target is either values, or one column of cells that have yet to be parsed."""
    weights: Array | None = None
    groups: Array | None = None

    def y(self, missing: tuple[str, ...]) -> Array | Cells:
        if isinstance(self.target, Piece):
            return Cells(self.target, self.target.table.column_names[0], missing)
        return self.target

    def filter(self, kept: Array) -> "TrainingPiece":
        target = self.target.filter(kept) if isinstance(self.target, Piece) else self.target[kept]
        weights, groups = (None if each is None else each[kept] for each in self[2:])
        return TrainingPiece(self.features.filter(kept), target, weights, groups)


class TrainingData(ABC):
    """A frame, a file or a Dask DataFrame. A fit sees nothing of its source but this."""

    roles: Roles
    conventions: Conventions
    origin: Origin
    named: bool = True
    """This says whether the columns have names, or only positions."""
    delimiter: str = ""
    target_forms: tuple[Form, ...] = (*DECIMALS, CLOCK)
    """The target's cells are numbers if they fit one of these forms, and otherwise labels."""
    loaded: Sequence[TrainingPiece] = ()
    """These are all the pieces if the data is in memory, and otherwise there are none."""
    sample_share: float = 0.0
    """If the data is not in memory, one piece may fill this share of the sample."""
    times: Array | None = None
    """These order the rows, if the user gave the time as values and not as a column."""
    predicts_rates: bool = False
    """This is true if the exposure was given as values, so that new rows will not have it."""
    original: Any = None
    """This is the user's own X, which a splitter may look into."""
    client: Any = None
    """This is the client of the Dask cluster that holds the data, if one does."""
    delayed: list[Any]
    """On a cluster, these are the pieces, as Dask's delayed objects."""

    @abstractmethod
    def pieces(self) -> Iterator[TrainingPiece]:
        """Yield the same pieces each time."""

    def map(self, function: Callable[[TrainingPiece], Result]) -> Iterator[Result]:
        """Apply a function to each piece, in order, wherever the piece is."""
        return map(function, self.pieces())

    def identity(self) -> dict[str, Any]:
        """Return what a checkpoint must find unchanged in the data, to go on from it."""
        return {}

    def split_by_role(self, piece: Piece, target: Array | Piece) -> TrainingPiece:
        weight, groups = self.roles.weight, self.roles.groups
        return TrainingPiece(
            piece._replace(table=piece.table.select(self.roles.features)),
            target,
            None if weight is None else weights_in(piece, weight, self.conventions, self.delimiter),
            None if groups is None else groups_in(piece, groups),
        )
