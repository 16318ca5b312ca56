"""The pass over the training data that learns how to read its columns and its target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import final

import msgspec
import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.context import Context, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.grammar import Form
from deltaprop.columns.kinds import TableStatistics
from deltaprop.columns.number import rounding_warning
from deltaprop.errors import InputError
from deltaprop.readers.options import Origin
from deltaprop.tabular.data.constraints import constrained
from deltaprop.tabular.data.counters import without_row_keys
from deltaprop.tabular.data.exposure import Exposure
from deltaprop.tabular.data.outliers import check_outliers, weights_without_outliers
from deltaprop.tabular.data.roles import Roles, find_time
from deltaprop.tabular.data.sample import Sample
from deltaprop.tabular.data.source import TrainingData, TrainingPiece
from deltaprop.tabular.data.target import read_target
from deltaprop.tabular.data.target_statistics import TargetStatistics, TargetValues
from deltaprop.text import quoted


@final
@dataclass
class DataStatistics:
    columns: TableStatistics
    target: TargetStatistics
    lengths: list[int]
    """This has the number of rows in each piece, with or without a target."""
    sample: Sample | None

    def merge(self, other: "DataStatistics") -> None:
        self.columns.merge(other.columns)
        self.target.merge(other.target)
        self.lengths += other.lengths
        if self.sample and other.sample:
            self.sample.merge(other.sample)


@final
@dataclass(frozen=True)
class Survey:
    """Gathers the statistics of one piece. It is small enough to send to a worker."""

    missing: tuple[str, ...]
    kinds: dict[str, type[Column]]
    target_forms: tuple[Form, ...]
    sample_share: float = 0.0
    in_full: frozenset[str] = frozenset()
    """These columns looked like numbers at first, so their levels have yet to be counted."""
    limits: Array | None = None
    """A target beyond these is an outlier, and its row counts for nothing."""

    def __call__(self, piece: TrainingPiece) -> DataStatistics:
        y, weights = piece.y(self.missing), piece.weights
        target, labelled = TargetStatistics.of(
            y, piece.features, self.target_forms, weights, self.limits
        )
        features = piece.features.filter(labelled if weights is None else labelled & (weights > 0))
        columns = TableStatistics.of(features, self.missing, self.kinds, self.in_full)
        sample = Sample.of(piece.filter(labelled), self.sample_share) if self.sample_share else None
        return DataStatistics(columns, target, [len(labelled)], sample)

    def over(self, data: TrainingData) -> DataStatistics:
        """Take one pass over the data, and merge the statistics of its pieces."""
        if (whole := next(rest := data.map(self), None)) is None:
            raise InputError("At least 2 rows with a target are needed, but there are 0.")
        for statistics in rest:
            whole.merge(statistics)
        return whole


@final
@dataclass(frozen=True)
class Schema:
    """How to read the training data, and what it holds."""

    encoder: Encoder
    roles: Roles
    origin: Origin
    target: TargetValues
    target_form: Form | None
    """The target's numbers are written in this form. It is None for labels, and for values."""
    target_spellings: Collection[str]
    """These are the target's numbers as they were written, if they are few."""
    messages: Messages
    lengths: list[int]
    sample: Sequence[TrainingPiece]
    """If the data is not in memory, this is a fair sample of it."""
    time: str | None
    """This column orders the rows. The user named it, or it is the only date."""
    time_is_counter: bool
    """A row counter that was taken for the time gives a forward score, and never a trend."""
    notes: list[str]
    """These sentences go into the model's summary."""
    limits: Array | None = None
    """A target beyond these is an outlier, and its row gets a weight of 0."""

    def read(self, piece: TrainingPiece) -> tuple[Array, Array, Array | None]:
        """Return the encoded rows that have a target, their targets and their weights."""
        piece, y = self.labelled(piece)
        rows = self.encoder.encode(piece.features)
        Exposure(self.roles.exposure).check(piece.features, rows, y)
        return rows, y, weights_without_outliers(y, piece.weights, self.limits)

    def labelled(self, piece: TrainingPiece) -> tuple[TrainingPiece, Array]:
        """Return the rows that have a target, and those targets."""
        if not isinstance(y := piece.y(self.encoder.missing), Cells):
            return piece, y
        present, values, _ = read_target(y, self.target_form)
        return piece.filter(present)._replace(target=values), values

    def require_features(self) -> None:
        if not self.encoder.feature_indices.keys() - {self.roles.exposure}:
            unused = [column for column in self.encoder.columns[:5] if not column.used]
            reasons = "; ".join(f"{quoted(column.name)} is {column.note}" for column in unused)
            raise InputError(f"No column is left to learn from: {reasons}.")


