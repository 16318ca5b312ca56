"""Learns target encodings so that no row's own target, and no held-out one, is in its features.

Each fold has encodings of its own. A training row gets those that were learned from the fold's
other inner splits, and every other row gets those of the whole fold. The model keeps the encodings
of all rows.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, final

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.target_encoding import LevelMeans, TargetEncoding, TermScores
from deltaprop.engines.threads import one_blas_thread

LEVEL_PRIOR_ROWS = 5
"""A level's mean is drawn towards the overall one, as if by so many rows, against noise."""
TERM_PENALTY = 2.0
"""This penalty of the ridge regression on terms was tuned on real tables with text."""
MAX_TEXT_ROWS = 100_000
"""The ridge regression learns from at most so many rows, which bounds its time."""


class EncodingTargets(NamedTuple):
    """What target encodings are learned from."""

    targets: Array
    """These are a few standardised columns of numbers."""
    weights: Array
    """Duplicates share the weight of one row."""
    splits: Array
    """This numbers the inner split that holds each row out. A validation row has −1."""
    training_rows: Array


class Fitter(ABC):
    """A target encoding is a sparse design matrix, times a table that is learned."""

    def __init__(self, data: EncodingTargets, design: Any) -> None:
        self._data, self._design = data, design
        self._training_rows = data.training_rows
        self._scales: Array | float = 1.0
        values = self.values(self._training_rows)
        spread = values[self._training_rows].std(axis=0)
        self._scales = 1 / np.where(spread > 1e-6, spread, np.inf)

    def out_of_fold(self) -> Array:
        """Return every row's encoding. It is as long as the table, so it is not kept."""
        return self.values(self._training_rows)

    @abstractmethod
    def _tables(self, masks: list[Array]) -> list[Array]:
        """Learn one table from each set of rows."""

    @abstractmethod
    def encoding(self) -> TargetEncoding: ...

    def _final_table(self) -> Array:
        (table,) = self._tables([np.isin(np.arange(len(self._data.splits)), self._training_rows)])
        return np.asarray(table * self._scales, np.float32)

    def values(self, train: Array) -> Array:
        """Return the encoding of every row, for networks that train on the rows `train`."""
        splits, known = self._data.splits, np.zeros(len(self._data.splits), bool)
        known[train] = True
        inner = [known & (splits == split) for split in np.unique(splits[train])]
        whole, *others = self._tables([known, *(known & ~rows for rows in inner)])
        values = self._design @ whole
        for rows, table in zip(inner, others, strict=True):
            values[rows] = self._design[rows] @ table
        return np.asarray(values * self._scales, np.float32)


@final
class MeansFitter(Fitter):
    """`kept` are the keys that count, and `pools` number those that share their means."""

    def __init__(
        self,
        data: EncodingTargets,
        columns: tuple[str, ...],
        keys: Array,
        kept: Array,
        pools: Array,
    ) -> None:
        self.columns, self._keys, self._pools = columns, kept, pools
        indices = np.searchsorted(kept, keys).clip(max=len(kept) - 1)
        rows = np.flatnonzero(kept[indices] == keys).astype(np.int32)
        entries = np.ones(len(rows), bool), (rows, pools[indices[rows]].astype(np.int32))
        design = sparse.csr_array(entries, (len(keys), pools.max() + 1))
        super().__init__(data, design)

    @classmethod
    def of(
        cls, data: EncodingTargets, columns: tuple[str, ...], keys: Array, distinct: Array
    ) -> "MeansFitter | None":
        """Each mean is of at least five `distinct` rows, so rare pairs are pooled. −1 is no key."""
        seen, counts = np.unique(keys[distinct], return_counts=True)
        recurring = (counts > 1) & (seen >= 0)
        kept, pools = seen[recurring], _pooled(counts[recurring])
        if pools.max(initial=0) == 0:
            return None
        return cls(data, columns, keys, kept[pools >= 0], pools[pools >= 0])

    def _tables(self, masks: list[Array]) -> list[Array]:
        targets, weights = self._data[:2]
        tables, by_key = [], self._design.T
        for mask in masks:
            counts = by_key @ (weights * mask)
            means = (
                by_key
                @ (targets * (weights * mask)[:, None])
                / (counts + LEVEL_PRIOR_ROWS)[:, None]
            )
            # The count is scaled to all rows, so that it means the same in every fold.
            frequency = np.log1p(counts * len(self._training_rows) / max(mask.sum(), 1))
            tables.append(np.column_stack([means, frequency]))
        return tables

    def encoding(self) -> LevelMeans:
        table = self._final_table()[self._pools]
        return LevelMeans(self.columns, self._keys.astype(np.float64), table)


@final
class TermsFitter(Fitter):
    def __init__(self, data: EncodingTargets, column: str, design: Any) -> None:
        self._column, self._solved = column, dict[bytes, Array]()
        super().__init__(data, design)

    def _tables(self, masks: list[Array]) -> list[Array]:
        """Folds share most of their inner sets of rows, and each is solved once."""
        keys = [np.packbits(mask).tobytes() for mask in masks]
        if new := {k: mask for k, mask in zip(keys, masks, strict=True) if k not in self._solved}:
            self._solved |= dict(zip(new, self._ridge(list(new.values())), strict=True))
        return [self._solved[key] for key in keys]

    def _ridge(self, masks: list[Array]) -> list[Array]:
        """Solve for all the sets of rows at once, by conjugate gradients."""
        rows = np.flatnonzero(np.any(masks, axis=0))
        rows = rows[:: -(-len(rows) // MAX_TEXT_ROWS)]
        design, (targets, weights) = self._design[rows], self._data[:2]
        by_mask = (np.array(masks) * weights).T[rows].astype(np.float32)
        each = np.repeat(by_mask, targets.shape[1], 1)
        right = design.T @ (np.tile(targets[rows], len(masks)).astype(np.float32) * each)

        def product(vector: Array) -> Array:
            table = vector.reshape(right.shape)
            return np.asarray(design.T @ (design @ table * each) + TERM_PENALTY * table).ravel()

        system = linalg.LinearOperator((right.size,) * 2, product, dtype=np.float32)
        with one_blas_thread():
            solution, _ = linalg.cg(system, right.ravel(), rtol=2e-3, maxiter=60)
        return np.hsplit(solution.reshape(right.shape), len(masks))

    def encoding(self) -> TermScores:
        return TermScores((self._column,), self._final_table())


def _pooled(counts: Array) -> Array:
    """Pool rare keys of the same count at random, until each pool has enough rows.

    Return each key's pool, or −1 for a key that is left over.
    """
    pools, random = np.full(len(counts), -1), np.random.default_rng(len(counts))
    for count in range(1, MIN_SHARED_ROWS + 1):
        alike = random.permutation(np.flatnonzero(counts.clip(max=MIN_SHARED_ROWS) == count))
        together = -(-MIN_SHARED_ROWS // count)
        numbers = np.repeat(np.arange(len(alike) // together), together)
        pools[alike[: len(numbers)]] = pools.max(initial=-1) + 1 + numbers
    return pools
