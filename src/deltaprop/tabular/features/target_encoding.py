"""Proposes features that come from the target: for text, identifiers and wide categories."""

import heapq
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.target_encoding import level_keys
from deltaprop.columns.text import Text
from deltaprop.engines.threads import one_blas_thread
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.features.cross_fitting import (
    EncodingTargets,
    Fitter,
    MeansFitter,
    TermsFitter,
)
from deltaprop.tabular.features.folds import Splits
from deltaprop.tabular.features.identifiers import numbers_with_levels
from deltaprop.tabular.features.table import EncodedTable

MAX_NARROW_LEVELS = 20
"""A network learns so many levels well by itself. Wider categories get target encodings."""
MAX_ENCODED_COLUMNS, MAX_PAIRED_COLUMNS, MAX_PAIRS, MAX_ENCODING_FEATURES = 20, 16, 30, 120
"""Each encoding is as long as the table and is learned for every fold, so they are limited."""
MAX_TEXT_TARGETS, MAX_LEVEL_TARGETS = 32, 8
"""More classes or outputs are projected at random onto so many, to keep the rows narrow."""
CLEAR_EVIDENCE, WEAK_EVIDENCE = 3, 1
"""These are standard errors. Pairs need only the second once a wide column has shown the first."""


def candidate_features(
    table: EncodedTable, splits: Splits, schema: Schema, with_means: bool
) -> list[Callable[[], EncodedTable]]:
    """Return functions that make the table with ever more features, starting from the plainest.

    Text has its encoding in all of them. The time, a declared number and a monotone one are never
    identifiers.
    """
    if not splits:
        return [lambda: table]
    encoder, data = table.encoder, _targets(table, splits, MAX_LEVEL_TARGETS)
    only_numbers = {schema.time, *schema.roles.kinds, *encoder.monotone}
    identifiers, continuous = numbers_with_levels(table, data, only_numbers)
    table = table.without_common_values(continuous)
    terms: list[Fitter] = []
    for name in (column.name for column in encoder.used if isinstance(column, Text)):
        parts = [c.term_weights(cells) for c, cells in table.cells(name) if isinstance(c, Text)]
        design = sparse.vstack(parts, "csr")
        terms.append(TermsFitter(_targets(table, splits, MAX_TEXT_TARGETS), name, design))
    candidates: list[Callable[[], EncodedTable]] = [partial(table.with_features, {}, terms)]
    if identifiers:
        candidates.append(partial(table.with_features, identifiers, terms))
    if with_means and (means := _level_means(table.with_features(identifiers, []), data)):
        candidates.append(partial(table.with_features, identifiers, [*terms, *means]))
    return candidates


def _targets(table: EncodedTable, splits: Splits, most: int) -> EncodingTargets:
    samples, counted = table.samples, table.counted
    numbers = np.full(len(table.duplicates), -1)
    for number, (_, held) in enumerate(splits):
        numbers[held] = number
    weights = samples.row_weights / np.bincount(table.duplicates)[table.duplicates]
    weights *= len(table.distinct) / weights[counted].sum()
    targets = table.objective.numeric_targets(samples.targets)
    if targets.shape[1] > most:
        mixing = np.random.default_rng(0).normal(size=(targets.shape[1], most))
        targets = sparse.csr_array(targets) @ mixing
    targets = targets - np.average(targets[counted], 0, weights[counted])
    scale = np.sqrt(np.mean(targets[counted] ** 2)) or 1
    return EncodingTargets(
        targets / scale, weights, numbers, np.flatnonzero((numbers >= 0) & (weights > 0))
    )


def _level_means(table: EncodedTable, data: EncodingTargets) -> list[Fitter]:
    """Encode the wide categories that tell something, and the pairs that add most to them."""
    encoder, inputs, rows = table.encoder, table.samples.inputs, table.distinct
    wide = {name for name in encoder.code_indices if encoder.levels(name) > MAX_NARROW_LEVELS}
    if not wide:
        return []

    def is_common(name: str) -> Array:
        codes = level_keys(encoder, (name,), inputs)
        counts = np.bincount(codes[rows], minlength=codes.max() + 1)
        return np.asarray((codes > 0) & (counts[codes] >= MIN_SHARED_ROWS))

    common = {name: is_common(name) for name in encoder.code_indices}

    def fitter(*names: str) -> MeansFitter | None:
        known = np.all([common[name] for name in names], axis=0)
        keys = np.where(known, level_keys(encoder, names, inputs), -1)
        return MeansFitter.of(data, names, keys, rows)

    def strongest(
        fitters: Iterable[MeansFitter | None], targets: Array, least: float, most: int
    ) -> list[MeansFitter]:
        """Each fitter is as long as the table, so the weaker ones are let go as they come."""
        scored = ((_evidence(f.out_of_fold()[rows, :-1], targets), f) for f in fitters if f)
        return [f for z, f in heapq.nlargest(most, scored, key=lambda each: each[0]) if z > least]

    targets = data.targets[rows]
    singles = strongest(map(fitter, common), targets, CLEAR_EVIDENCE, MAX_ENCODED_COLUMNS)
    chosen: list[Fitter] = [each for each in singles if each.columns[0] in wide]
    known = np.column_stack([np.ones(len(rows)), *(each.out_of_fold()[rows] for each in singles)])
    with one_blas_thread():
        residuals = targets - known @ np.linalg.lstsq(known, targets)[0]
    # A pair may tell much where neither of its columns does.
    names = [*dict.fromkeys([*(each.columns[0] for each in singles), *common])]
    pairs = (
        fitter(*pair) for pair in combinations(names[:MAX_PAIRED_COLUMNS], 2) if wide & {*pair}
    )
    chosen += strongest(pairs, residuals, WEAK_EVIDENCE if chosen else CLEAR_EVIDENCE, MAX_PAIRS)
    return chosen[: MAX_ENCODING_FEATURES // (targets.shape[1] + 1)]


def _evidence(features: Array, targets: Array) -> float:
    """Return the covariance of the features and the targets, in standard errors."""
    products = ((features - features.mean(axis=0)) * targets).sum(axis=1)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) or 1))