def read_schema(data: TrainingData, as_labels: bool = False) -> Schema:
    """It takes one pass, or two if a column turns out to hold levels only late in the data.

    With `as_labels`, the target keeps its spelling, even if it could be read as numbers.
    """
    forms = () if as_labels else data.target_forms
    survey = Survey(data.conventions.missing, data.roles.kinds, forms, data.sample_share)
    found = survey.over(data)
    proven = found.columns.proven().union(found.target.proven())
    context = Context(data.conventions, Messages(), proven, data.delimiter)
    form, style = found.target.settle(context)
    if form is None or form not in found.target.readings:
        survey = replace(survey, target_forms=(form,) if form else ())
    while form not in found.target.readings or found.columns.incomplete():
        survey = replace(survey, in_full=survey.in_full | found.columns.incomplete())
        found = survey.over(data)
        context = replace(context, proven=context.proven | found.columns.proven())
    target, name = found.target.readings[form], data.origin.target
    if target.rows < 2:
        raise InputError(f"At least 2 rows with a target are needed, but there are {target.rows}.")
    # A column that is declared to be a number is only that, and has no values that stand apart.
    encoder = Encoder.learn(found.columns, context).without_common_values(data.roles.declared)
    if data.origin.names and target.ends_in_total():
        raise InputError(
            f"{found.target.last_place} is a row of totals: its {quoted(name)} is the sum of "
            "those above. Remove it."
        )
    if found.target.rounded:
        context.messages.warnings.append(rounding_warning(name or "y"))
    if any(piece.weights is not None and not piece.weights.all() for piece in data.loaded):
        # No statistic has checked the rows of weight 0.
        encoder.adapted([piece.features for piece in data.loaded], data.conventions, Messages())
    sample, roles = found.sample.pieces if found.sample else (), data.roles
    pieces = [piece.features for piece in data.loaded or sample]
    fixed = {roles.time, *roles.kinds, *roles.monotone}
    encoder, counter = without_row_keys(constrained(encoder, roles), pieces, target.rows, fixed)
    time, notes = find_time(encoder, roles.time) if data.times is None else (None, [])
    if time_is_counter := bool(counter and time is None and data.times is None):
        time, number = counter, argument("kinds", {str(counter): "number"})
        notes.append(
            f"{quoted(counter)} seems to count the rows, so it is used as the time when scoring "
            f"on later rows. If it is a measurement, give {number}."
        )
    return Schema(
        encoder=encoder,
        roles=data.roles,
        origin=msgspec.structs.replace(data.origin, target_style=style),
        target=target,
        target_form=form,
        target_spellings=found.target.spellings,
        messages=context.messages,
        lengths=found.lengths,
        sample=sample,
        time=time,
        time_is_counter=time_is_counter,
        notes=notes,
    )


def without_outliers(data: TrainingData, schema: Schema, policy: str) -> Schema:
    """Leave out the rows whose target is an outlier. If there are any, it takes another pass."""
    limits = np.array([tails.limits() for tails in schema.target.tails])
    if not np.isfinite(limits).any():
        return schema
    forms = (schema.target_form,) if schema.target_form else ()
    found = Survey(data.conventions.missing, data.roles.kinds, forms, limits=limits).over(data)
    name, count = data.origin.target or "y", found.target.outlier_count
    check_outliers(name, count, found.target.outliers, policy, schema.messages)
    return replace(schema, target=found.target.readings[schema.target_form], limits=limits)
