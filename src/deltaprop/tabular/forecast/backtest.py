"""Scores a forecast of the latest rows, by networks and series that never saw them."""

from typing import NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.features.folds import DEFAULT_FOLDS, Fold, stratified
from deltaprop.tabular.forecast.history import ratio
from deltaprop.tabular.forecast.naive import naive_forecasts
from deltaprop.tabular.forecast.record import BacktestRecord, Stretches
from deltaprop.tabular.forecast.series_fit import SeriesFit
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.held_out import FoldPredictions, HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.runner import Entry, Runner, Stage
from deltaprop.tabular.objectives.scores import Scores
from deltaprop.tabular.objectives.units import TargetUnits

BACKTEST_PAST_SHARE = 0.8
"""This share of the rows lies before the cut-off, so the forward score is on the latest fifth."""
MAX_FORWARD_ROWS = 20_000
"""So many rows are enough to measure the error after the cut-off."""
BACKTEST_TIME_SHARE = 0.2
"""Under a time limit, the ensemble keeps the greater part of the time."""
CLEAR_WIN = 0.95
"""Networks may take a trend for a season, so their seasons must cut the loss to this share."""
MAX_OPTIMISM = 3
"""The networks of one cut-off can be unlucky, so they widen the intervals by at most this."""


class _Trial(NamedTuple):
    """One forecast of the rows after the cut-off."""

    running: tuple[str, ...]
    predictions: Array
    scores: Scores


