"""Measures how a model fares on later rows, with networks that stop learning at earlier times."""

import math
from itertools import pairwise
from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.columns.numeric import Numeric
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.features.folds import DEFAULT_FOLDS, Fold, stratified
from deltaprop.tabular.forecast.forecast import Forecast, Trend, features_at, with_rise
from deltaprop.tabular.forecast.trend import steady_slope
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.held_out import FoldPredictions, HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.runner import Entry, Runner, Stage
from deltaprop.tabular.objectives.scores import Scores

CUT_OFFS = (0.4, 0.6, 0.8)
"""These shares of the rows lie before each cut-off, so each window is a fifth of them."""
MAX_WINDOW_ROWS = 20_000
"""So many rows are enough to measure the error in a window, or to fit a slope."""
CLEAR_WIN = 0.5
"""A wrong trend does much harm, so a trend must cut the squared bias to this share."""
BACKTEST_TIME_SHARE = 0.4
"""Under a time limit, the ensemble keeps the greater part of the time."""


class _Window(NamedTuple):
    earlier: Array
    later: Array


class _Forecaster(NamedTuple):
    """Networks that know the rows up to some time. The numbers are in the networks' units."""

    networks: list[tuple[StoredNetwork, Fold]]
    last: float
    """They take every later row to have this time."""
    slope: Array | None
    """This is the slope of a trend that was taken out of their targets."""
    held_out_errors: Array


class _Trial(NamedTuple):
    window: _Window
    forecaster: _Forecaster
    outputs: Array
    """These are the outputs for the window's later rows."""


