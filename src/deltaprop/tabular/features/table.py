"""Training rows in memory, encoded, with all that folds are made from."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.date import Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.identifier import Identifier
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.engines.interface import Samples
from deltaprop.errors import InputError
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.source import TrainingPiece
from deltaprop.tabular.data.validation import Validation
from deltaprop.tabular.features.cross_fitting import Fitter
from deltaprop.tabular.features.folds import Fold, Splits, by_groups, folds_from, stratified
from deltaprop.tabular.objectives.objective import Objective


@final
@dataclass(frozen=True)
class EncodedTable:
    encoder: Encoder
    objective: Objective
    sources: list[tuple[Encoder, Piece]]
    """These are the rows as they were read, each piece with the encoder that is adapted to it."""
    samples: Samples
    training_rows: int
    """So many rows come first. The rest are a validation set."""
    duplicates: Array
    """This has a number for each row, which its duplicates share."""
    groups: Array | None
    """These are the user's groups of rows, if there are any."""
    fitters: Sequence[Fitter] = ()
    """There is one for each of the encoder's target encodings."""

    @classmethod
    def of(
        cls,
        schema: Schema,
        objective: Objective,
        pieces: Sequence[TrainingPiece],
        validation: Validation | None = None,
    ) -> "EncodedTable":
        schema.require_features()
        pieces = [schema.labelled(piece)[0] for piece in pieces]
        inputs, ys, piece_weights = zip(*map(schema.read, pieces), strict=True)
        rows, y = np.concatenate(inputs), np.concatenate(ys)
        weights = None if piece_weights[0] is None else np.concatenate(piece_weights)
        if weights is not None and not weights.any():
            raise InputError("Every row has a weight of 0.")
        weights = None if weights is None else weights / weights.mean()
        objective = objective.fitted_to(rows, y, weights)
        samples = objective.samples(rows, y, weights)
        sources = [(schema.encoder, piece.features) for piece in pieces]
        if validation:
            theirs = np.concatenate([*map(validation.encoder.encode, validation.pieces)])
            samples = Samples.joined(
                [samples, objective.samples(theirs, validation.y, validation.weights)]
            )
            sources += [(validation.encoder, piece) for piece in validation.pieces]
        named = [piece.groups for piece in pieces if piece.groups is not None]
        groups, numbers = np.concatenate(named) if named else None, np.arange(len(samples.targets))
        return cls(schema.encoder, objective, sources, samples, len(y), numbers, groups)

    @property
    def has_validation_set(self) -> bool:
        return self.training_rows < len(self.duplicates)

    @property
    def counted(self) -> Array:
        """These are the training rows whose weight is not 0."""
        return np.flatnonzero(self.samples.row_weights[: self.training_rows] > 0)

    @property
    def distinct(self) -> Array:
        """These are the counted rows, with only the first of each set of duplicates."""
        counted = self.counted
        return np.sort(counted[np.unique(self.duplicates[counted], return_index=True)[1]])

    def cells(self, name: str) -> list[tuple[Column, Cells]]:
        return [(each[name], Cells(piece, name, each.missing)) for each, piece in self.sources]

    def values(self, name: str) -> Array:
        """Return a column of numbers or dates, in its own units."""
        pairs = self.cells(name)
        return np.concatenate([c.values(cells) for c, cells in pairs if isinstance(c, Numeric)])

    def without_common_values(self, names: Container[str]) -> "EncodedTable":
        """Drop these columns' codes of common values, and note which columns still have them."""
        encoder, dropped = self.encoder.without_common_values(names), []
        for column in self.encoder.used:
            own = self.encoder.feature_indices[column.name]
            dropped += own[len(encoder[column.name].features) :]
        columns = tuple(map(_with_note_on_common_values, encoder.columns))
        encoder = msgspec.structs.replace(encoder, columns=columns)
        inputs = np.delete(self.samples.inputs, dropped, axis=1) if dropped else self.samples.inputs
        samples = self.samples._replace(inputs=np.ascontiguousarray(inputs))
        return replace(self, encoder=encoder, samples=samples)

    def with_features(self, levels: dict[str, Array], fitters: Sequence[Fitter]) -> "EncodedTable":
        """Read the numbers in `levels` as identifiers too, and add these target encodings."""
        if not levels and not fitters:
            return self
        before, promoted = self.encoder, {}
        for name, values in levels.items():
            if isinstance(number := before[name], Number):
                promoted[name] = Identifier.of(number, values)
        columns = tuple(promoted.get(column.name, column) for column in before.columns)
        encodings = tuple(fitter.encoding() for fitter in fitters)
        encoder = msgspec.structs.replace(before, columns=columns, target_encodings=encodings)
        inputs = np.zeros((len(self.duplicates), encoder.width), np.float32)
        for name, indices in before.feature_indices.items():
            own, codes = np.split(encoder.feature_indices[name], [len(indices)])
            inputs[:, own] = self.samples.inputs[:, indices]
            if name in promoted:
                inputs[:, codes] = promoted[name].codes(self.values(name))[:, None]
        for fitter, indices in zip(fitters, encoder.target_encoding_indices, strict=True):
            inputs[:, indices] = fitter.out_of_fold()
        samples = self.samples._replace(inputs=inputs)
        return replace(self, encoder=encoder, samples=samples, fitters=fitters)

    def splits(self, count: int, random: np.random.RandomState) -> Splits:
        """Split the training rows, keeping the user's groups together, or else the duplicates."""
        if self.groups is not None:
            return by_groups(self.groups, count)
        training = slice(self.training_rows)
        return stratified(self.samples.take(training), self.duplicates[training], count, random)

    def folds(self, splits: Splits, random: np.random.RandomState) -> list[Fold]:
        return folds_from(splits, self.samples, self.duplicates, self.objective.outputs, random)

    def with_encodings(self, fold: Fold) -> Fold:
        """Give the fold target encodings that are learned from its own training rows alone."""
        if not self.fitters:
            return fold
        indices = [index for each in self.encoder.target_encoding_indices for index in each]
        values = np.hstack([fitter.values(fold.train) for fitter in self.fitters])
        return fold._replace(encodings=(indices, values))


def _with_note_on_common_values(column: Any) -> Any:
    if not isinstance(column, Numeric) or isinstance(column, Date) or not column.scales:
        return column
    count = len(column.scales[0].common)
    note = f"; {count:,} common values may have effects of their own" * (count > 0)
    return msgspec.structs.replace(column, note=column.note + note)
