"""Learns target statistics so that no row's own target, and no held-out one, is in its features.

Each fold gets statistics of its own. Its training rows get those of the fold's other parts, and
all other rows those of the whole fold. The shipped ones are of all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, final

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.target_encoding import LevelMeans, TargetEncoding, TermScores
from deltaprop.engines.threads import one_blas_thread

PRIOR_ROWS = 5
"""A level's mean is drawn towards the overall one, as if by so many more rows."""
PENALTY = 2.0
"""Of the ridge regression on terms."""
MOST_TEXT_ROWS = 100_000


class Lesson(NamedTuple):
    """What the statistics are learned from."""

    targets: Array
    """(rows, a few), standardised."""
    weights: Array
    """Copies share the weight of one row."""
    parts: Array
    """A number for each row, which its copies and its group share; −1 for a validation row."""


class Fitter(ABC):
    """Has a sparse design, which a table turns into features."""

    def __init__(self, lesson: Lesson, design: Any) -> None:
        self._lesson, self._design = lesson, design
        self._everyone = np.flatnonzero((lesson.parts >= 0) & (lesson.weights > 0))
        self._scales: Array | float = 1.0
        values = self.values(self._everyone)
        spread = values[self._everyone].std(axis=0)
        self._scales = 1 / np.where(spread > 1e-6, spread, np.inf)
        self.out_of_fold = (values * self._scales).astype(np.float32)

    @abstractmethod
    def _tables(self, masks: list[Array]) -> list[Array]:
        """One for each set of rows."""

    @abstractmethod
    def statistic(self) -> TargetEncoding: ...

    def _shipped_table(self) -> Array:
        (table,) = self._tables([np.isin(np.arange(len(self._lesson.parts)), self._everyone)])
        return np.asarray(table * self._scales, np.float32)

    def values(self, train: Array) -> Array:
        """For every row, when networks train on these."""
        parts, known = self._lesson.parts, np.zeros(len(self._lesson.parts), bool)
        known[train] = True
        inner = [known & (parts == part) for part in np.unique(parts[train])]
        whole, *others = self._tables([known, *(known & ~rows for rows in inner)])
        values = self._design @ whole
        for rows, table in zip(inner, others, strict=True):
            values[rows] = self._design[rows] @ table
        return np.asarray(values * self._scales, np.float32)


@final
class MeansFitter(Fitter):
    """`kept` are the keys that count, and `pools` number those that share their statistics."""

    def __init__(
        self, lesson: Lesson, columns: tuple[str, ...], keys: Array, kept: Array, pools: Array
    ) -> None:
        self.columns, self._keys, self._pools = columns, kept, pools
        places = np.searchsorted(kept, keys).clip(max=len(kept) - 1)
        found, shape = (kept[places] == keys).astype(np.float32), (len(keys), pools.max() + 1)
        design = sparse.csr_array((found, pools[places], np.arange(len(keys) + 1)), shape)
        super().__init__(lesson, design)

    @classmethod
    def of(
        cls, lesson: Lesson, columns: tuple[str, ...], keys: Array, distinct: Array
    ) -> "MeansFitter | None":
        """Each mean is of at least five `distinct` rows, so rare pairs are pooled. −1 is no key."""
        seen, counts = np.unique(keys[distinct], return_counts=True)
        recurring = (counts > 1) & (seen >= 0)
        kept, pools = seen[recurring], _pooled(counts[recurring])
        if pools.max(initial=0) == 0:
            return None
        return cls(lesson, columns, keys, kept[pools >= 0], pools[pools >= 0])

    def _tables(self, masks: list[Array]) -> list[Array]:
        targets, weights, _ = self._lesson
        tables, by_key = [], self._design.T
        for mask in masks:
            counts = by_key @ (weights * mask)
            means = by_key @ (targets * (weights * mask)[:, None]) / (counts + PRIOR_ROWS)[:, None]
            # As if among all rows, so that it means the same in every fold.
            commonness = np.log1p(counts * len(self._everyone) / max(mask.sum(), 1))
            tables.append(np.column_stack([means, commonness]))
        return tables

    def statistic(self) -> LevelMeans:
        return LevelMeans(
            self.columns, self._keys.astype(np.float64), self._shipped_table()[self._pools]
        )


@final
class TermsFitter(Fitter):
    def __init__(self, lesson: Lesson, column: str, design: Any) -> None:
        self._column, self._solved = column, dict[bytes, Array]()
        super().__init__(lesson, design)

    def _tables(self, masks: list[Array]) -> list[Array]:
        """Folds share most of their inner sets of rows, and each is solved once."""
        keys = [np.packbits(mask).tobytes() for mask in masks]
        if new := {k: mask for k, mask in zip(keys, masks, strict=True) if k not in self._solved}:
            self._solved |= dict(zip(new, self._ridge(list(new.values())), strict=True))
        return [self._solved[key] for key in keys]

    def _ridge(self, masks: list[Array]) -> list[Array]:
        """All at once, by conjugate gradients."""
        rows = np.flatnonzero(np.any(masks, axis=0))
        rows = rows[:: -(-len(rows) // MOST_TEXT_ROWS)]
        design, (targets, weights, _) = self._design[rows], self._lesson
        each = np.repeat((np.array(masks) * weights).T[rows], targets.shape[1], 1).astype(
            np.float32
        )
        right = design.T @ (np.tile(targets[rows], len(masks)).astype(np.float32) * each)

        def product(vector: Array) -> Array:
            table = vector.reshape(right.shape)
            return np.asarray(design.T @ (design @ table * each) + PENALTY * table).ravel()

        system = linalg.LinearOperator((right.size,) * 2, product, dtype=np.float32)
        with one_blas_thread():
            solution, _ = linalg.cg(system, right.ravel(), rtol=2e-3, maxiter=60)
        return np.hsplit(solution.reshape(right.shape), len(masks))

    def statistic(self) -> TermScores:
        return TermScores((self._column,), self._shipped_table())


def _pooled(counts: Array) -> Array:
    """Numbers keys of one count at random, so that each number has enough rows. The rest get −1."""
    pools, random = np.full(len(counts), -1), np.random.default_rng(len(counts))
    for count in range(1, MIN_SHARED_ROWS + 1):
        alike = random.permutation(np.flatnonzero(counts.clip(max=MIN_SHARED_ROWS) == count))
        together = -(-MIN_SHARED_ROWS // count)
        numbers = np.repeat(np.arange(len(alike) // together), together)
        pools[alike[: len(numbers)]] = pools.max(initial=-1) + 1 + numbers
    return pools


def values_for(fitters: Sequence[Fitter], train: Array) -> Array:
    return np.hstack([fitter.values(train) for fitter in fitters])
