"""Finds duplicate rows: those that are the same, or the same but for one column.

A duplicate among the training rows would make a held-out row look easy. But rows also repeat by
chance, where columns have few values, and then new rows will repeat them too. So a repeat counts
only if independent columns would seldom give it. A near duplicate needs more evidence, because real
columns are far from independent: rare measured values in common, or a table that is repeated
throughout.
"""

from functools import cached_property
from typing import final

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.text import Text
from deltaprop.columns.vector import Vector
from deltaprop.engines.interface import Samples

MAX_CHANCE_REPEATS = 0.1
"""A repeat is a duplicate if chance would give fewer rows like it than this."""
MAX_DUPLICATES = 20
"""With more repeats on average, the table has few distinct rows, and new ones will repeat them."""
MAX_GROUP_SHARE, MIN_GROUPS = 0.1, 5
"""Duplicates share a fold, so their groups must be small and many enough to fill the folds."""
MIN_TARGETS_PER_REPEAT, MAX_DISTINCT_SHARE = 10, 0.6
"""Features that come with many targets repeat by chance, but not often with the same target."""
REPEATED_TABLE_SHARE = 0.95
"""If nearly every row has a near duplicate, the whole table was repeated."""
RARE_VALUE_SHARE, MIN_EVIDENCE = 0.01, 2
"""Two rare measured values in common, or one that hardly any other row has, are no accident."""
MIN_NOTED_DUPLICATES = 0.05
"""A smaller share of duplicates hardly moves a score, so the summary does not mention it."""
MAX_EVIDENCE_COLUMNS = 50
"""More measured columns than this add time, and no more evidence."""


def row_hashes(values: Array, salt: int = 0) -> Array:
    """Hash float32 or int32 rows. Hashes of other columns, with other salts, can be added on."""
    total = np.zeros(len(values), np.uint64)
    for number, column in enumerate(values.reshape(len(values), -1).T, 1 + (salt << 20)):
        offset = np.uint64(number * 0x9E3779B97F4A7C15 % 2**64)
        bits = (column + 0).view(np.uint32).astype(np.uint64) + offset
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # As in SplitMix64.
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(factor)
        total += bits ^ (bits >> np.uint64(31))
    return total


def find_duplicates(encoder: Encoder, samples: Samples) -> Array | None:
    """Return a number for each row, which its duplicates share, or None if there are none."""
    table, rows = _HashedTable(encoder, samples), len(samples.targets)
    exact = table.exact_links()
    for links in (exact + table.near_links(), exact):
        if not links:
            return None
        sources, sinks = map(np.concatenate, zip(*links, strict=True))
        graph = coo_array((np.ones(len(sources), bool), (sources, sinks)), (rows, rows))
        count, groups = connected_components(graph, directed=False)
        if np.bincount(groups).max() <= max(
            rows * MAX_GROUP_SHARE, MAX_DUPLICATES * (links is exact)
        ):
            return groups if MIN_GROUPS <= count < rows else None
    return None


def exact_duplicates(hashes: Array) -> Array:
    """Number the rows as `find_duplicates` does, where only their hashes can be compared."""
    repeats = _Repeats(hashes)
    by_chance = repeats.sizes > MAX_DUPLICATES
    return np.where(by_chance, np.arange(len(hashes)), repeats.first[repeats.sets])


@final
class _Repeats:
    """The sets of rows that have one hash."""

    def __init__(self, hashes: Array) -> None:
        _, self.first, self.sets, counts = np.unique(hashes, True, True, True)
        self.sizes, self.count = counts[self.sets], len(counts)
        self.possible = (self.sizes > 1) & (len(hashes) <= MAX_DUPLICATES * self.count)

    @classmethod
    def of(cls, hashes: Array) -> "_Repeats | None":
        return None if np.diff(np.sort(hashes)).all() else cls(hashes)

    def links(self, chosen: Array) -> list[tuple[Array, Array]]:
        rows = np.flatnonzero(chosen)
        return [(rows, self.first[self.sets[rows]])] if len(rows) else []


