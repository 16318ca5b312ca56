"""Finds the numbers whose values mean something of their own, such as postcodes.

Any other number is read by a continuous curve alone, so that a small change in it never makes a
prediction jump.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.date import Date
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import Numeric
from deltaprop.tabular.features.cross_fitting import EncodingTargets
from deltaprop.tabular.features.table import EncodedTable

MIN_RECURRING_VALUES, MIN_RECURRING_SHARE = 21, 0.25
"""Levels help only if there are more than a curve tells apart, and many rows have one."""
MIN_JUMP_EVIDENCE = 8
"""These standard errors assume normal noise. Skewed targets often reach five by chance."""
MIN_COMMON_JUMP_SHARE, MIN_IDENTIFIER_JUMP_SHARE = 0.1, 0.4
"""The jumps are nearly none of a measurement's effect, and about all of an identifier's."""
MAX_IDENTIFIERS = 20
"""Each identifier widens the networks, so only the clearest are kept."""


class Jumps(NamedTuple):
    """How the mean target of each value departs from those of its two neighbours."""

    evidence: float
    """The departures exceed those of chance by so many standard errors."""
    share: float
    """They make up this share of all the differences between the values."""


class NumbersWithLevels(NamedTuple):
    identifiers: dict[str, Array]
    """These columns may be read as categories too, with these levels."""
    continuous: set[str]
    """These columns get no codes for their common values."""


def numbers_with_levels(
    table: EncodedTable, data: EncodingTargets, excluded: Container[str | None]
) -> NumbersWithLevels:
    """The `excluded` columns become no identifiers. A date keeps its codes, for its holidays."""
    rows, found, continuous = table.distinct, [], set()
    for column in table.encoder.used:
        if not isinstance(column, Numeric) or isinstance(column, Date) or not column.scales:
            continue
        continuous.add(column.name)
        may_name = type(column) is Number and not column.fractional and column.name not in excluded
        scale = column.scales[0]
        if len(scale.edges) < MIN_RECURRING_VALUES or not (may_name or len(scale.common)):
            continue
        values = table.values(column.name)[rows]
        levels, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        kept = (counts > 1) & (np.abs(levels) < 2**62)
        if (
            kept.sum() < MIN_RECURRING_VALUES
            or counts[kept].sum() < len(rows) * MIN_RECURRING_SHARE
        ):
            continue
        jumps = _jumps(data.targets[rows], data.weights[rows], indices, kept)
        if jumps.evidence < MIN_JUMP_EVIDENCE or jumps.share < MIN_COMMON_JUMP_SHARE:
            continue
        continuous.remove(column.name)
        if may_name and jumps.share > MIN_IDENTIFIER_JUMP_SHARE and not (levels[kept] % 1).any():
            found.append((jumps.evidence, column.name, levels[kept & (counts >= MIN_SHARED_ROWS)]))
    best = sorted(found, key=lambda each: -each[0])[:MAX_IDENTIFIERS]
    return NumbersWithLevels({name: each for _, name, each in best if len(each) > 2}, continuous)


def _jumps(targets: Array, weights: Array, indices: Array, kept: Array) -> Jumps:
    """`indices` number each row's value in rising order. Only the `kept` values are compared."""
    totals = np.bincount(indices, weights)
    means = np.column_stack([np.bincount(indices, weights * each) / totals for each in targets.T])
    squares = weights * np.square(targets - means[indices]).sum(axis=1)
    noise = squares.sum() / (len(targets) - len(totals))
    means, totals = means[kept], totals[kept]
    # A slope cancels out of a value's distance from the middle of its neighbours.
    chance = 1 / totals[1:-1] + (1 / totals[2:] + 1 / totals[:-2]) / 4
    excess = np.square(means[1:-1] - (means[2:] + means[:-2]) / 2).sum(axis=1) - noise * chance
    overall = np.average(np.square(means).sum(axis=1) - noise / totals, weights=totals)
    evidence = np.mean(excess / chance) / (noise + 1e-9) * np.sqrt(len(excess) / 4)
    # If every value has an effect of its own, such a distance has 1.5 times their variance.
    return Jumps(evidence, np.average(excess, weights=1 / chance) / 1.5 / max(overall, 1e-9))
