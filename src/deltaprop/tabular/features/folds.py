"""Which rows each member trains on, and which it is scored on."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.errors import InputError

DEFAULT_FOLDS = 5
"""Each network then learns from four fifths of the rows, and the fit stays quick."""
MAX_HELD_OUT_ROWS, MAX_HELD_OUT_OUTPUTS = 100_000, 2_000_000
"""More held-out rows in a fold would cost memory, and hardly sharpen the score."""

Splits: TypeAlias = list[tuple[Array, Array]]
"""Each split is the rows to train on, and the rows to hold out."""


class Fold(NamedTuple):
    train: Array
    held: Array
    """The held-out rows are in random order."""
    size: int
    """This is the number of training rows, where duplicates count once."""
    rest: Array = np.arange(0)
    """These held-out rows are not scored, since there was no room for their outputs."""
    encodings: tuple[list[int], Array] | None = None
    """These are the indices of the target encodings, and the fold's own values for every row."""

    def take(self, samples: Samples, rows: Array) -> Samples:
        """Return some rows as this fold's networks see them."""
        some = samples.take(rows)
        if self.encodings:
            some.inputs[:, self.encodings[0]] = self.encodings[1][rows]
        return some


def stratified(
    samples: Samples, groups: Array, count: int, random: np.random.RandomState
) -> Splits:
    """Groups are taken in turn in the order of their target, to spread a rare class evenly."""
    rows, targets = np.flatnonzero(samples.row_weights > 0), samples.targets
    _, first, indices = np.unique(groups[rows], return_index=True, return_inverse=True)
    shuffled, count = random.permutation(len(first)), min(count, len(first))
    y = targets.reshape(len(targets), -1)[rows[first], 0]
    ranks = np.argsort(shuffled[np.argsort(y[shuffled], kind="stable")])[indices]
    order = np.argsort(ranks, kind="stable")
    rows, folds = rows[order], ranks[order] % count
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(count)]


def by_splitter(cv: Any, X: Any, samples: Samples, groups: Array | None) -> Splits:
    y = samples.targets.reshape(len(samples.targets), -1)[:, 0]
    given = check_cv(cv).split(X if hasattr(X, "shape") else y, y, groups)
    # If not all are trained, as under a time limit, the largest should be.
    return sorted(given, key=lambda split: -len(split[0]))


def by_groups(groups: Array, count: int) -> Splits:
    if (distinct := len(set(groups.tolist()))) < 2:
        raise InputError(f"{argument('groups')} has only one group, so no rows can be held out.")
    return list(GroupKFold(min(count, distinct)).split(groups, None, groups))


def folds_from(
    splits: Splits, samples: Samples, duplicates: Array, outputs: int, random: np.random.RandomState
) -> list[Fold]:
    """Check the splits, and make folds of them without the rows of weight 0."""
    rows, counted, folds = len(samples.targets), samples.row_weights > 0, []
    for number, split in enumerate(splits):
        try:
            train, held = (
                np.arange(rows)[np.asarray(part)] if len(part) else np.arange(0) for part in split
            )
        except IndexError as error:
            raise InputError(
                f"Split {number} of cv does not fit a table of {rows} rows: {error}"
            ) from None
        train, held = train[counted[train]], held[counted[held]]
        if np.isin(held, train).any():
            raise InputError(
                f"Split {number} of cv has a row among both its training and its test rows."
            )
        if len(train) and len(held):
            room = min(MAX_HELD_OUT_ROWS, MAX_HELD_OUT_OUTPUTS // outputs)
            held, rest = np.split(random.permutation(held), [room])
            size = int(np.count_nonzero(np.bincount(duplicates[train])))
            folds.append(Fold(train, held, size, rest))
    if not folds:
        raise InputError("No split of the rows leaves some to train on and some to hold out.")
    return folds