@final
class _HashedTable:
    def __init__(self, encoder: Encoder, samples: Samples) -> None:
        hashes = {
            column: row_hashes(samples.inputs[:, encoder.feature_indices[column.name]], salt)
            for salt, column in enumerate(encoder.used, 1)
        }
        # A row's number, or the time when it was logged, would hide its duplicates.
        kept = [c for c in hashes if c.is_measured or isinstance(c, Text) or _Repeats.of(hashes[c])]
        if len(kept) <= 2 and not any(isinstance(c, Text | Vector) for c in kept):
            kept = list(hashes)  # So few plain columns would repeat by chance.
        self._measured, self._columns = [c.is_measured for c in kept], [hashes[c] for c in kept]
        self._free_form = [hashes[c] for c in kept if isinstance(c, Text | Vector)]
        self._features, self._target = np.sum(self._columns, axis=0), row_hashes(samples.targets)
        self._rows, self._numeric_target = len(samples.targets), samples.targets.ndim == 2

    @cached_property
    def _counts(self) -> list[Array]:
        """For each column, this counts the rows that share each cell's value."""
        return [_Repeats(column).sizes.astype(np.float32) for column in self._columns]

    @cached_property
    def _log_chance(self) -> Array:
        return np.asarray(sum(np.log(counts / self._rows, dtype=float) for counts in self._counts))

    def exact_links(self) -> list[tuple[Array, Array]]:
        if not (alike := _Repeats.of(self._features)):
            return []
        same = _Repeats(self._features + self._target)
        unlikely = self._log_chance + np.log(alike.count) < np.log(MAX_CHANCE_REPEATS)
        targets = np.bincount(alike.sets[same.first])[alike.sets]
        often = self._numeric_target and same.count < MAX_DISTINCT_SHARE * self._rows
        with_target = often & (targets > MIN_TARGETS_PER_REPEAT)
        # However often it comes, a measured row that always has one target is a duplicate.
        always = any(self._measured) and same.count == alike.count
        # Chance seldom repeats a text or a vector, or a measurement together with its target.
        for column in self._free_form:
            unlikely |= _Repeats(column).sizes <= MAX_DUPLICATES
        unlikely |= always and self._rows <= MAX_DUPLICATES * alike.count
        possible = alike.sizes > 1 if always else alike.possible
        return alike.links(possible & unlikely) + same.links(same.possible & with_target)

    def near_links(self) -> list[tuple[Array, Array]]:
        evident, unlikely, repeated = [], [], np.zeros(self._rows, bool)
        for left_out, column in enumerate(self._columns if len(self._columns) > 2 else ()):
            if not (near := _Repeats.of(self._features + self._target - column)):
                continue
            chance = self._log_chance - np.log(self._counts[left_out] / self._rows)
            seldom = near.possible & (chance + np.log(near.count) < np.log(MAX_CHANCE_REPEATS))
            repeated |= seldom
            unlikely += near.links(seldom)
            seldom[seldom] = (
                self._evidence(np.flatnonzero(seldom), near.sizes, left_out) >= MIN_EVIDENCE
            )
            evident += near.links(seldom)
        return unlikely if repeated.mean() > REPEATED_TABLE_SHARE else evident

    @cached_property
    def _measured_counts(self) -> tuple[Array, Array]:
        """These are the measured columns' indices, with −1 for the target, and their counts."""
        numbers = np.flatnonzero(self._measured).tolist()[:MAX_EVIDENCE_COLUMNS]
        counts = [self._counts[number] for number in numbers]
        if self._numeric_target:
            numbers, counts = [*numbers, -1], [*counts, _Repeats(self._target).sizes]
        return np.array(numbers), np.array(counts).reshape(len(numbers), self._rows)

    def _evidence(self, rows: Array, sizes: Array, left_out: int) -> Array:
        """A rare value counts once, and twice if hardly any row but the duplicates has it."""
        numbers, counts = self._measured_counts
        counts = counts[:, rows][numbers != left_out]
        points = np.where(counts <= 2 * sizes[rows], 2, counts <= self._rows * RARE_VALUE_SHARE)
        return np.asarray(points.sum(axis=0))
