"""Measures how a model fares on later rows, with networks that stop learning at earlier times."""

import math
from itertools import pairwise
from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.averaging import mean_output
from deltaprop.tabular.folds import FOLDS, Fold, stratified
from deltaprop.tabular.later import Later, Trend, carried_on, features_at
from deltaprop.tabular.quantities import Quantities
from deltaprop.tabular.recipes import Recipe
from deltaprop.tabular.runner import Entry, Runner
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.trend import steady_slope

CUTS = (0.4, 0.6, 0.8)
"""The shares of the rows, in order of time, before each cut-off."""
MOST_ROWS = 20_000
"""Of a window, or for a line."""
CLEAR_WIN = 0.5
"""The squared bias with a trend, over that without."""


class _Window(NamedTuple):
    earlier: Array
    later: Array


class _Forecaster(NamedTuple):
    """Networks that know some rows. All is in the networks' own units."""

    networks: list[tuple[StoredNetwork, Fold]]
    last: float
    """The time that they take every later row to have."""
    slope: Array | None
    """Of a trend that was taken out of their targets."""
    held_out_errors: Array


class _Trial(NamedTuple):
    window: _Window
    forecaster: _Forecaster
    outputs: Array
    """For the later rows."""


@final
class Backtest:
    def __init__(self, runner: Runner, recipe: Recipe, times: Array) -> None:
        self._runner, self._samples, self._objective = runner, runner.samples, runner.fit.objective
        self._times, self._recipe, self._copies = times, recipe, runner.table.copies
        self._column, self._random = runner.fit.time_column, np.random.RandomState(runner.seed)
        self._rows = runner.table.counted[~np.isnan(times[runner.table.counted])]
        self._rows = self._rows[_are_usual(times[self._rows])]
        self._windows = self._cut()
        self._count = 1 if runner.fit.settings.effort == "fast" else 2
        # Then a trend is a share of the amount, which keeps it above 0.
        self._relative = (
            isinstance(self._objective, Quantities) and self._objective.criterion.for_amounts
        )

    @classmethod
    def of(cls, runner: Runner, recipe: Recipe, times: Array | None = None) -> "Backtest | None":
        """`times` are for a fit that has no column of them."""
        times = runner.table.values(runner.fit.time) if runner.fit.time else times
        return None if times is None else cls(runner, recipe, times)

    @property
    def networks(self) -> int:
        """Without those for a trend."""
        return self._count * len(self._windows)

    def run(self) -> tuple[Scores | None, Later | None]:
        deadline, objective = self._runner.share_of_time(0.4), self._objective
        if not (flat := self._trials(self._windows, deadline, sloped=False)):
            return None, None
        trials, trend, drift = flat, None, None
        if isinstance(objective, Quantities):
            if sloped := self._winning_trials(flat, deadline):
                trend = self._trend(deadline)
                trials = sloped if trend else flat
            drift = self._drift(trials, flat) * objective.unit
        if self._column is None:
            return self._scores(trials[-1]), None
        lengths = [self._times[t.window.later].max() - t.forecaster.last for t in trials]
        seen = Distribution.of(self._times[self._rows]).blurred()
        last, reach, window = float(seen.high), float(seen.high - seen.low), float(np.mean(lengths))
        later = Later(self._column.name, self._end(), last, reach, window, trend, drift)
        return self._scores(trials[-1]), later

    def _cut(self) -> list[_Window]:
        rows, times = self._rows, self._times[self._rows]
        if not len(rows) or times.min() == times.max():
            return []
        cuts = np.quantile(times, CUTS, method="lower").clip(max=times[times < times.max()].max())
        windows = [
            _Window(rows[times <= end], self._some(rows[(times > end) & (times <= last)]))
            for end, last in pairwise([*np.unique(cuts), math.inf])
        ]
        return [w for w in windows if len(np.unique(self._copies[w.earlier])) >= 2 * FOLDS]

    def _some(self, rows: Array) -> Array:
        return np.sort(self._random.permutation(rows)[:MOST_ROWS])

    def _end(self) -> float:
        """The last time, or a little more if few rows have it."""
        times = np.sort(self._times[self._rows])
        near = times[-max(len(times) // 20, MIN_SHARED_ROWS + 1) :]
        return Distribution.of(near).round_range()[1]

    def _slope(self, known: Array) -> Array:
        rows, encoder = self._some(known), self._runner.fit.schema.encoder
        assert self._column
        return steady_slope(self._samples.take(rows), self._times[rows], encoder, self._column)

    def _folds(self, known: Array, count: int) -> list[Fold]:
        splits = stratified(self._samples.take(known), self._copies[known], FOLDS, self._random)
        within = [(known[train], known[held]) for train, held in splits]
        return self._runner.table.folds(within[:count], self._random)

    def _restated(self, known: Array, last: float) -> tuple[Array, Array]:
        """The slope, and the shift that restates each target as of then, as prices are restated."""
        slope, times = self._slope(known), np.nan_to_num(self._times, nan=last)[:, None]
        if not self._relative:
            return slope, (last - times) * slope
        mean = np.average(self._samples.targets[known], 0, self._samples.row_weights[known])
        then, now = (
            (mean + slope * (t - times[known].mean())).clip(min=mean / 10 + 1e-9)
            for t in (times, last)
        )
        return slope / now, self._samples.targets * (now / then - 1)

    def _forecasters(
        self, stretches: list[Array], count: int, deadline: float, sloped: bool
    ) -> list[_Forecaster | None]:
        """One for each stretch of rows, unless the time was too short."""
        entries, starts = [], []
        for known in stretches:
            last = float(np.sort(self._times[known])[-MIN_SHARED_ROWS:].mean())
            slope, shift = self._restated(known, last) if sloped else (None, None)
            starts.append((last, slope))
            entries += [
                Entry(self._recipe, fold._replace(shift=shift), (10**6, len(known), sloped, i))
                for i, fold in enumerate(self._folds(known, count))
            ]
        # The last cut-off gives the score, so under a time limit it comes first.
        candidates = self._runner.run(entries[::-1], deadline)[::-1]
        forecasters: list[_Forecaster | None] = []
        for number, (last, slope) in enumerate(starts):
            own = slice(number * count, (number + 1) * count)
            done = [(c, e.fold) for c, e in zip(candidates[own], entries[own], strict=True) if c]
            errors = [
                c.outputs - f.take(self._samples, f.held).targets.reshape(len(f.held), -1)
                for c, f in done
            ]
            networks = [(candidate.network, fold) for candidate, fold in done]
            forecasters.append(
                _Forecaster(networks, last, slope, np.concatenate(errors)) if done else None
            )
        return forecasters

    def _trials(self, windows: list[_Window], deadline: float, sloped: bool) -> list[_Trial]:
        made = self._forecasters([w.earlier for w in windows], self._count, deadline, sloped)
        return [_Trial(w, f, self._forecast(w, f)) for w, f in zip(windows, made, strict=True) if f]

    def _forecast(self, window: _Window, forecaster: _Forecaster) -> Array:
        fit, each = self._runner.fit, []
        for network, fold in forecaster.networks:
            inputs = fold.take(self._samples, window.later).inputs
            if self._column:
                places, values = features_at(fit.schema.encoder, self._column, forecaster.last)
                inputs[:, places] = values
            each.append(mean_output([(1.0, network)], inputs, fit.settings.engine, 1))
        outputs: Array = np.mean(each, axis=0)
        if forecaster.slope is not None:
            ahead = self._times[window.later] - forecaster.last
            reach = np.ptp(self._times[window.earlier])
            rise = np.minimum(ahead, reach)[:, None] * forecaster.slope
            return carried_on(outputs, rise, self._relative)
        if isinstance(self._objective, Quantities):
            seen = self._samples.targets[window.earlier]
            return np.asarray(outputs.clip(seen.min(axis=0), seen.max(axis=0)))
        return outputs

    def _errors(self, trial: _Trial) -> Array:
        return np.asarray(self._samples.targets[trial.window.later] - trial.outputs)

    def _winning_trials(self, flat: list[_Trial], deadline: float) -> list[_Trial]:
        """With a trend, if that clearly wins at the last cut-off and at another."""
        if self._column is None or len(flat) < 2:
            return []
        window = flat[-1].window
        rise = self._slope(window.earlier) * np.ptp(self._times[window.later])
        if np.square(rise).mean() < self._bias(flat[-1]) / 4:
            return []  # It is too slight to win.
        sloped = self._trials([trial.window for trial in flat], deadline, sloped=True)
        if len(sloped) < len(flat):
            return []
        without, within = (np.array([*map(self._bias, trials)]) for trials in (flat, sloped))
        wins = within < CLEAR_WIN * without
        before, after = (
            sum(np.square(self._errors(t)).mean() for t in ts) for ts in (flat, sloped)
        )
        return sloped if wins[-1] and wins.sum() >= 2 and after < 0.95 * before else []

    def _bias(self, trial: _Trial) -> float:
        """The squared mean error in each quarter of the window, which leaves out the noise."""
        rows = trial.window.later
        errors, weights = self._errors(trial), self._samples.row_weights[rows]
        quarters = np.array_split(np.argsort(self._times[rows], kind="stable"), min(len(rows), 4))
        return float(np.mean([np.average(errors[q], 0, weights[q]) ** 2 for q in quarters]))

    def _trend(self, deadline: float) -> Trend | None:
        (shipped,) = self._forecasters([self._rows], FOLDS, deadline, sloped=True)
        if shipped is None or shipped.slope is None:
            return None
        return Trend(shipped.slope, [network for network, _ in shipped.networks], self._relative)

    def _drift(self, trials: list[_Trial], flat: list[_Trial]) -> Array:
        """For each output, the size of the error that being later adds."""
        sizes, without = (np.array([_size(self._errors(t)) for t in ts]) for ts in (trials, flat))
        # A trend that was chosen for winning will do less well from now on.
        sizes = np.maximum(sizes, without / 4)
        usual = np.array([_size(trial.forecaster.held_out_errors) for trial in trials])
        added = sizes**2 - usual**2
        # The first cut-off may know too little, such as half a year of a season.
        typical = np.maximum(np.median(added, axis=0), added[-2:].mean(axis=0))
        return np.asarray(np.sqrt(np.maximum(typical, (usual[-1] / 10) ** 2)))

    def _scores(self, trial: _Trial) -> Scores:
        objective = self._objective
        earlier, later = map(self._samples.take, trial.window)
        predicted = objective.predictions(trial.outputs)
        if isinstance(objective, Quantities) and trial.forecaster.slope is not None:
            predicted = np.maximum(objective.actual(trial.outputs), objective.floors)
        held_out = objective.held_out(later, predicted)
        then = objective.rebased(earlier)
        if isinstance(asked := self._runner.fit.settings.threshold, float):
            then = then.with_threshold(held_out, asked)
        return Scores.of(then, held_out)


def _are_usual(times: Array) -> Array:
    """A few that lie far from the rest, such as a mistyped year, must not set the ends."""
    if len(times) < 50:
        return np.ones(len(times), bool)
    low, high = np.quantile(times, [0.01, 0.99], method="nearest")
    margin = (high - low) / 5 or np.inf
    return np.asarray((times >= low - margin) & (times <= high + margin))


def _size(errors: Array) -> Array:
    """The standard deviation of normal errors with the same 90th percentile of size."""
    return np.asarray(np.quantile(np.abs(errors), 0.9, axis=0) / 1.645)
