"""A validation set, read as the training data was. It takes the place of cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.number import Number
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.frame import Frame, matched_columns
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.source import TargetReader
from deltaprop.tabular.data.target import new_quantities
from deltaprop.text import quoted


class Validation(NamedTuple):
    encoder: Encoder
    """This is the training data's encoder, adapted to how the validation set is written."""
    pieces: list[Piece]
    y: Array
    weights: Array | None = None


ValidationReader: TypeAlias = Callable[[Schema], Validation]


def from_frame(
    X: Any, y: Any, read_y: TargetReader, training: Frame, reader: str, schema: Schema
) -> Validation:
    """`reader` is the estimator's name, for messages."""
    piece = matched_columns(X, "X_val", schema.encoder, training.named, reader)
    encoder = schema.encoder.adapted([piece], training.conventions, schema.messages)
    values = new_quantities(read_y("y_val", y), schema.origin.target_style, training.conventions)
    checks.same_length(piece.table, values, "X_val", "y_val")
    if not len(values) or values.shape[1:] not in ((), (len(schema.target.tails),)):
        raise InputError(f"Expected y_val to have rows like those of y, got shape {values.shape}.")
    return Validation(encoder, [piece], values)


def from_file(file: TrainingFile, schema: Schema) -> Validation:
    source, trained = file.source, schema.encoder
    trained.require_columns(file.roles.features, source.name)
    also = [Number(file.target, "", schema.origin.target_style)] if schema.target_form else []
    encoder = trained.adapted(
        source.pieces(), file.conventions, schema.messages, file.delimiter, also
    )
    form = last.form if also and isinstance(last := encoder.columns[-1], Number) else None
    pieces, ys = zip(*map(replace(schema, target_form=form).labelled, file.pieces()), strict=True)
    if not len(y := np.concatenate(ys)):
        raise InputError(f"{source.name} has no row with a {quoted(file.target)}.")
    encoder = msgspec.structs.replace(encoder, columns=encoder.columns[: len(trained.columns)])
    return Validation(encoder, [piece.features for piece in pieces], y)
