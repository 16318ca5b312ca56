"""Scores, trends and intervals for rows that are later than the training data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}
T = np.arange(1465)
DAYS = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(T))})
PAST, FUTURE = slice(1100), slice(1100, None)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(T))


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return (low <= y) & (y <= high)


def test_a_random_walk_is_not_sold_as_predictable():
    shares, later = [], slice(1100, 1250)
    for seed in range(20):
        y = noise(1, seed).cumsum()
        model = TabularRegressor(**FAST).fit(DAYS[PAST], y[PAST])
        assert model.forward_loss_ > 2 * model.oof_loss_
        shares.append(covered(model, DAYS[later], y[later]).mean())
    assert 0.8 < np.mean(shares) < 0.99
    assert "For later rows" in model.summary()
    widths = np.diff(model.predict_interval(DAYS.iloc[[500, 1110, 1400]])).ravel()
    assert (np.diff(widths) > 0).all()


@pytest.mark.parametrize("season", [0, 15])
@pytest.mark.parametrize("way", ["memory", "stream"])
def test_a_steady_trend_goes_on(season, way, tmp_path):
    y = 100 + 0.1 * T + season * np.sin(T * 2 * np.pi / 365.25) + noise(3)
    model = TabularRegressor(**FAST)
    if way == "stream":
        DAYS.assign(y=y)[PAST].to_csv(tmp_path / "d.csv", index=False)
        model.fit_stream(tmp_path / "d.csv", "y")
    else:
        model.fit(DAYS[PAST], y[PAST])
    assert root_mean_squared_error(y[FUTURE], model.predict(DAYS[FUTURE])) < 8  # Flat: 21.
    assert covered(model, DAYS[FUTURE], y[FUTURE]).mean() > 0.8
    assert "Forecasts by 'day' follow the whole table as one series" in model.summary()


def test_a_trend_stops_at_zero_and_after_its_own_span():
    years = pd.DataFrame({"day": pd.to_datetime(["2030-06-01", "2035-06-01"])})
    rising = TabularRegressor(**FAST).fit(DAYS[PAST], (100 + 0.1 * T + noise(1))[PAST])
    assert rising.predict(years) == pytest.approx([320, 320], abs=15)
    falling = TabularRegressor(**FAST).fit(DAYS[PAST], (120 - 0.1 * T + noise(1))[PAST])
    assert falling.predict(years).tolist() == [0, 0]


def test_a_season_is_no_trend():
    y = 50 + 20 * np.sin(T * 2 * np.pi / 365.25) + noise(2)
    model = TabularRegressor(**FAST).fit(DAYS[PAST], y[PAST])
    assert model.predict(DAYS[FUTURE]).mean() == pytest.approx(50, abs=1)
    assert root_mean_squared_error(y[FUTURE], model.predict(DAYS[FUTURE])) < 5


def test_time_may_be_a_counter_or_values():
    X, y = pd.DataFrame({"n": T, "x": noise(1, seed=1)}), 0.1 * T + noise(1)
    assert TabularRegressor(**FAST).fit(X, y).forward_loss_ > 10  # Unasked, it has no trend.
    assert TabularRegressor(**FAST).fit(X, y, time="n").forward_loss_ < 5
    assert TabularRegressor(**FAST).fit(X, y, time=DAYS.day).forward_loss_ > 10
    with pytest.raises(ValueError, match="no column 'm' for time="):
        TabularRegressor(**FAST).fit(X, y, time="m")


def test_with_several_dates_the_summary_asks_which():
    X = DAYS.assign(paid=DAYS.day + pd.Timedelta(days=3))
    model = TabularRegressor(**FAST).fit(X, 0.1 * T + noise(1))
    assert model.forward_score_ is None
    assert "Which of 'day', 'paid' orders the rows?" in model.summary()


def test_classes_get_a_forward_score_too():
    X = DAYS.assign(x=noise(1))
    model = TabularClassifier(**FAST).fit(X, (X.x > 0) ^ (T > 1172))
    assert model.oof_score_ > 0.9 > 0.2 > model.forward_score_


def test_a_time_series_split_ships_a_model_of_the_newest_rows():
    y = 100.0 * (T > 1300) + noise(1)
    model = TabularRegressor(**FAST, cv=TimeSeriesSplit()).fit(T[:, None], y)
    assert model.predict([[1400]]) == pytest.approx(100, abs=5)
    assert model.oof_loss_ > 20
    assert np.isnan(model.oof_predictions_[:200]).all()


def test_a_mistyped_year_does_not_hide_the_future():
    y, days = 100 + 0.1 * T + noise(3), DAYS[PAST].copy()
    days.iloc[5] = pd.Timestamp("2030-01-06")
    model = TabularRegressor(**FAST).fit(days, y[PAST])
    assert root_mean_squared_error(y[FUTURE], model.predict(DAYS[FUTURE])) < 8


def test_a_later_validation_set_is_scored_with_the_trend():
    y = 100 + 0.1 * T + noise(3)
    model = TabularRegressor(**FAST).fit(DAYS[PAST], y[PAST], X_val=DAYS[FUTURE], y_val=y[FUTURE])
    assert model.oof_score_ == pytest.approx(model.score(DAYS[FUTURE], y[FUTURE]), abs=0.01)
    assert "On 365 validation rows:" in model.summary()
