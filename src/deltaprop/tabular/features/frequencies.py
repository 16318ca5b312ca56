"""Expands a table of counts, whose weights say how often each kind of row occurred.

Holding out a whole row of such a table would hold out every case of its label for those features,
and the networks would learn the opposite from the other rows.
"""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.data.source import TrainingPiece
from deltaprop.tabular.features.duplicates import row_hashes
from deltaprop.tabular.features.table import EncodedTable

MIN_CONFLICTING_SHARE, MIN_UNIQUE_SHARE = 0.5, 0.9
"""In a table of counts most features come with several targets, and each pair is listed once."""
MIN_ROWS_PER_TARGET = 4
"""Counts are of a few classes or ratings. Measured targets all differ, and show nothing."""
MAX_EXPANDED_ROWS = 20_000
"""Past so many rows, each stands for several cases, which keeps the fit quick."""


def repeats_of(table: EncodedTable, piece_weights: list[Array]) -> Array | None:
    """Return how often to repeat each row, or None if this is no table of counts."""
    counted, weights = table.samples.take(table.counted), np.concatenate(piece_weights)
    features, targets = row_hashes(counted.inputs), row_hashes(counted.targets, salt=1)
    _, sets, sizes = np.unique(features, return_inverse=True, return_counts=True)
    many_targets = len(np.unique(targets)) * MIN_ROWS_PER_TARGET > len(targets)
    if (
        np.mean(sizes[sets] > 1) < MIN_CONFLICTING_SHARE
        or len(np.unique(features + targets)) < MIN_UNIQUE_SHARE * len(features)
        or (table.objective.labels is None and many_targets)
    ):
        return None
    # Shares do not tell the number of cases, so they are taken to be of many.
    cases = MAX_EXPANDED_ROWS if (weights % 1).any() else min(weights.sum(), MAX_EXPANDED_ROWS)
    repeats = np.ceil(weights * cases / weights.sum() - 1e-9).clip(min=1).astype(int)
    return repeats if repeats.max() > 1 else None


def repeated(piece: TrainingPiece, repeats: Array) -> TrainingPiece:
    """Repeat the rows of a piece whose targets have been read, and share out their weights."""
    rows, features = np.repeat(np.arange(len(repeats)), repeats), piece.features
    features = features._replace(
        table=features.table.take(rows), lines=np.take(features.lines, rows)
    )
    weights = np.asarray(piece.weights) / repeats
    return TrainingPiece(features, np.asarray(piece.target)[rows], weights[rows])
