"""How series are found and named, and what every part of a model does with them."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from models import store_sales
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error as rmse

from deltaprop import TabularClassifier, TabularRegressor, load

TINY = {"effort": "fast", "n_members": 1, "epochs": 3, "random_state": 0}
FAST = {"effort": "fast", "random_state": 0}
PAST, FUTURE = slice(600), slice(600, 714)
X, Y = store_sales(slice(None))


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**FAST, loss="poisson").fit(X[PAST], Y[PAST])


def forecast_line(X, y, **roles):
    lines = TabularRegressor(**TINY).fit(X, y, **roles).summary().splitlines()
    return next(line for line in lines if line.startswith("Forecasts"))


def test_the_fewest_columns_that_leave_one_row_a_day_are_the_series():
    more = X.assign(
        region=X.store > 100, visitors=np.random.default_rng(1).integers(0, 10**4, len(X))
    )[PAST]
    assert "6 series by 'store' and 'item'" in forecast_line(more, Y[PAST])
    with_gaps = np.random.default_rng(0).uniform(size=600) < 0.7
    assert "6 series by 'store' and 'item'" in forecast_line(more[with_gaps], Y[PAST][with_gaps])


def test_the_user_can_name_the_series_or_ask_for_one():
    assert "3 series by 'store'," in forecast_line(X[PAST], Y[PAST], series="store")
    assert "the whole table as one series" in forecast_line(X[PAST], Y[PAST], series=[])


def test_series_that_never_share_a_time_are_missed_until_they_are_named():
    t = np.arange(600)
    rows = pd.DataFrame({"at": pd.date_range("2024", periods=600, freq="h"), "sensor": t % 2})
    y = 100 + np.where(t % 2, 0.1, -0.1) * t
    assert "as one series" in forecast_line(rows[:500], y[:500])
    named = TabularRegressor(**TINY).fit(rows[:500], y[:500], series=["sensor"])
    assert named.predict(rows[-2:]) == pytest.approx(y[-2:], abs=2)


def test_events_have_one_level_and_keep_their_columns_effects():
    random, days = np.random.default_rng(0), np.arange(2400) // 6
    sales = pd.DataFrame({"day": pd.Timestamp("2022") + pd.to_timedelta(days, "D")})
    sales["area"] = random.integers(40, 160, 2400)
    sales["agent"] = random.integers(0, 150, 2400).astype(str)
    truth = sales.area.to_numpy() * (100 + days / 10)
    model = TabularRegressor(**FAST).fit(sales[:1800], (truth + random.normal(0, 300, 2400))[:1800])
    assert "as one series" in model.summary()
    assert rmse(truth[1800:], model.predict(sales[1800:])) < 300  # Flat: 600.


def test_a_season_that_differs_within_a_series_is_left_to_the_networks():
    random, days = np.random.default_rng(0), np.arange(2600) // 2
    kinds = random.choice([-1, 1], 2600)
    rows = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "ice": kinds})
    truth = 50 + 20 * kinds * np.sin(days * 2 * np.pi / 365.25)
    model = TabularRegressor(**FAST).fit(rows[:2200], (truth + random.normal(0, 2, 2600))[:2200])
    assert rmse(truth[2200:], model.predict(rows[2200:])) < 4  # With one season: 14.


def test_a_price_that_rises_like_a_clock_is_taken_for_one_until_it_is_declared():
    rows = X[PAST].assign(price=10 + np.arange(600) // 6 / 100)
    guessed = TabularRegressor(**TINY).fit(rows, Y[PAST])
    assert "so forecasts ignore them: 'price'" in guessed.summary()
    declared = TabularRegressor(**TINY, kinds={"price": "number"}).fit(rows, Y[PAST])
    assert "ignore them" not in declared.summary()


@pytest.mark.parametrize(
    ("columns", "series", "message"),
    [
        (["day", "store"], ["stor"], "no column 'stor' for series="),
        (["day", "store"], ["day"], "series= needs categories or numbers other than the time"),
        (["store", "item"], ["store"], "series= needs a column of times. Name it with time="),
        (["day", "weight"], ["weight"], "no series of five rows or more"),
    ],
)
def test_series_that_cannot_be_are_refused(columns, series, message):
    rows = X.assign(weight=np.random.default_rng(1).uniform(size=len(X)))[columns]
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**TINY).fit(rows, Y, series=series)


@pytest.mark.parametrize("distil", [False, True])
def test_counts_follow_their_series_season_and_offers(model, distil):
    if distil:
        model = clone(model).set_params(distil=True).fit(X[PAST], Y[PAST])
    predicted = model.predict(X[FUTURE])
    assert np.abs(predicted - Y[FUTURE]).mean() < 1.5 * np.sqrt(Y[FUTURE]).mean()
    low, high = model.predict_interval(X[FUTURE]).T
    assert np.mean((low <= Y[FUTURE]) & (Y[FUTURE] <= high)) > 0.85


@pytest.mark.parametrize(
    ("loss", "quantile"), [("gamma", None), ("tweedie", None), ("quantile", 0.9)]
)
def test_other_losses_are_forecast_too(loss, quantile):
    truth = np.outer(100 + np.arange(120), [1, 1, 5, 5, 20, 20]).ravel()
    rows = X[["day"]].assign(series=[*"abcdef"] * 120)
    y = truth * np.random.default_rng(0).gamma(100, 0.01, 720)
    model = TabularRegressor(**TINY, loss=loss, quantile=quantile).fit(rows[PAST], y[PAST])
    expected = 1.13 if quantile else 1  # This is the 0.9 quantile of the gamma factor.
    assert np.mean(model.predict(rows[FUTURE]) / truth[FUTURE]) == pytest.approx(expected, abs=0.05)


def test_a_new_series_gets_a_typical_forecast_and_a_wide_interval(model):
    rows = X[FUTURE][:6].assign(offer=False)
    known, new = model.predict(rows), rows.assign(item="oats")
    assert known.min() * 0.9 < model.predict(new).min() < model.predict(new).max() < known.max()
    assert (
        np.diff(model.predict_interval(new)).min() > 3 * np.diff(model.predict_interval(rows)).max()
    )


def test_a_series_of_under_five_rows_leaves_no_number_in_the_model():
    rows = X[PAST].copy()
    rows.loc[[575, 581, 587, 593], "store"] = 777
    forecast = TabularRegressor(**TINY).fit(rows, Y[PAST])._model.forecast
    assert forecast.keys.levels[0].tolist() == [100, 101, 102]
    assert len(forecast.components[0].level) == 1 + 6


def test_explanations_add_up_and_give_an_offer_its_own_series_effect(model):
    rows = X[FUTURE]
    explained, predicted = model.explain(rows), model.predict(rows)
    assert explained.sum(axis=1).to_numpy() + model.base_value_ == pytest.approx(predicted)
    assert explained.offer[rows.offer].min() > 0


def test_one_row_and_a_saved_model_give_the_same_forecast(model, tmp_path):
    model.save(tmp_path / "m.model")
    rows, loaded = X.iloc[[10, 650, 719]], load(tmp_path / "m.model")
    for row, limits in zip(rows.to_dict("records"), model.predict_interval(rows), strict=True):
        assert loaded.predict_interval(row)[0] == pytest.approx(limits)
    assert loaded.summary() == model.summary()


def test_the_forward_score_stands_beside_the_last_week_repeated(tmp_path):
    rows = X[["day", "store", "item"]][PAST]
    y = np.tile(np.random.default_rng(0).uniform(0, 100, 42), 15)[:600] + np.random.default_rng(
        1
    ).normal(size=600)
    TabularRegressor(**TINY).fit(rows, y).save(tmp_path / "m.model")
    model = load(tmp_path / "m.model")
    repeated = np.resize(y[480 - 42 : 480], 120)
    assert f"baseline {rmse(y[480:], repeated):.4g} (the last week, repeated)" in model.summary()
    record = model._model.backtest
    assert record.history.means["actual"][:, 0] == pytest.approx(
        y[:480].reshape(-1, 6).mean(axis=1)
    )
    errors = np.abs(y[480:] - repeated).reshape(-1, 6).mean(axis=1)
    assert record.forward.means["baseline_error"][:, 0] == pytest.approx(errors, rel=1e-4)


def test_without_a_season_the_baseline_is_the_last_value():
    years, y = pd.DataFrame({"year": np.arange(1950, 2000)}), np.arange(50.0) ** 2
    summary = TabularRegressor(**TINY).fit(years, y, time="year").summary()
    assert f"baseline {rmse(y[40:], [y[39]] * 10):.4g} (the last value)" in summary


@pytest.mark.parametrize(
    ("frequency", "form"), [("QS", "{:%Y}Q{}"), ("MS", "{:%Y-%m}"), ("W-MON", "{:%G-W%V}")]
)
def test_periods_are_forecast(frequency, form):
    dates = pd.date_range("2000", periods=60, freq=frequency)
    rows = pd.DataFrame({"period": [form.format(date, date.quarter) for date in dates]})
    y = 100 + 2 * np.arange(60.0)
    model = TabularRegressor(**TINY).fit(rows[:52], y[:52])
    assert model.predict(rows[52:]) == pytest.approx(y[52:], abs=1)


def test_a_row_counter_gives_a_forward_score_and_no_trend():
    rows = pd.DataFrame({"n": np.arange(400), "x": np.random.default_rng(1).normal(size=400)})
    model = TabularRegressor(**TINY).fit(rows[:300], np.arange(300.0))
    assert model.forward_loss_ > 20
    assert "Forecasts" not in model.summary()
    with pytest.warns(UserWarning, match="'n' has drifted: 100% of rows are above"):
        assert model.predict(rows[300:]).max() <= 300


def test_a_missing_word_in_the_time_is_missing_in_onnx_too(tmp_path):
    years = np.repeat(np.arange(2000.0, 2020), 5)
    rows = pd.DataFrame({"year": np.where(np.arange(100) % 20, years, 9999)})
    model = TabularRegressor(**TINY, missing=[9999]).fit(rows, 10 * (years - 2000), time="year")
    model.to_onnx(tmp_path / "m.onnx", coverage=0.9)
    new = np.array([[9999], [2025], [np.nan], [2010]])
    values, *limits = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"year": new})
    assert values == pytest.approx(model.predict({"year": new[:, 0]}), rel=1e-4)
    assert np.transpose(limits) == pytest.approx(
        model.predict_interval({"year": new[:, 0]}), rel=1e-4
    )
    assert values[0] == values[2] < 190 < values[1]


def test_a_stream_finds_the_series_in_its_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("deltaprop.tabular.data.sample.SAMPLE_ROWS", 1200)
    rows = pd.DataFrame(
        {"day": pd.date_range("2020", periods=1100).repeat(4), "shop": [*"abcd"] * 1100}
    )
    y = 500 + np.outer(np.arange(1100), [0.1, -0.1, 0.2, 0]).ravel()
    rows.assign(y=y + np.random.default_rng(1).normal(size=4400))[:4000].to_csv(
        tmp_path / "s.csv", index=False
    )
    model = TabularRegressor(**TINY).fit_stream(tmp_path / "s.csv", "y")
    assert model.predict(rows[-4:]) == pytest.approx(y[-4:], abs=2)
    assert "as one series" in model.fit_stream(tmp_path / "s.csv", "y", series=[]).summary()


def test_the_command_names_the_series_and_the_baseline(run):
    X.assign(sales=Y)[PAST].to_csv("s.csv", index=False)
    train = "train s.csv --target sales --effort fast --epochs 3"
    said = run(train).out
    assert "6 series by 'store' and 'item'" in said
    assert "(the last week, repeated)" in said
    assert json.loads(run(f"{train} --series item --json").out)["series"] == ["item"]
    assert json.loads(run(f"{train} --series '' --json").out)["series"] == []
    assert (
        "--series needs a regression"
        in run(f"{train.replace('sales', 'offer')} --series item --task classification", 1).err
    )


def test_classes_keep_no_numbers_for_series():
    model = TabularClassifier(**TINY).fit(X[PAST], Y[PAST] > 100)
    assert model.forward_score_ is not None
    assert "Forecasts" not in model.summary()
