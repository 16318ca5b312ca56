"""Learns the intervals of a regression from its held-out errors."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.distribution import Distribution
from deltaprop.tabular.data.target_statistics import Moments
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.intervals.intervals import Intervals, Spread
from deltaprop.tabular.intervals.residuals import Residuals, relative_errors
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.fold_training import Data, Job, Supervisor, train_on_fold
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.runner import Runner
from deltaprop.tabular.objectives.objective import Outcomes
from deltaprop.tabular.objectives.regression import Regression

SPREAD_NETWORK = Hyperparameters(hidden=(32, 32), bins=16, dropout=0.05, length=0.3)
MIN_SPREAD_ROWS, MAX_SPREAD_ROWS, MAX_SPREAD_HELD_OUT_ROWS = 50, 20_000, 2000
"""With fewer rows a network learns only noise, and more rows would slow the fit for little."""
ERROR_FLOOR = 0.1
"""This is added to a relative error, so that an exact hit is not taken for certainty."""
SPREAD_POWERS = (0.0, *np.linspace(0.4, 1.6, 13).tolist())
"""A power near 1 trusts the networks as they are, and a power of 0 leaves them out."""
USUAL_COVERAGE, MIN_SPREAD_GAIN = 0.9, 1.005
"""The networks must improve the default interval by more than chance, or they are left out."""


def learn_intervals(
    runner: Runner, held_out: HeldOut, unseen: HeldOut | None, as_rates: bool
) -> Intervals | None:
    """`unseen` has the predictions for rows with a new level. Classes have no intervals."""
    objective = runner.table.objective
    if not (units := objective.units):
        return None

    def outcomes_of(rows: HeldOut) -> Outcomes:
        return rows.outcomes(objective).as_rates() if as_rates else rows.outcomes(objective)

    actual, predicted, _, _ = outcomes = outcomes_of(held_out)
    spans = units.span
    if spans is None:
        spans = np.array([Distribution.of(v).round_range() for v in np.vstack(outcomes[:2]).T])
    # The size of an error is measured from the middle, which a quantile model does not predict.
    centred = actual - np.median(actual - predicted, axis=0) * (not units.is_central)
    errors = np.column_stack([*map(relative_errors, predicted.T, centred.T, spans)])
    spread, factors = _spread(runner, held_out, errors)
    residuals = _residuals(spans, outcomes, factors)
    for_unseen = unseen and _residuals(spans, outcomes_of(unseen))
    return Intervals(residuals, spread, for_unseen, not units.is_central, len(held_out.distinct))


def _residuals(spans: Array, outcomes: Outcomes, factors: Array | float = 1.0) -> list[Residuals]:
    actual, predicted, weights, _ = outcomes
    scaled = (actual - predicted) / factors
    return [Residuals.of(predicted[:, i], scaled[:, i], weights, s) for i, s in enumerate(spans)]


def _spread(
    runner: Runner, held_out: HeldOut, errors: Array
) -> tuple[Spread | None, Array | float]:
    """Train two small networks on the logarithm of the errors, each on one half of the rows.

    Also return each row's factor, from the network that has not seen the row or a duplicate of it.
    """
    seed, engine, inputs = runner.seed, runner.settings.engine, held_out.samples.inputs
    sides = np.random.default_rng(seed).permutation(len(held_out.distinct))[held_out.duplicates] % 2
    random = np.random.default_rng(seed)
    halves = [random.permutation(np.flatnonzero(sides == side)) for side in (1, 0)]
    if min(map(len, halves)) < MIN_SPREAD_ROWS:
        return None, 1.0
    logs = np.log(errors + ERROR_FLOOR)
    objective, networks, outputs = Regression(Moments.of(logs)), [], np.empty(logs.shape)
    data = Data(objective.samples(inputs, logs), [], objective)
    # The size of the errors is free, whatever constraints the predictions have.
    net = SPREAD_NETWORK.architecture(runner.table.encoder.constrained({}), objective)
    for side, (own, other) in enumerate((halves, halves[::-1])):
        train, deadline = own[:MAX_SPREAD_ROWS], runner.settings.deadline
        fold = Fold(train, other[:MAX_SPREAD_HELD_OUT_ROWS], len(train))
        job = Job(SPREAD_NETWORK, net, fold, (seed + side) % 2**32, engine, deadline, optional=True)
        if not (trained := train_on_fold(data, job, Supervisor())):
            return None, 1.0
        networks.append(trained.network)
        outputs[other] = mean_output([(1.0, trained.network)], inputs[other], engine, 1)
        outputs[fold.held] = trained.outputs  # These rows had no say in their checkpoint.
    powers = np.array([*map(_best_power, errors.T, outputs.T, objective.moments.scale)])
    if not powers.any():
        return None, 1.0
    return Spread(networks, powers), Spread.from_outputs(outputs, powers)


def _best_power(errors: Array, outputs: Array, scale: float) -> float:
    """Choose the power by the pinball loss of the errors' quantile at the usual coverage."""

    def loss(power: float) -> float:
        factors = Spread.from_outputs(outputs, power)
        misses = errors - factors * np.quantile(errors / factors, USUAL_COVERAGE)
        pinball = np.maximum(USUAL_COVERAGE * misses, (USUAL_COVERAGE - 1) * misses).mean()
        return float(pinball) * (MIN_SPREAD_GAIN if power else 1)

    return min((power * scale for power in SPREAD_POWERS), key=loss)
