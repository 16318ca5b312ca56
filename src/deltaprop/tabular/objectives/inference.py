"""Whether a file's target holds classes or quantities, when the user has not said."""

import numpy as np

from deltaprop.arguments import argument
from deltaprop.errors import InputError
from deltaprop.tabular.data.target_statistics import TargetValues
from deltaprop.text import quoted

MAX_INFERRED_CLASSES, MIN_ROWS_PER_CLASS = 20, 3
"""Numbers are taken for classes only if they are few, and each of them recurs."""
MAX_CLASS_SPAN = 100
"""Classes are numbered closely, so numbers that lie further apart are quantities."""
MIN_RATING_VALUES, RATING_PEAK = 5, 4
"""A rating has several steps, and its middle is several times as common as its ends."""
MIN_ROWS_FOR_SHAPE = 10
"""A count that fewer rows have may be commoner than the one before it by chance."""
MAX_MEAN_COUNT = 50
"""Whole numbers with a larger mean are more likely to be amounts of money than counts."""


def inferred_task(target: TargetValues) -> tuple[str, str]:
    """Return the task, and the reason for it."""
    values, counts = target.labels, target.totals
    if target.moments is None:
        if len(values) > max(MAX_INFERRED_CLASSES, target.rows / 2):
            raise InputError(
                f"The target is text that differs in most rows, such as {quoted(values[0])}. "
                f"If these are classes, give {argument('task', 'classification')}."
            )
        return "classification", f"since it has {len(values):,} labels"
    if are_counts(target):
        return "regression", "since it holds counts"
    whole = bool((values % 1 == 0).all())
    span = values[-1].item() - values[0].item()  # In int64 it could overflow.
    many = len(values) > min(MAX_INFERRED_CLASSES, target.rows / MIN_ROWS_PER_CLASS)
    if len(values) > 2 and (not whole or many or span > MAX_CLASS_SPAN):
        return "regression", "since it holds quantities"
    rising, falling = np.split(np.diff(counts), [counts.argmax()])
    humped = len(rising) > 0 and len(falling) > 0 and (rising >= 0).all() and (falling <= 0).all()
    rare_ends = max(counts[0], counts[-1]) < counts.max() / RATING_PEAK
    if len(values) >= MIN_RATING_VALUES and humped and rare_ends:
        reason = f"since its {len(values)} whole numbers cluster around the middle, as ratings do"
        return "regression", reason
    return "classification", f"since it has only {len(values)} values"


def are_counts(target: TargetValues) -> bool:
    """Counts are whole numbers from 0 up, each at most half as common as the one before."""
    values, totals = target.labels, target.totals
    if target.moments is None or values[:3].tolist() != [0, 1, 2] or (values % 1).any():
        return False
    falling = totals[1:] <= totals[:-1] / 2
    return bool(falling[:2].all() and (falling | (totals[1:] < MIN_ROWS_FOR_SHAPE)).all())


def inferred_loss(target: TargetValues, exposed: bool) -> str:
    if are_counts(target):
        return "poisson"
    if not exposed or target.moments is None or target.moments.low.min() < 0:
        return "squared_error"
    fractional = (target.tails[0].whole.values % 1).any()
    return "tweedie" if fractional or target.moments.mean > MAX_MEAN_COUNT else "poisson"
