"""Chooses the features that come from the target: for text, identifiers and wide categories."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.number import Number
from deltaprop.columns.target_encoding import level_keys
from deltaprop.columns.text import Text
from deltaprop.engines.threads import one_blas_thread
from deltaprop.tabular.cross_fitting import Fitter, Lesson, MeansFitter, TermsFitter
from deltaprop.tabular.encoded import Encoded
from deltaprop.tabular.folds import Splits
from deltaprop.tabular.plans import FAST
from deltaprop.tabular.runner import Entry, Runner

WIDE = 20
"""A category with more levels gets target statistics."""
MOST_COLUMNS, MOST_PAIRS, MOST_FEATURES = 20, 30, 120
MOST_TEXT_TARGETS, MOST_LEVEL_TARGETS = 32, 8
TRIAL_ROWS, MOST_TRAINING_ROWS = 6000, 40_000


def enriched(table: Encoded, splits: Splits, seed: int, with_means: bool = True) -> Encoded:
    """Text always gets its statistics. The rest stay if a trial on held-out rows favours them."""
    splits, encoder = list(splits), table.encoder
    texts = [column.name for column in encoder.used if isinstance(column, Text)]
    lesson = _lesson(table, splits, MOST_LEVEL_TARGETS)
    identifiers = dict(_identifiers(table, lesson))
    if not (
        texts or identifiers or any(encoder.levels(name) > WIDE for name in encoder.feature_indices)
    ):
        return table
    terms: list[Fitter] = []
    for name in texts:
        parts = [c.term_weights(cells) for c, cells in table.cells(name) if isinstance(c, Text)]
        design = sparse.vstack(parts, "csr")
        terms.append(TermsFitter(_lesson(table, splits, MOST_TEXT_TARGETS), name, design))
    choices = [table.with_features({}, terms)]
    if identifiers:
        choices.append(table.with_features(identifiers, terms))
    if with_means and (means := _means(choices[-1], lesson)):
        choices.append(table.with_features(identifiers, [*terms, *means]))
    return _best(choices, splits, seed)


def _lesson(table: Encoded, splits: list[tuple[Array, Array]], most: int) -> Lesson:
    samples, counted = table.samples, table.counted
    parts = np.full(len(table.copies), -1)
    for part, (_, held) in enumerate(splits):
        parts[held] = part
    weights = samples.row_weights / np.bincount(table.copies)[table.copies]
    weights *= len(table.distinct) / weights[counted].sum()
    targets = table.fit.objective.numeric_targets(samples.targets)
    if targets.shape[1] > most:
        mixing = np.random.default_rng(0).normal(size=(targets.shape[1], most))
        targets = sparse.csr_array(targets) @ mixing
    targets = targets - np.average(targets[counted], 0, weights[counted])
    return Lesson(targets / (np.sqrt(np.mean(targets[counted] ** 2)) or 1), weights, parts)


def _identifiers(table: Encoded, lesson: Lesson) -> Iterator[tuple[str, Array]]:
    """Whole numbers that recur, and whose targets jump from one to the next. With their levels."""
    rows, found = table.distinct, []
    for column in table.encoder.used:
        if type(column) is not Number or column.fractional or column.name == table.fit.time:
            continue
        if len(column.scales[0].edges) <= WIDE:
            continue
        values = table.values(column.name)[rows]
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        kept = (counts > 1) & (np.abs(levels) < 2**62)
        if kept.sum() <= WIDE or counts[kept].sum() < len(rows) / 4 or (levels[kept] % 1).any():
            continue
        if (evidence := _roughness(lesson.targets[rows], places, counts, kept)) > 3:
            found.append((evidence, column.name, levels[kept & (counts >= MIN_SHARED_ROWS)]))
    best = sorted(found, key=lambda each: -each[0])[:MOST_COLUMNS]
    return ((name, levels) for _, name, levels in best if len(levels) > 2)


def _roughness(targets: Array, places: Array, counts: Array, kept: Array) -> float:
    """By how many standard errors neighbouring levels' means differ more than by chance.

    It is 0 if they differ much less than far-apart levels do, as those of a measurement would.
    """
    means = np.column_stack([np.bincount(places, each) for each in targets.T]) / counts[:, None]
    within = np.square(targets - means[places]).sum() / (len(targets) - len(counts))
    means, counts = means[kept], counts[kept]
    chance = 1 / counts[1:] + 1 / counts[:-1]
    steps = np.square(np.diff(means, axis=0)).sum(axis=1) - within * chance
    overall = np.average(np.square(means).sum(axis=1) - within / counts, weights=counts)
    if np.average(steps, weights=1 / chance) < overall / 4:
        return 0.0
    return float(np.mean(steps / chance) / (within + 1e-9) * np.sqrt(len(steps) / 3))


def _means(table: Encoded, lesson: Lesson) -> list[Fitter]:
    """Of the wide categories that tell something, and of the pairs that add most to them."""
    encoder, inputs, rows = table.encoder, table.samples.inputs, table.distinct

    def is_common(name: str) -> Array:
        codes = level_keys(encoder, (name,), inputs)
        return np.asarray(
            (codes > 0)
            & (np.bincount(codes[rows], minlength=codes.max() + 1)[codes] >= MIN_SHARED_ROWS)
        )

    common = {name: is_common(name) for name in encoder.code_indices}

    def fitter(*names: str) -> MeansFitter | None:
        known = np.all([common[name] for name in names], axis=0)
        return MeansFitter.of(
            lesson, names, np.where(known, level_keys(encoder, names, inputs), -1), rows
        )

    def strongest(
        fitters: Iterable[MeansFitter | None], left: Array, least: float, most: int
    ) -> list[MeansFitter]:
        """Each is as long as the table, so the weaker ones are let go as they come."""
        scored = ((_evidence(f.out_of_fold[rows, :-1], left), f) for f in fitters if f)
        return [f for z, f in heapq.nlargest(most, scored, key=lambda each: each[0]) if z > least]

    if not any(encoder.levels(name) > WIDE for name in encoder.code_indices):
        return []
    singles = strongest(map(fitter, encoder.code_indices), lesson.targets[rows], 3, MOST_COLUMNS)
    wide = [each for each in singles if encoder.levels(each.columns[0]) > WIDE]
    known = np.column_stack([np.ones(len(rows)), *(each.out_of_fold[rows] for each in singles)])
    with one_blas_thread():
        left = lesson.targets[rows] - known @ np.linalg.lstsq(known, lesson.targets[rows])[0]
    # A pair may tell much where neither of its columns does.
    names = [*dict.fromkeys([*(each.columns[0] for each in singles), *encoder.code_indices])]
    pairs = [p for p in combinations(names[:16], 2) if max(map(encoder.levels, p)) > WIDE]
    chosen = [
        *wide,
        *strongest((fitter(*pair) for pair in pairs), left, 1 if wide else 3, MOST_PAIRS),
    ]
    return [*chosen[: MOST_FEATURES // (lesson.targets.shape[1] + 1)]]


def _evidence(features: Array, targets: Array) -> float:
    """That they go together, in standard errors."""
    products = ((features - features.mean(axis=0)) * targets).sum(axis=1)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) or 1))


def _best(choices: list[Encoded], splits: list[tuple[Array, Array]], seed: int) -> Encoded:
    """Small networks try each. A richer one must win by more than chance would give."""
    if len(choices) == 1:
        return choices[0]
    table, losses = choices[0], []
    needed = np.searchsorted(np.cumsum([len(held) for _, held in splits]), TRIAL_ROWS) + 1
    trials = splits[:needed]
    if table.fit.time:  # Statistics that hold within a period can mislead after it.
        counted = table.counted
        times = table.values(table.fit.time)[counted]
        later = times > np.nanquantile(times, 0.8)
        trials = [*trials[:-1], (counted[~later], counted[later])] if later.any() else trials
    trials = [(train[:: -(-len(train) // MOST_TRAINING_ROWS)], held) for train, held in trials]
    for choice in choices:
        runner = Runner(choice, seed)
        folds = choice.folds(trials, np.random.RandomState(seed))
        entries = [Entry(FAST, fold, (10**8, i)) for i, fold in enumerate(folds)]
        trained = runner.run(entries, runner.share_of_time(0.1))
        if not all(trained):
            return choices[-1]
        held = np.concatenate([fold.held for fold in folds])
        outputs = np.concatenate([each.outputs for each in trained if each])
        each_row = table.fit.objective.row_losses(table.samples.targets[held], outputs)
        losses.append(each_row * table.samples.row_weights[held])
    best = 0
    for number in range(1, len(choices)):
        gains = losses[best] - losses[number]
        if gains.mean() > gains.std() / np.sqrt(len(gains)):
            best = number
    return choices[best]
