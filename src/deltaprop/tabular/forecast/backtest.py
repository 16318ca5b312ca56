"""Learns a forecast, and scores it on the latest rows with networks that never saw them."""

from typing import NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.features.folds import DEFAULT_FOLDS, Fold, stratified
from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.forecast.forecaster import Forecaster
from deltaprop.tabular.forecast.history import ratio
from deltaprop.tabular.forecast.record import BacktestRecord, Stretches, naive_forecasts
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.intervals.intervals import Intervals
from deltaprop.tabular.members.averaging import Networks, mean_output
from deltaprop.tabular.members.ensemble import Ensemble, Member
from deltaprop.tabular.members.held_out import FoldPredictions, HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.runner import Entry, Runner, Stage
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.objectives.scores import Scores

BACKTEST_PAST_SHARE = 0.8
"""This share of the rows lies before the cut-off, so the forward score is on the latest fifth."""
MAX_FORWARD_ROWS = 20_000
"""So many rows are enough to measure the error after the cut-off."""
BACKTEST_TIME_SHARE = 0.2
"""Under a time limit, the ensemble keeps the greater part of the time."""
CLEAR_WIN = 0.9
"""Networks may take a trend for a season, so their seasons must cut the loss to this share."""
MAX_OPTIMISM = 3
"""The networks of one cut-off can be unlucky, so they widen the intervals by at most this."""
MIN_NAIVE_AMOUNT = 0.1
"""A deviance would punish a naive forecast of 0 without end, so it is this share of the mean."""


class _Trial(NamedTuple):
    """One way to forecast the rows after the cut-off."""

    running: tuple[str, ...]
    predictions: Array
    scores: Scores


