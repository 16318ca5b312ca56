"""Which rows each member trains on, and which it is judged on."""

from collections.abc import Iterable

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.members import Fold

FOLDS = 5


def dealt(targets: Array, count: int, random: np.random.RandomState) -> list[tuple[Array, Array]]:
    """Dealt like cards in the order of the target, so that even a rare class is spread evenly."""
    shuffled = random.permutation(len(targets))
    ranked = shuffled[np.argsort(targets.reshape(len(targets), -1)[shuffled, 0], kind="stable")]
    count = min(count, len(ranked))
    return [
        (np.delete(ranked, slice(fold, None, count)), ranked[fold::count]) for fold in range(count)
    ]


def folds_from(
    splits: Iterable[tuple[Array, Array]],
    rows: int,
    counted: Array | None,
    outputs: int,
    random: np.random.RandomState,
) -> list[Fold]:
    """Checked, without the rows that are not `counted`, and with bounded held-out outputs."""
    folds = []
    for number, split in enumerate(splits):
        try:
            train, held = (
                np.arange(rows)[np.asarray(part)] if len(part) else np.arange(0) for part in split
            )
        except IndexError as error:
            raise ValueError(
                f"Split {number} of cv does not fit a table of {rows} rows: {error}"
            ) from None
        if counted is not None:
            train, held = train[counted[train]], held[counted[held]]
        if np.isin(held, train).any():
            raise ValueError(
                f"Split {number} of cv has a row among both its training and its test rows."
            )
        if len(train) and len(held):
            folds.append(
                Fold(train, random.permutation(held)[: min(100_000, 2_000_000 // outputs)])
            )
    if not folds:
        raise ValueError("No split of the rows leaves some to train on and some to hold out.")
    return folds