@final
class Backtest:
    """`column` is the time, if that is a feature. Without `times`, there is nothing to test."""

    def __init__(
        self,
        runner: Runner,
        hyperparameters: Hyperparameters,
        times: Array | None,
        column: str | None,
    ) -> None:
        self._runner, self._table, self._hyperparameters = runner, runner.table, hyperparameters
        self._samples, self._objective = self._table.samples, self._table.objective
        self._has_times, self._duplicates = times is not None, self._table.duplicates
        self._times = times = np.full(len(self._duplicates), np.nan) if times is None else times
        found = self._table.encoder[column] if column else None
        self._column = found if isinstance(found, Numeric) and found.scales else None
        self._random = np.random.RandomState(runner.seed)
        self._rows = self._table.counted[~np.isnan(times[self._table.counted])]
        self._rows = self._rows[_are_usual(times[self._rows])]
        self._windows = self._cut()
        self._count = 1 if runner.settings.effort == "fast" else 2
        self._relative = bool(self._objective.units and self._objective.units.is_amount)
        self.networks = self._count * len(self._windows)
        self.notes: list[str] = []
        self._validation: tuple[Forecast, Array] | None = None

    def run(self) -> tuple[Scores | None, Forecast | None]:
        deadline = self._runner.settings.deadline_after(BACKTEST_TIME_SHARE)
        if not (flat := self._trials(self._windows, deadline, sloped=False)):
            note = "There is no score for later rows: there were too few rows, or too little time."
            self.notes += [note] * self._has_times
            return None, None
        trials, trend, drift = flat, None, None
        if units := self._objective.units:
            if sloped := self._winning_trials(flat, deadline):
                trend = self._trend(deadline)
                trials = sloped if trend else flat
            drift = self._drift(trials, flat) * units.unit
        if self._column is None:
            return self._scores(trials[-1]), None
        lengths = [self._times[t.window.later].max() - t.forecaster.last for t in trials]
        seen = Distribution.of(self._times[self._rows]).blurred()
        last, reach, window = float(seen.high), float(seen.high - seen.low), float(np.mean(lengths))
        forecast = Forecast(self._column.name, self._end(), last, reach, window, trend, drift)
        scores, first = self._scores(trials[-1]), self._table.training_rows
        if self._table.has_validation_set:  # From now on, its later rows are read as new ones are.
            horizons, inputs = np.zeros((len(self._times), 1)), self._samples.inputs[first:]
            horizons[first:] = forecast.set_back(self._times[first:], self._table.encoder, inputs)
            self._validation = forecast, horizons
        return scores, forecast

    def extrapolated(self, held_out: HeldOut) -> HeldOut:
        """Follow any trend for the rows of a validation set that come after the training data."""
        if self._validation:
            (forecast, horizons), inputs = self._validation, held_out.samples.inputs
            units, engine = self._objective.units, self._runner.settings.engine
            forecast.extrapolate(
                units, held_out.predictions, inputs, horizons[held_out.rows], engine
            )
        return held_out

    def _cut(self) -> list[_Window]:
        rows, times = self._rows, self._times[self._rows]
        if not len(rows) or times.min() == times.max():
            return []
        cuts = np.quantile(times, CUT_OFFS, method="lower").clip(
            max=times[times < times.max()].max()
        )
        windows = [
            _Window(rows[times <= end], self._some(rows[(times > end) & (times <= last)]))
            for end, last in pairwise([*np.unique(cuts), math.inf])
        ]
        return [
            w for w in windows if len(np.unique(self._duplicates[w.earlier])) >= 2 * DEFAULT_FOLDS
        ]

    def _some(self, rows: Array) -> Array:
        return np.sort(self._random.permutation(rows)[:MAX_WINDOW_ROWS])

    def _end(self) -> float:
        """Return the last time, or a little more if few rows have it."""
        times = np.sort(self._times[self._rows])
        near = times[-max(len(times) // 20, MIN_SHARED_ROWS + 1) :]
        return Distribution.of(near).round_range()[1]

    def _slope(self, known: Array) -> Array:
        rows, encoder = self._some(known), self._table.encoder
        assert self._column
        return steady_slope(self._samples.take(rows), self._times[rows], encoder, self._column)

    def _folds(self, known: Array, count: int) -> list[Fold]:
        splits = stratified(
            self._samples.take(known), self._duplicates[known], DEFAULT_FOLDS, self._random
        )
        within = [(known[train], known[held]) for train, held in splits]
        return [*map(self._table.with_encodings, self._table.folds(within[:count], self._random))]

    def _restated(self, known: Array, last: float) -> tuple[Array, Array]:
        """Return the slope, and the shift that restates each target as of the time `last`."""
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
        self, histories: list[Array], count: int, deadline: float, sloped: bool
    ) -> list[_Forecaster | None]:
        """Train one for each history, unless the time was too short."""
        entries, starts = [], []
        for known in histories:
            last = float(np.sort(self._times[known])[-MIN_SHARED_ROWS:].mean())
            slope, shift = self._restated(known, last) if sloped else (None, None)
            starts.append((last, slope))
            entries += [
                Entry(
                    self._hyperparameters,
                    fold._replace(shift=shift),
                    (Stage.BACKTEST, len(known), sloped, i),
                )
                for i, fold in enumerate(self._folds(known, count))
            ]
        # The last cut-off gives the score, so under a time limit it comes first.
        candidates = self._runner.train(entries[::-1], deadline)[::-1]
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
        engine, each = self._runner.settings.engine, []
        for network, fold in forecaster.networks:
            inputs = fold.take(self._samples, window.later).inputs
            if self._column:
                places, values = features_at(self._table.encoder, self._column, forecaster.last)
                inputs[:, places] = values
            each.append(mean_output([(1.0, network)], inputs, engine, 1))
        outputs: Array = np.mean(each, axis=0)
        if forecaster.slope is not None:
            ahead = self._times[window.later] - forecaster.last
            reach = np.ptp(self._times[window.earlier])
            rise = np.minimum(ahead, reach)[:, None] * forecaster.slope
            return with_rise(outputs, rise, self._relative)
        if self._objective.units:
            seen = self._samples.targets[window.earlier]
            return np.asarray(outputs.clip(seen.min(axis=0), seen.max(axis=0)))
        return outputs

    def _errors(self, trial: _Trial) -> Array:
        return np.asarray(self._samples.targets[trial.window.later] - trial.outputs)

    def _winning_trials(self, flat: list[_Trial], deadline: float) -> list[_Trial]:
        """Return the trials with a trend, if that clearly wins the last window and another."""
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
        """Return the squared mean error in each quarter of the window, without the noise."""
        rows = trial.window.later
        errors, weights = self._errors(trial), self._samples.row_weights[rows]
        quarters = np.array_split(np.argsort(self._times[rows], kind="stable"), min(len(rows), 4))
        return float(np.mean([np.average(errors[q], 0, weights[q]) ** 2 for q in quarters]))

    def _trend(self, deadline: float) -> Trend | None:
        (shipped,) = self._forecasters([self._rows], DEFAULT_FOLDS, deadline, sloped=True)
        if shipped is None or shipped.slope is None:
            return None
        return Trend(shipped.slope, [network for network, _ in shipped.networks], self._relative)

    def _drift(self, trials: list[_Trial], flat: list[_Trial]) -> Array:
        """Return the size of the extra error of a forecast, for each output."""
        sizes, without = (np.array([_size(self._errors(t)) for t in ts]) for ts in (trials, flat))
        # A trend that was chosen for winning will do less well from now on.
        sizes = np.maximum(sizes, without / 4)
        usual = np.array([_size(trial.forecaster.held_out_errors) for trial in trials])
        added = sizes**2 - usual**2
        # The first cut-off may know too little, such as half a year of a season.
        typical = np.maximum(np.median(added, axis=0), added[-2:].mean(axis=0))
        return np.asarray(np.sqrt(np.maximum(typical, (usual[-1] / 10) ** 2)))

    def _scores(self, trial: _Trial) -> Scores:
        objective, (earlier, later) = self._objective, trial.window
        predictions = objective.predictions(trial.outputs)
        if objective.units and trial.forecaster.slope is not None:
            predictions = objective.units.extrapolated(trial.outputs)
        fold = FoldPredictions(later, self._samples.take(later), predictions)
        baseline = objective.with_baseline_of(self._samples.take(earlier))
        return HeldOut.of([fold], self._duplicates).scores(objective, baseline)


def _are_usual(times: Array) -> Array:
    """A few that lie far from the rest, such as a mistyped year, must not set the ends."""
    if len(times) < 50:
        return np.ones(len(times), bool)
    low, high = np.quantile(times, [0.01, 0.99], method="nearest")
    margin = (high - low) / 5 or np.inf
    return np.asarray((times >= low - margin) & (times <= high + margin))


def _size(errors: Array) -> Array:
    """Return the standard deviation of normal errors with the same 90th percentile of size."""
    return np.asarray(np.quantile(np.abs(errors), 0.9, axis=0) / 1.645)
