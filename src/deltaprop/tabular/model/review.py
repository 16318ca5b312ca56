"""What a model keeps for those who review it: for its report, and for the drift check."""

from collections.abc import Callable
from typing import final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.category import Category
from deltaprop.columns.column import Column
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.numeric import Numeric
from deltaprop.tabular.model.evaluation import Bins, Evaluation, require_bins
from deltaprop.tabular.model.profiles import Profile

MAX_EFFECT_BINS, AVERAGED_ROWS = 10, 40
"""A column is tried at so many values or levels, each in so many rows, which is quick."""


@final
class Review(msgspec.Struct, frozen=True, eq=False):
    release: str
    """This version of deltaprop trained the model."""
    warnings: tuple[str, ...]
    held_out: Evaluation
    effects: dict[str, Bins]
    """A main column's bins each have a `value` or a level's code, or are of its `missing` cells."""
    profiles: dict[str, Profile]

    def __post_init__(self) -> None:
        for bins in self.effects.values():
            require_bins(bins, {"value", "missing", "change"})


def effect_of(
    column: Column,
    measures: Array,
    inputs: Array,
    indices: list[int],
    predict: Callable[[Array], Array],
) -> Bins | None:
    """Return how the prediction changes from its average when only this column does.

    This is partial dependence (Friedman, 2001). The same few encoded rows are each given the
    features, at these `indices`, of a row from one bin of the column's `measures` after another.
    """
    present, bins = ~np.isnan(measures), np.full(len(measures), MAX_EFFECT_BINS + 1)
    if has_levels := isinstance(column, Category):  # The rarer levels share the bin 0.
        bins[present] = np.where(measures[present] <= MAX_EFFECT_BINS, measures[present], 0)
    elif isinstance(column, Numeric) and present.any():
        cuts, deciles = (
            np.unique(measures[present]),
            np.arange(1, MAX_EFFECT_BINS) / MAX_EFFECT_BINS,
        )
        if len(cuts) > MAX_EFFECT_BINS:
            cuts = np.quantile(measures[present], deciles, method="lower")
        bins[present] = cuts.searchsorted(measures[present])
    filled = np.flatnonzero(np.bincount(bins) >= MIN_SHARED_ROWS)
    shown = (filled > 0) | (not has_levels)
    if shown.sum() < 2:
        return None
    groups = [np.flatnonzero(bins == each) for each in filled]
    random = np.random.default_rng(0)
    changed = np.tile(inputs[random.choice(len(inputs), AVERAGED_ROWS)], (len(groups), 1))
    # The givers are spread evenly over their bin, so that their mean is the bin's.
    evenly = (np.arange(AVERAGED_ROWS) + 0.5) / AVERAGED_ROWS
    givers = [rows[measures[rows].argsort()][(evenly * len(rows)).astype(int)] for rows in groups]
    changed[:, indices] = inputs[np.concatenate(givers)][:, indices]
    means = predict(changed).reshape(len(groups), AVERAGED_ROWS, -1).mean(axis=1)
    values = np.array([measures[rows].mean() for rows in groups])[shown]
    return {
        "value": np.nan_to_num(values),
        "missing": np.isnan(values).astype(float),
        "change": means[shown] - np.average(means, axis=0, weights=[*map(len, groups)]),
    }
