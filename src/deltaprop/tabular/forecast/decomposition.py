"""Splits each series into a smooth level, its seasons, and the effect of the other columns.

This is the classical decomposition, by backfitting: each part in turn is fitted to what the others
leave. The networks supply the effect of the other columns, so a slowly moving price keeps its
effect, and is not absorbed by the level.
"""

from functools import partial, reduce
from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.components import MIN_FACTOR, Components, combined
from deltaprop.tabular.forecast.history import NEGLIGIBLE, History, ratio
from deltaprop.tabular.forecast.seasons import MIN_CYCLES_SEEN, Cycle, Season, seasonal_table
from deltaprop.tabular.forecast.trend import Panel

BACKFITTING_ROUNDS = 3
"""Each round leaves less than a third of the confusion between a trend and a season."""
LEVEL_WIDTH_CYCLES, LEVEL_WIDTH_SHARE = 0.33, 0.05
"""The smooth level must not follow the longest season, nor the noise if there is no season."""
SIGNAL_PRIOR_PRECISION = 10
"""A series' weight on the networks is taken to be 1, give or take a third, before its rows tell."""
SIGNAL_LEVEL_WIDTH = 0.5
"""The weight is judged beside a level this stiff, which leaves a slow column its effect."""
SIGNAL_MEMORY_ROWS, MIN_SIGNAL_MEMORY = 300, 0.03
"""The networks speak of the present, so a row's say halves in so many rows or so much span."""
MAX_SIGNAL_WEIGHT = 1.5
"""Networks may give the time a part of a slowly moving column's effect, but hardly a third."""


@final
class Form(NamedTuple):
    """What a decomposition may use."""

    cycles: list[Cycle]
    relative: bool
    is_amount: bool = False
    quantile: float | None = None
    """This is the quantile that is forecast, or None for the mean."""


@final
class Decomposition(NamedTuple):
    relative: bool
    centre: Array
    """This is each series' mean signal."""
    weight: Array
    tables: dict[Cycle, Array]
    """Each cycle has a row for each series, with what the season adds in each phase."""
    adjusted: Panel
    """These are the series without their seasons and without the other columns' effect."""
    residuals: Array
    """These are what the smooth level leaves of each row as well."""

    def components(self, level: Array, slope: Array, is_amount: bool) -> Components:
        """Return the forecast in which the adjusted series go on from this level at this slope."""
        weight = self.weight
        if self.relative:
            level = level.clip(min=0)
            weight, slope = weight * ratio(level, self.centre), ratio(slope, level)
        seasons = tuple(Season.of(cycle, each) for cycle, each in self.tables.items() if each.any())
        level, least = level - weight * self.centre, MIN_FACTOR if is_amount else 0.0
        return Components(self.relative, level, weight, slope, seasons, least)

    def restored(self, adjusted: Array, series: Array, times: Array, signal: Array) -> Array:
        """Put the other columns' effect and the seasons back into some rows of adjusted values."""
        effect = self.weight[series] * _effect(signal, self.centre[series], self.relative)
        seasons = (table[series, cycle.phase(times)] for cycle, table in self.tables.items())
        rest = _combination(
            np.full(len(series), float(self.relative)), [effect, *seasons], self.relative
        )
        return adjusted.clip(min=0) * rest[:, None] if self.relative else adjusted + rest[:, None]


def decompose(history: History, form: Form) -> Decomposition:
    series, relative, span = history.series, form.relative, float(np.ptp(history.grid))
    cycles = [cycle for cycle in form.cycles if span >= MIN_CYCLES_SEEN * cycle.period]
    width = max([LEVEL_WIDTH_SHARE * span or 1.0, *(LEVEL_WIDTH_CYCLES * c.period for c in cycles)])
    centre, mean = history.means(history.signal), history.means(history.actual)
    effect = _effect(history.signal, centre[series], relative)
    # Each series counts alike in the seasons that they share, whatever its size.
    deviations = np.sqrt(history.means((history.actual - mean[series]) ** 2 + effect**2))
    size = np.where((size := mean if relative else deviations) > NEGLIGIBLE, size, 0)
    unit = np.ones(history.size) if relative else size

    combination = partial(_combination, relative=relative)

    def without(others: Array) -> tuple[Array, Array]:
        """Return what these parts leave of each row, and how much the row tells about that."""
        if relative:
            return ratio(history.actual, others), history.weights * ratio(others, size[series])
        return history.actual - others, history.weights

    def adjusted() -> Panel:
        start = np.full(len(series), float(relative))
        return Panel.of(history, *without(combination(start, terms)))

    def smooth_level(width: float) -> Array:
        level = adjusted().smoothed(width)[0][series, history.steps]
        return np.asarray(np.maximum(level, MIN_FACTOR * mean[series]) if relative else level)

    weight, terms = np.ones(history.size), [effect, *[np.zeros(len(series))] * len(cycles)]
    stiff = SIGNAL_LEVEL_WIDTH * span or 1.0
    slow = Panel.of(history, effect, history.weights).smoothed(stiff)[0][series, history.steps]
    tables: dict[Cycle, Array] = {}
    for _ in range(BACKFITTING_ROUNDS):
        if form.quantile in (None, 0.5):  # Least squares cannot judge any other quantile.
            left, weights = without(combination(smooth_level(stiff), terms[1:]))
            # That level has taken up the slowest part of what the present weight leaves.
            values = left - relative - weight[series] * slow
            weight = _signal_weight(history, values, effect - slow, weights)
            if form.is_amount:  # More than the whole effect could take a rate below 0.
                weight = np.minimum(weight, 1)
            terms[0] = weight[series] * effect
        level = smooth_level(width)
        for number, cycle in enumerate(cycles, 1):
            left, weights = without(combination(level, terms[:number] + terms[number + 1 :]))
            values = ratio(left - relative, unit[series])
            tables[cycle] = seasonal_table(history, cycle, values, weights) * unit[:, None]
            terms[number] = tables[cycle][series, cycle.phase(history.times)]
    residuals = history.actual - combination(level, terms)
    return Decomposition(relative, centre, weight, tables, adjusted(), residuals)


def _effect(signal: Array, centre: Array, relative: bool) -> Array:
    return ratio(signal - centre, centre) if relative else np.asarray(signal - centre)


def _combination(start: Array, terms: list[Array], relative: bool) -> Array:
    return reduce(partial(combined, relative=relative), terms, start)


def _signal_weight(history: History, values: Array, effect: Array, weights: Array) -> Array:
    """Return how much of the networks' effect each series shows.

    Networks fit the large series best, and what they say of a small one may be only noise.
    """
    ages = (history.times[-1] - history.times) / (np.ptp(history.grid) or 1.0)
    memory = max(SIGNAL_MEMORY_ROWS * (history.size - 1) / len(ages), MIN_SIGNAL_MEMORY)
    recent = history._replace(weights=history.weights * np.exp2(-ages / memory))
    weights = weights * recent.weights / history.weights
    shared, own = history.sums(weights * effect * values), history.sums(weights * effect**2)
    errors = values - ratio(shared, own)[history.series] * effect
    variance = recent.means(errors**2 * weights / recent.weights)
    prior = SIGNAL_PRIOR_PRECISION * (variance + NEGLIGIBLE**2)
    return np.asarray(((shared + prior) / (own + prior)).clip(0, MAX_SIGNAL_WEIGHT))
