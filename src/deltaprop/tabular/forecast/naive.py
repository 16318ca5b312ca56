"""The naive forecasts that any other must beat: the last value, and the last cycle again."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.history import History, ratio
from deltaprop.tabular.forecast.seasons import Cycle
from deltaprop.tabular.forecast.timeline import Timeline

MIN_NAIVE_AMOUNT = 0.1
"""A deviance would punish a naive forecast of 0 without end, so it is this share of the mean."""
SEASONAL_BASELINES = {
    "time of day": "the last day, repeated",
    "day of week": "the last week, repeated",
    "day of year": "the last year, repeated",
}


def naive_forecasts(
    timeline: Timeline, earlier: Array, later: Array, actual: Array, is_amount: bool
) -> dict[str, Array]:
    """Forecast the `later` rows from the `earlier` ones in each way, under the way's name."""
    span, (_, times, series) = np.ptp(timeline.times[earlier]), timeline.future(later)
    ways: dict[str, Cycle | None] = {"the last value": None}
    ways |= {SEASONAL_BASELINES[c.name]: c for c in timeline.cycles if span >= c.period}
    pasts = [timeline.history(earlier, each, each) for each in actual.T]
    least = np.array(-np.inf)
    if is_amount:
        means = np.column_stack([past.means(past.actual) for past in pasts])[series]
        least = MIN_NAIVE_AMOUNT * np.where(means > 0, means, actual[earlier].mean(axis=0))
    return {
        name: np.column_stack([_repeated(past, series, times, cycle) for past in pasts]).clip(least)
        for name, cycle in ways.items()
    }


def _repeated(past: History, series: Array, times: Array, cycle: Cycle | None) -> Array:
    """Return each series' last value, in the same phase of the cycle if it has one there."""
    overall = np.full(past.size, np.average(past.actual, weights=past.weights))
    last = _latest(past, past.series, past.times, overall)
    if cycle is None:
        return np.asarray(last[series])
    cells = past.series * cycle.phases + cycle.phase(past.times)
    table = _latest(past, cells, cycle.ticks(past.times), np.repeat(last, cycle.phases))
    return np.asarray(table[series * cycle.phases + cycle.phase(times)])


def _latest(past: History, cells: Array, turns: Array, otherwise: Array) -> Array:
    """Return the mean of each cell's rows, at the last turn in which it had any."""
    last = np.full(len(otherwise), -np.inf)
    np.maximum.at(last, cells, turns)
    weights = past.weights * (turns == last[cells])
    sums, totals = (
        np.bincount(cells, each, len(last)) for each in (weights * past.actual, weights)
    )
    return np.where(totals > 0, ratio(sums, totals), otherwise)
