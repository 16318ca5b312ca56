"""Measures what it costs not to know each main column, and what a missing number should be.

A column that was hardly ever missing in training has no indicator for the networks to learn from.
Its missing cells get the value that moves the predictions least, which gives about their average.
"""

from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, FeatureType
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.columns.text import Text
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.intervals.unusual import (
    FEATURE_TOLERANCE,
    MainColumn,
    as_measurement,
    missing_cells,
)
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.ensemble import Ensemble

MAX_MEASURED_COLUMNS, MIN_MEASURED_IMPORTANCE = 20, 0.001
"""A column that matters less than this adds little to any error, and each one takes time."""
EFFECT_ROWS, MAX_EFFECT_CELLS = 256, 50_000
"""So many rows give an effect to within a tenth. A wide table gets fewer."""
TRIED_VALUES, FINE_STEPS = 9, 16
"""The networks try a few quantiles, and their outputs are interpolated in between."""
MAX_RARE_SHARE = 0.01
"""If more rows than this are unknown in a column, the held-out errors already allow for them."""


def learn_main_columns(
    table: EncodedTable,
    ensemble: Ensemble,
    importance: Array,
    times: Container[str],
    customers: str | None,
    engine: str,
) -> tuple[Encoder, list[MainColumn]]:
    """Return the encoder with its values for missing numbers, and the columns that matter.

    Unseen `customers` have intervals of their own.
    """
    encoder = table.encoder
    fold, columns, main = ensemble.folds[0], list[Any](encoder.columns), []
    rows = fold.held.inputs[: np.clip(MAX_EFFECT_CELLS // encoder.width, 8, EFFECT_ROWS)]

    def predictions(indices: list[int], features: Array) -> Array:
        """Return the predictions for the rows, once with each row of `features` put in."""
        changed = np.repeat(rows[None], len(features), axis=0)
        changed[:, :, indices] = features[:, None]
        networks, flat = fold.networks(ensemble.votes), changed.reshape(-1, rows.shape[1])
        predicted = ensemble.objective.predictions(mean_output(networks, flat, engine, 1))
        return predicted.reshape(len(features), len(rows), -1)

    (usual,) = predictions([], np.zeros((1, 0)))
    unit = np.abs(usual).max() or 1.0  # Squares of the predictions may overflow.
    for index in np.argsort(-importance, kind="stable")[:MAX_MEASURED_COLUMNS]:
        column = columns[index]
        if importance[index] < MIN_MEASURED_IMPORTANCE or column.name == customers:
            continue
        own, watched = encoder.feature_indices[column.name], list[int]()
        if measured := as_measurement(column):
            scale, steps = measured.scales[0], np.linspace(0, 1, TRIED_VALUES)
            values = np.interp(steps, np.linspace(0, 1, len(scale.edges)), scale.edges)
            tried = predictions(own, np.column_stack(measured.encoded(values)))
            changes = _between((tried - usual) / unit)
            best = int(np.square(changes).sum(axis=(1, 2)).argmin())
            change, unknown = changes[best], np.zeros(0)
            if not scale.has_missing:
                fill = msgspec.structs.replace(scale, fill=float(_between(values)[best]))
                columns[index] = msgspec.structs.replace(
                    measured, scales=(fill, *measured.scales[1:])
                )
        else:
            watched, unknown = _unknown_features(encoder, column, fold.held.inputs)
            hidden = np.zeros((1, encoder.width))
            hidden[0, watched], dependent = unknown, encoder.dependent_indices[column.name]
            change = (predictions(dependent, hidden[:, dependent])[0] - usual) / unit
        effect = np.sqrt(np.square(change).mean(axis=0)) * unit
        complete = not any(missing_cells(*pair).any() for pair in table.cells(column.name))
        marks = (*watched,), (*unknown.tolist(),)
        main.append(MainColumn(column.name, effect, complete, *marks, column.name in times))
    return msgspec.structs.replace(encoder, columns=tuple(columns)), main


def _between(values: Array) -> Array:
    """Interpolate finely along the first axis."""
    shares = np.arange(FINE_STEPS).reshape(1, -1, *[1] * (values.ndim - 1)) / FINE_STEPS
    fine = values[:-1, None] + shares * np.diff(values, axis=0)[:, None]
    return np.concatenate([fine.reshape(-1, *values.shape[1:]), values[-1:]])


def _unknown_features(encoder: Encoder, column: Column, inputs: Array) -> tuple[list[int], Array]:
    """Return the features that mark a rare unknown cell, and their values."""
    blank: Any = column.encode(Cells(Piece.of_frame(pa.table({"c": pa.nulls(1)})), "c"))
    read = [feature.type <= FeatureType.CODE for feature in column.features]
    own, blank = np.array(encoder.feature_indices[column.name])[read], np.ravel(blank)[read]
    # An unseen level has the code 0. Text and vectors are unknown only if they are missing.
    codes = own[np.isin(own, encoder.level_indices(column.name)) & (not isinstance(column, Text))]
    indices, values = (codes, np.zeros(len(codes))) if len(codes) else (own, blank)
    equal = np.abs(inputs[:, indices] - values).max(axis=1) < FEATURE_TOLERANCE
    kept = slice(None) if equal.mean() < MAX_RARE_SHARE else slice(0)
    return indices[kept].tolist(), values[kept]