@final
class Backtest:
    """A fit calls `run` before it trains the ensemble, and the other methods in their order."""

    def __init__(
        self, runner: Runner, hyperparameters: Hyperparameters, timeline: Timeline
    ) -> None:
        self._runner, self._hyperparameters, self._timeline = runner, hyperparameters, timeline
        self._table, self._objective = runner.table, runner.table.objective
        self._random, self._engine = np.random.RandomState(runner.seed), runner.settings.engine
        self._earlier, self._later = self._cut()
        self.networks = (1 if runner.settings.effort == "fast" else 2) * bool(len(self._later))
        self.notes = list(timeline.notes)
        self.scores: Scores | None = None
        self.record: BacktestRecord | None = None
        self._chosen: _Trial | None = None
        self._forecaster: Forecaster | None = None
        # The short cycles were seen too often to be confused with a trend.
        self._running = tuple(c.name for c in timeline.cycles if c.name != "day of year")

    def run(self) -> None:
        """Train networks on the rows before the cut-off, and score their forecast of the rest."""
        timeline, table = self._timeline, self._table
        if networks := self._trained():
            self._chosen = self._best_trial(networks)
            self._running, self.scores = self._chosen.running, self._chosen.scores
            if self._objective.units:
                self._set_beside_naive(self._chosen)
        elif len(timeline.rows):
            self.notes.append(
                "There is no forward score: there were too few rows, or too little time."
            )
        if timeline.column and table.has_validation_set:
            # From now on, the networks see its later rows as they will see new ones.
            forecast = timeline.forecast(timeline.rows, self._running)
            future = timeline.future(
                np.arange(table.training_rows, len(timeline.times)), forecast.end
            )
            forecast.stop_clocks(
                table.encoder, table.samples.inputs[table.training_rows :], future.rows
            )

    def learn(
        self, ensemble: Ensemble, objective: Objective, members: list[Member], in_memory: bool
    ) -> None:
        """Learn each series from what the model's own networks leave unexplained."""
        timeline, table = self._timeline, self._table
        if not (timeline.column and objective.units):
            return
        forecast = timeline.forecast(timeline.rows, self._running)
        inputs = forecast.stop_clocks(table.encoder, table.samples.inputs.copy())
        networks = [(member.share, member.network) for member in members]
        outputs = mean_output(networks, inputs, self._engine, 1)
        if in_memory and not table.has_validation_set:
            folds = [(fold.networks(ensemble.votes), fold.rows) for fold in ensemble.folds]
            outputs = self._out_of_fold(outputs, folds, inputs)
        signal = objective.predictions(outputs)
        self._forecaster = Forecaster(timeline, timeline.rows, forecast, signal)

    def extrapolated(self, held_out: HeldOut) -> HeldOut:
        """Forecast the rows of a validation set that come after the training data."""
        if self._forecaster and self._table.has_validation_set:
            rows, predictions = held_out.rows, held_out.predictions
            later = self._timeline.times[rows] > self._forecaster.forecast.end
            predictions[later] = self._forecaster.predict(rows[later])
        return held_out

    def forecast(self, intervals: Intervals | None) -> Forecast | None:
        """Return the forecast, whose intervals build on the ordinary ones."""
        timeline = self._timeline
        if not (self._forecaster and intervals):
            return timeline.column and timeline.forecast(timeline.rows, self._running)
        return self._forecaster.with_uncertainty(
            intervals, self._optimism(), self._runner.settings.engine
        )

    def _out_of_fold(
        self, outputs: Array, folds: list[tuple[Networks, Array]], inputs: Array
    ) -> Array:
        """Give each row the output of networks that did not train on it, at the ensemble's level.

        Each fold puts a series at a level of its own, which would look like a column's effect.
        """
        result, series = outputs.copy(), self._timeline.series
        for networks, rows in folds:
            changes = mean_output(networks, inputs, self._engine, 1) - outputs
            for own, change in zip(result.T, changes.T, strict=True):
                levels = ratio(np.bincount(series, change), np.bincount(series))
                own[rows] = own[rows] + change[rows] - levels[series[rows]]
        return result

    def _cut(self) -> tuple[Array, Array]:
        """Return the rows before the cut-off and some after it, or none if they are too few."""
        rows, times = self._timeline.rows, self._timeline.times[self._timeline.rows]
        if len(rows) and times[0] < times[-1]:
            cut = np.quantile(times, BACKTEST_PAST_SHARE, method="lower")
            earlier = np.count_nonzero((times <= cut) & (times < times[-1]))
            if len(np.unique(self._table.duplicates[rows[:earlier]])) >= 2 * DEFAULT_FOLDS:
                some = np.sort(self._random.permutation(len(rows) - earlier)[:MAX_FORWARD_ROWS])
                return rows[:earlier], rows[earlier + some]
        return rows[:0], rows[:0]

    def _trained(self) -> list[tuple[Networks, Fold]]:
        """Return the networks of the earlier rows that had time to train, each with its fold."""
        table, known, random = self._table, self._earlier, self._random
        if not self.networks:
            return []
        splits = stratified(
            table.samples.take(known), table.duplicates[known], DEFAULT_FOLDS, random
        )
        within = [(known[train], known[held]) for train, held in splits[: self.networks]]
        folds = [*map(table.with_encodings, table.folds(within, random))]
        entries = [
            Entry(self._hyperparameters, f, (Stage.BACKTEST, i)) for i, f in enumerate(folds)
        ]
        trained = self._runner.train(
            entries, self._runner.settings.deadline_after(BACKTEST_TIME_SHARE)
        )
        return [([(1.0, each.network)], f) for each, f in zip(trained, folds, strict=True) if each]

    def _best_trial(self, networks: list[tuple[Networks, Fold]]) -> _Trial:
        """Leave the time of year to the networks only if that clearly wins.

        It does where the season differs from one kind of row to another within a series.
        """
        every = tuple(cycle.name for cycle in self._timeline.cycles)
        if not self._objective.units:  # Classes have no series to keep their seasons.
            return self._trial(networks, every)
        usual = self._trial(networks, self._running)
        other = usual if every == usual.running else self._trial(networks, every)
        return other if other.scores.loss < CLEAR_WIN * usual.scores.loss else usual

    def _trial(self, networks: list[tuple[Networks, Fold]], running: tuple[str, ...]) -> _Trial:
        timeline, objective, engine = self._timeline, self._objective, self._runner.settings.engine
        forecast = timeline.column and timeline.forecast(self._earlier, running)
        rows = (
            np.append(self._earlier, self._later) if forecast and objective.units else self._later
        )
        outputs = np.zeros((len(timeline.times), objective.outputs))
        for network, fold in networks:
            inputs = fold.take(self._table.samples, rows).inputs
            inputs = forecast.stop_clocks(self._table.encoder, inputs) if forecast else inputs
            outputs[rows] += mean_output(network, inputs, engine, 1) / len(networks)
        if forecast and objective.units:
            predictions = self._forecast_later(forecast, objective.predictions(outputs))
        else:
            predictions = objective.predictions(outputs[self._later])
        return _Trial(running, predictions, self._scores(predictions))

    def _forecast_later(self, forecast: Forecast, signal: Array) -> Array:
        return Forecaster(self._timeline, self._earlier, forecast, signal).predict(self._later)

    def _scores(self, predictions: Array) -> Scores:
        samples, objective = self._table.samples, self._objective
        fold = FoldPredictions(self._later, samples.take(self._later), predictions)
        baseline = objective.with_baseline_of(samples.take(self._earlier))
        return HeldOut.of([fold], self._table.duplicates).scores(objective, baseline)

    def _set_beside_naive(self, trial: _Trial) -> None:
        """Make the best of the naive forecasts the baseline, and keep a record of both."""
        timeline, objective, earlier, later = (
            self._timeline,
            self._objective,
            self._earlier,
            self._later,
        )
        units, samples = objective.units, self._table.samples
        assert units
        actual, (_, times, series) = units.values(samples.targets), timeline.future(later)
        pasts = (timeline.history(earlier, each, each) for each in actual.T)
        by_output = [naive_forecasts(past, series, times, timeline.cycles) for past in pasts]
        least = MIN_NAIVE_AMOUNT * actual[earlier].mean(axis=0) if units.is_amount else -np.inf
        naive = {
            name: np.maximum(np.column_stack([each[name] for each in by_output]), least)
            for name in by_output[0]
        }
        constant = units.best_constant(actual[earlier], samples.row_weights[earlier])
        naive[objective.metrics[1].baseline] = np.tile(constant, (len(later), 1))
        scores = {name: self._scores(each) for name, each in naive.items()}
        name = min(scores, key=lambda name: scores[name].loss)
        self.scores = msgspec.structs.replace(
            trial.scores, baseline_score=scores[name].score, baseline_loss=scores[name].loss
        )
        weights = samples.row_weights
        history = Stretches.of(timeline.times[earlier], weights[earlier], actual=actual[earlier])
        forward = Stretches.of(
            times,
            weights[later],
            actual=actual[later],
            forecast=trial.predictions,
            baseline=naive[name],
            error=np.abs(actual[later] - trial.predictions),
            baseline_error=np.abs(actual[later] - naive[name]),
        )
        self.record = BacktestRecord(name, history, forward)

    def _optimism(self) -> Array:
        """Return how many times larger errors are if the networks have not seen the latest period.

        The replays use the model's own networks, which know what the other columns will do.
        """
        units, forecaster = self._objective.units, self._forecaster
        assert units
        assert forecaster
        if not self._chosen:
            return np.ones(self._objective.outputs)
        forecast = self._timeline.forecast(self._earlier, self._running)
        informed = self._forecast_later(forecast, forecaster.signal)
        actual = units.values(self._table.samples.targets[self._later])
        honest, hopeful = (
            np.abs(actual - p).mean(axis=0) for p in (self._chosen.predictions, informed)
        )
        return ratio(honest, hopeful).clip(1, MAX_OPTIMISM)
