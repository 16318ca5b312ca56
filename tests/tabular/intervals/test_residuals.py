"""Intervals from residuals, judged on fresh rows of the same distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaprop.tabular.intervals.intervals import Intervals
from deltaprop.tabular.intervals.residuals import Residuals


def offsets(residuals, predicted, coverage):
    column = predicted[:, None]
    return Intervals([residuals]).offsets(column, column, None, coverage, "auto", 1)[1][:, 0]


def limits_for(fresh, predicted, actual, coverage=0.9):
    span = np.array([actual.min(), actual.max()])
    predicted, fresh = predicted.clip(*span), fresh.clip(*span)
    residuals = Residuals.of(predicted, actual - predicted, np.ones(len(actual)), span)
    limits = fresh + (offsets(residuals, fresh, coverage) * [-1, 1]).T
    return limits.clip(min=0) if span[0] >= 0 else limits


def prices(rows, seed):
    random = np.random.default_rng(seed)
    predicted = random.lognormal(size=rows)
    return predicted, predicted * random.lognormal(0, 0.3, rows)


@pytest.mark.parametrize(("rows", "slack"), [(300, 0.1), (5000, 0.03)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_predictions_of_a_skewed_target_are_covered_too(rows, slack, sign):
    fresh, truth = np.multiply(sign, prices(20_000, seed=99))
    covered = []
    for seed in range(10):
        low, high = limits_for(fresh, *np.multiply(sign, prices(rows, seed)))
        covered.append((low <= truth) & (truth <= high))
    largest = abs(fresh) > np.quantile(abs(fresh), 0.97)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
    assert np.mean(covered, axis=0)[largest].mean() == pytest.approx(0.9, abs=slack)


def test_chance_in_a_few_close_predictions_does_not_widen_the_far_ones():
    widths, span = [], np.array([-3.0, 3])
    for seed in range(30):
        predicted, noise = np.random.default_rng(seed).normal(0, [[0.1], [0.3]], (2, 60))
        residuals = Residuals.of(predicted, noise, np.ones(60), span)
        widths.append(offsets(residuals, np.array([-2.0, 2]), 0.9).sum(axis=1))
    assert np.quantile(widths, 0.9) < 1.5  # The true one is 0.99.


def test_the_zeros_of_a_target_are_inside():
    predicted, actual = prices(2000, seed=0)
    actual[::2] = 0
    low, _ = limits_for(predicted, predicted, actual)
    assert low.min() == 0
    assert np.mean(low == 0) > 0.98


@given(
    st.lists(st.tuples(st.integers(-3, 9), st.integers(-3, 9)), min_size=1, max_size=30),
    st.sampled_from([1, 7, 40]),
    st.sampled_from([1e-200, 0.1, 1e200]),
)
def test_intervals_are_finite_and_nested_around_the_prediction(pairs, copies, unit):
    predicted, actual = np.array(pairs * copies).T * unit
    fresh = np.linspace(actual.min(), actual.max(), 30)
    (low, high), (lower, higher) = (limits_for(fresh, predicted, actual, c) for c in (0.5, 0.99))
    assert np.isfinite([lower, higher]).all()
    assert (np.diff([lower, low, fresh, high, higher], axis=0) >= -1e-12 * unit).all()
