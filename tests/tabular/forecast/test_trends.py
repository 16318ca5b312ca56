"""Tables on which one trend and one scale go wrong. Each truth is known, since it is generated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error as rmse

from deltaprop import DataWarning, TabularRegressor

seeds = pytest.mark.parametrize("seed", range(3))
YEAR = 365.25


def days(count):
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=count)})


def shops(truths):
    """Return a row for each day and shop, and its expected sales, from a list for each shop."""
    names = pd.DataFrame({"shop": [f"s{i}" for i in range(len(truths))]})
    return days(len(truths[0])).merge(names, how="cross"), np.transpose(truths).ravel()


def noisy(truth, size, seed):
    return truth + np.random.default_rng(seed).normal(0, size, len(truth))


def fitted(X, y, rows, seed, **roles):
    model = TabularRegressor(effort="fast", random_state=seed)
    return model.fit(X[:rows], y[:rows], **roles)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@seeds
def test_one_shop_shrinks_while_two_grow(seed):
    t = np.arange(490)
    X, truth = shops([100 + 0.2 * t, 80 + 0.2 * t, 200 - 0.2 * t])
    model = fitted(X, noisy(truth, 3, seed), 1200, seed)
    assert model.predict(X[-3:]) - truth[1197:1200] == pytest.approx([18, 18, -18], abs=4)
    assert "3 series by 'shop'" in model.summary()


@seeds
def test_small_shops_stay_small_beside_big_ones_that_grow(seed):
    t = np.arange(390)
    X, truth = shops([1000 + t, 1500 + 2 * t, 2000 + t, *[10 + 0 * t] * 3])
    y = np.random.default_rng(seed).poisson(truth)
    model = fitted(X, y, 1800, seed)
    last_week = model.predict(X[-42:]).reshape(7, 6)
    assert last_week[:, 3:] == pytest.approx(np.full((7, 3), 10), abs=2)
    assert last_week[-1, :3] == pytest.approx(truth[-6:-3], rel=0.04)
    small = (truth == 10) & (np.arange(len(y)) >= 1800)
    assert coverage(model, X[small], y[small]) > 0.85
    assert np.diff(model.predict_interval(X[-3:])).max() < 20


@seeds
def test_growth_that_has_stopped_is_not_carried_on(seed):
    X, truth = days(1280), 100 + 0.1 * np.minimum(np.arange(1280), 1096 * 7 // 8)
    model = fitted(X, y := noisy(truth, 3, seed), 1096, seed)
    assert model.predict(X[-30:]).mean() == pytest.approx(truth[-1], abs=4)  # Carried on: +30.
    assert coverage(model, X[1096:], y[1096:]) > 0.85


@pytest.mark.parametrize(("seed", "placeholder"), [*enumerate(["9999-12-31", "1900-01-01"] * 2)])
def test_placeholders_among_the_dates_change_nothing_and_get_a_warning(placeholder, seed):
    X, y = days(900).astype(str), noisy(100 + 0.1 * np.arange(900), 3, seed)
    wrong = np.random.default_rng(seed).permutation(900) < 18
    wrong[700:] = False
    X.loc[wrong, "day"] = placeholder
    model = fitted(X, y, 700, seed)
    clean = fitted(X[~wrong], y[~wrong], 700 - wrong.sum(), seed)
    assert model.predict(X[700:]) == pytest.approx(clean.predict(X[700:]), abs=1.5)
    assert model.predict_interval(X[700:]) == pytest.approx(clean.predict_interval(X[700:]), abs=3)
    assert rmse(y[700:], model.predict(X[700:])) < 4.5
    assert f"left out of forecasts: {wrong.sum()}." in model.summary()
    for row in ({"day": [placeholder]}, {"day": np.datetime64(placeholder).item()}):
        with pytest.warns(DataWarning, match=f"{placeholder}.*far outside the times in training"):
            model.predict(row)


@seeds
@pytest.mark.parametrize("time", ["year", "day"])
def test_a_second_column_that_tells_the_time_does_not_hide_the_trend(time, seed):
    decimal = 2000 + np.arange(24 * 20) / 24
    X = pd.DataFrame({"year": decimal.astype(int), "decimal": decimal})
    if time == "day":
        X["day"] = pd.Timestamp("2000-01-01") + pd.to_timedelta((decimal - 2000) * YEAR, "D").round(
            "D"
        )
    y = noisy(50 + 5 * (decimal - 2000), 2, seed)
    model, alone = (fitted(each, y, 24 * 16, seed, time=time) for each in (X, X[[time]]))
    assert model.predict(X[-96:]) == pytest.approx(alone.predict(X[-96:]), abs=1)
    assert rmse(y[-96:], model.predict(X[-96:])) < 4  # Flat: 12.
    assert "only keep pace with the time" in model.summary()


@seeds
def test_the_interval_covers_a_percentage_that_levels_off(seed):
    X, truth = days(1000), np.minimum(60 + 38 * np.arange(1000) / 700, 100)
    model = fitted(X, y := noisy(truth, 1, seed).clip(max=100), 700, seed)
    assert coverage(model, X[700:], y[700:]) > 0.9
    assert coverage(model, X[-50:], y[-50:]) > 0.9


@seeds
@pytest.mark.parametrize("known", [300, 730])
def test_a_slowly_moving_price_keeps_its_effect(known, seed):
    price = 10 + 2 * np.cos((np.arange(known + 90) - known) / (30 + 10 * seed))
    price[known:] = 8.5
    X, y = days(known + 90).assign(price=price), noisy(500 - 30 * price, 4, seed)
    model = fitted(X, y, known, seed)
    assert rmse(y[known:], model.predict(X[known:])) < 7  # The drop adds 105.


@seeds
def test_ten_months_of_a_strong_season_get_intervals_that_cover(seed):
    t = np.arange(426)
    X, y = days(426), noisy(100 + 30 * np.sin(2 * np.pi * t / YEAR + 2 * seed), 3, seed)
    assert coverage(fitted(X, y, 305, seed), X[305:], y[305:]) > 0.85