@final
class Backtest:
    """`run` fills in the scores and the record, and settles which cycles are `running`."""

    def __init__(
        self, runner: Runner, hyperparameters: Hyperparameters, timeline: Timeline
    ) -> None:
        self._runner, self._hyperparameters, self._timeline = runner, hyperparameters, timeline
        self._table, self._objective = runner.table, runner.table.objective
        self._random = np.random.RandomState(runner.seed)
        self._earlier, self._later = self._cut()
        self._chosen: _Trial | None = None
        self._fit: SeriesFit | None = None
        self.networks = (1 if runner.settings.effort == "fast" else 2) * bool(len(self._later))
        self.scores: Scores | None = None
        self.record: BacktestRecord | None = None
        # A day and a week were seen too often to be confused with a trend, but a year was not.
        # Only a quantity has series that can keep the time of year for it.
        units, cycles = self._objective.units, timeline.encoded_cycles
        self.running = tuple(name for name in cycles if name != "day of year" or not units)

    @property
    def notes(self) -> list[str]:
        timeline, notes = self._timeline, []
        if timeline.placeholders:
            notes.append(
                "Rows whose time is far from all the others, such as a placeholder, are left out "
                f"of forecasts: {timeline.placeholders:,}."
            )
        if len(timeline.rows) and not self.scores:
            notes.append(
                "There is no score for later rows: there were too few rows, or too little time."
            )
        return notes

    def run(self) -> None:
        """Train networks on the rows before the cut-off, and score their forecast of the rest."""
        if networks := self._trained():
            self._chosen = chosen = self._best_trial(networks)
            self.running, self.scores = chosen.running, chosen.scores
            if units := self._objective.units:
                self._set_beside_naive(chosen, units)
        timeline, table = self._timeline, self._table
        if table.has_validation_set and (
            forecast := timeline.forecast(timeline.rows, self.running)
        ):
            # From now on, the networks see its later rows as they will see new ones.
            later = np.flatnonzero(timeline.times > forecast.end)
            forecast.stop_clocks(
                table.encoder, table.samples.inputs, later[later >= table.training_rows]
            )

    def optimism(self, signal: Array) -> Array:
        """Return how many times smaller the errors are with the `signal` of the model's networks.

        Those have seen the latest rows, so replays with them look better than a forecast will be.
        """
        if not (self._chosen and (units := self._objective.units)):
            return np.ones(self._objective.outputs)
        actual = units.values(self._table.samples.targets[self._later])
        honest = np.abs(actual - self._chosen.predictions).mean(axis=0)
        informed = np.abs(actual - self._forecast(signal, self.running)).mean(axis=0)
        return ratio(honest, informed).clip(1, MAX_OPTIMISM)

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

    def _trained(self) -> list[tuple[StoredNetwork, Fold]]:
        """Return the networks of the earlier rows that had time to train, each with its fold."""
        if not self.networks:
            return []
        table, known, chosen = self._table, self._earlier, self._hyperparameters
        samples, duplicates = table.samples.take(known), table.duplicates[known]
        splits = stratified(samples, duplicates, DEFAULT_FOLDS, self._random)[: self.networks]
        folds = table.folds([(known[train], known[held]) for train, held in splits], self._random)
        folds = [*map(table.with_encodings, folds)]
        entries = [Entry(chosen, fold, (Stage.BACKTEST, i)) for i, fold in enumerate(folds)]
        deadline = self._runner.settings.deadline_after(BACKTEST_TIME_SHARE)
        trained = zip(self._runner.train(entries, deadline), folds, strict=True)
        return [(candidate.network, fold) for candidate, fold in trained if candidate]

    def _best_trial(self, networks: list[tuple[StoredNetwork, Fold]]) -> _Trial:
        """Leave the time of year to the networks too, if that clearly wins.

        It does where the season differs from one kind of row to another within a series.
        """
        usual = self._trial(networks, self.running)
        every = self._timeline.encoded_cycles
        other = usual if every == usual.running else self._trial(networks, every)
        return other if other.scores.loss < CLEAR_WIN * usual.scores.loss else usual

    def _trial(
        self, networks: list[tuple[StoredNetwork, Fold]], running: tuple[str, ...]
    ) -> _Trial:
        table, objective, engine = self._table, self._objective, self._runner.settings.engine
        forecast = self._timeline.forecast(self._earlier, running)
        has_series = bool(forecast and objective.units)
        rows = np.append(self._earlier, self._later) if has_series else self._later
        outputs = np.zeros((len(table.duplicates), objective.outputs))
        for network, fold in networks:
            inputs = fold.take(table.samples, rows).inputs
            if forecast:
                forecast.stop_clocks(table.encoder, inputs)
            outputs[rows] += mean_output([(1 / len(networks), network)], inputs, engine, 1)
        if has_series:
            predictions = self._forecast(objective.predictions(outputs), running)
        else:
            predictions = objective.predictions(outputs[self._later])
        return _Trial(running, predictions, self._scores(predictions))

    def _forecast(self, signal: Array, running: tuple[str, ...]) -> Array:
        """Forecast the later rows, with series that are learned from the earlier ones."""
        plain = self._timeline.forecast(self._earlier, running)
        assert plain
        self._fit = SeriesFit(self._timeline, self._earlier, plain, signal, like=self._fit)
        return self._fit.predict(self._later)

    def _scores(self, predictions: Array) -> Scores:
        samples, objective = self._table.samples, self._objective
        fold = FoldPredictions(self._later, samples.take(self._later), predictions)
        baseline = objective.with_baseline_of(samples.take(self._earlier))
        return HeldOut.of([fold], self._table.duplicates).scores(objective, baseline)

    def _set_beside_naive(self, trial: _Trial, units: TargetUnits) -> None:
        """Make the best of the naive forecasts the baseline, and keep a record of both."""
        earlier, later, samples = self._earlier, self._later, self._table.samples
        actual, weights = units.values(samples.targets), samples.row_weights
        naive = naive_forecasts(self._timeline, earlier, later, actual, units.is_amount)
        constant = units.best_constant(actual[earlier], weights[earlier])
        naive[self._objective.metrics[1].baseline] = np.tile(constant, (len(later), 1))
        scores = {name: self._scores(each) for name, each in naive.items()}
        name = min(scores, key=lambda name: scores[name].loss)
        self.scores = msgspec.structs.replace(
            trial.scores, baseline_score=scores[name].score, baseline_loss=scores[name].loss
        )
        times = self._timeline.times
        history = Stretches.of(times[earlier], weights[earlier], actual=actual[earlier])
        forward = Stretches.of(
            times[later],
            weights[later],
            actual=actual[later],
            forecast=trial.predictions,
            baseline=naive[name],
            error=np.abs(actual[later] - trial.predictions),
            baseline_error=np.abs(actual[later] - naive[name]),
        )
        self.record = BacktestRecord(name, history, forward)
