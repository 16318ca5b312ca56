"""Training rows in memory, encoded, with all that folds are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.identifier import Identifier
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.engines.interface import Samples
from deltaprop.errors import InputError
from deltaprop.tabular import folds
from deltaprop.tabular.copies import groups_of_copies
from deltaprop.tabular.cross_fitting import Fitter, values_for
from deltaprop.tabular.part import Part
from deltaprop.tabular.quantities import Quantities
from deltaprop.tabular.settings import Fit


class Validation(NamedTuple):
    encoder: Encoder
    """Adapted to how it is written."""
    pieces: list[Piece]
    y: Array


@final
@dataclass(frozen=True)
class Encoded:
    fit: Fit
    sources: list[tuple[Encoder, Piece]]
    samples: Samples
    training: int
    """So many rows come first. The rest are a validation set."""
    copies: Array
    """For each row, a number that its copies share."""
    groups: Array | None
    """The user's."""
    fitters: Sequence[Fitter] = ()
    """Of the encoder's target statistics."""

    @classmethod
    def of(cls, fit: Fit, parts: Sequence[Part], validation: Validation | None = None) -> "Encoded":
        parts = [fit.schema.labelled(part)[0] for part in parts]
        inputs, ys, weights = zip(*map(fit.schema.read, parts), strict=True)
        rows, y = np.concatenate(inputs), np.concatenate(ys)
        given = None if weights[0] is None else np.concatenate(weights)
        if given is not None and not given.any():
            raise InputError("Every row has a weight of 0.")
        given = None if given is None else given / given.mean()
        if fit.schema.encoder.exposure and isinstance(fit.objective, Quantities):
            counted = np.ones(len(y)) if given is None else given
            fit = replace(fit, objective=fit.objective.exposed(y, rows[:, -1], counted))
        samples = fit.objective.samples(rows, y, given)
        sources = [(fit.schema.encoder, part.features) for part in parts]
        if validation:
            theirs = np.concatenate([*map(validation.encoder.encode, validation.pieces)])
            samples = Samples.joined([samples, fit.objective.samples(theirs, validation.y)])
            sources += [(validation.encoder, piece) for piece in validation.pieces]
        named = [part.groups for part in parts if part.groups is not None]
        groups = np.concatenate(named) if named else None
        return cls(fit, sources, samples, len(y), np.arange(len(samples.targets)), groups)

    @property
    def encoder(self) -> Encoder:
        return self.fit.schema.encoder

    @property
    def counted(self) -> Array:
        """The training rows that have some weight."""
        return np.flatnonzero(self.samples.row_weights[: self.training] > 0)

    @property
    def distinct(self) -> Array:
        """Those, without their copies."""
        counted = self.counted
        return np.sort(counted[np.unique(self.copies[counted], return_index=True)[1]])

    def cells(self, name: str) -> list[tuple[Column, Cells]]:
        return [(each[name], Cells(piece, name, each.missing)) for each, piece in self.sources]

    def values(self, name: str) -> Array:
        """Of a column of numbers or dates."""
        pairs = self.cells(name)
        return np.concatenate([c.values(cells) for c, cells in pairs if isinstance(c, Numeric)])

    def with_copies(self) -> "Encoded":
        copies = groups_of_copies(self.encoder, self.samples)
        return self if copies is None else replace(self, copies=copies)

    def with_features(self, levels: dict[str, Array], fitters: Sequence[Fitter]) -> "Encoded":
        """With these numbers as identifiers too, and with these statistics, out of fold."""
        before, promoted = self.encoder, {}
        for name, values in levels.items():
            if isinstance(number := before[name], Number):
                promoted[name] = Identifier.of(number, values)
        columns = tuple(promoted.get(column.name, column) for column in before.columns)
        statistics = tuple(fitter.statistic() for fitter in fitters)
        encoder = msgspec.structs.replace(before, columns=columns, target_encodings=statistics)
        inputs = np.zeros((len(self.copies), encoder.width), np.float32)
        for name, places in before.feature_indices.items():
            inputs[:, encoder.feature_indices[name][: len(places)]] = self.samples.inputs[:, places]
        for name, column in promoted.items():
            codes = encoder.feature_indices[name][len(before.feature_indices[name]) :]
            inputs[:, codes] = column.codes(self.values(name))[:, None]
        for fitter, places in zip(fitters, encoder.target_encoding_indices, strict=True):
            inputs[:, places] = fitter.out_of_fold
        fit = replace(self.fit, schema=replace(self.fit.schema, encoder=encoder))
        return replace(self, fit=fit, samples=self.samples._replace(inputs=inputs), fitters=fitters)

    def splits(self, count: int, random: np.random.RandomState) -> folds.Splits:
        """Of the training rows. They keep groups together, or else copies."""
        if self.groups is not None:
            return folds.by_groups(self.groups, count)
        training = slice(self.training)
        return folds.stratified(self.samples.take(training), self.copies[training], count, random)

    def folds(self, splits: folds.Splits, random: np.random.RandomState) -> list[folds.Fold]:
        outputs = self.fit.objective.outputs
        made = folds.folds_from(splits, self.samples, self.copies, outputs, random)
        if not self.fitters:
            return made
        places = [place for each in self.encoder.target_encoding_indices for place in each]
        return [
            fold._replace(statistics=(places, values_for(self.fitters, fold.train)))
            for fold in made
        ]
