"""A column may have several roles, and its kind may be fixed, by every route."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from tables import QUICK, claims, houses

import deltaprop
from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}
TRAIN = "train d.csv --target y --hidden 16 --epochs 20 --members 2"


def kinds_of(model):
    return {column.name: column.kind for column in model._model.encoder.columns}


def by_route(route, X, y, run, settings=None, flags="", **roles):
    model, table = TabularRegressor(**QUICK, **settings or {}), X.assign(y=y)
    table.to_csv("d.csv", index=False)
    if route == "command":
        run(" ".join([TRAIN, flags, *(f"--{role} {name}" for role, name in roles.items())]))
        return deltaprop.load("d.model")
    if route == "stream":
        return model.fit_stream("d.csv", "y", **roles)
    if route == "Dask":
        return model.fit(dd.from_pandas(table, npartitions=3), "y", **roles)
    return model.fit(X, y, **roles)


ROUTES = pytest.mark.parametrize("route", ["frame", "command", "stream", "Dask"])


@pytest.mark.parametrize("other", ["sample_weight", "groups", "time"])
def test_an_exposure_may_have_another_role(other):
    X, y, _ = claims(1500)
    model = TabularRegressor(**FAST, loss="poisson").fit(X, y, exposure="years", **{other: "years"})
    one, ten = model.predict({"risk": [0.0, 0.0], "years": [1, 10]})
    assert ten == pytest.approx(10 * one)
    assert one == pytest.approx(0.3, rel=0.25)
    assert (model.forward_score_ is not None) == (other == "time")


@ROUTES
def test_the_exposure_may_be_the_time_by_every_route(route, run):
    X, y, _ = claims(1500)
    model = by_route(route, X, y, run, {"loss": "poisson"}, exposure="years", time="years")
    one, ten = model.predict({"risk": [0.0, 0.0], "years": [1, 10]})
    assert ten == pytest.approx(10 * one)
    assert model.forward_score_ is not None


def test_the_command_takes_an_exposure_that_is_also_the_weight(run):
    model = by_route("command", *claims(500)[:2], run, exposure="years", weight="years")
    assert kinds_of(model) == {"risk": "number", "years": "exposure"}


@pytest.mark.parametrize("route", ["frame", "command"])
def test_the_time_may_be_the_groups(route, run):
    random = np.random.default_rng(0)
    days = random.integers(0, 60, 600)
    X = pd.DataFrame(
        {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "x": days % 2}
    )
    y = random.normal(0, 10, 60)[days] + 0.5
    model = by_route(route, X, y, run, groups="day", time="day")
    assert kinds_of(model)["day"] == "date"
    assert model.forward_score_ is not None
    assert model.oof_score_ < 0.2  # Each day has a level of its own, which no other day tells.


@pytest.mark.parametrize(("loss", "scale"), [("poisson", 1e5), ("poisson", 30), ("tweedie", 1e4)])
def test_with_an_exposure_as_values_everything_is_a_rate(loss, scale):
    random = np.random.default_rng(0)
    X, people = random.normal(size=(4000, 2)), random.uniform(0.5, 2, 4000) * scale
    rates = 80 / scale * np.exp(0.3 * X[:, 0])
    y = random.poisson(rates * people)
    model = TabularRegressor(**FAST, loss=loss).fit(X[:2000], y[:2000], exposure=people[:2000])
    assert np.median(model.predict(X) / rates) == pytest.approx(1, abs=0.03)
    assert np.median(model.oof_predictions_ / rates[:2000]) == pytest.approx(1, abs=0.03)
    (low, high), observed = model.predict_interval(X[2000:]).T, (y / people)[2000:]
    assert np.mean((low <= observed) & (observed <= high)) == pytest.approx(0.9, abs=0.04)


def test_a_loaded_model_has_the_parameters_that_it_was_trained_with(run):
    X, y = houses()
    X = X.assign(area=X.area.mask(X.index % 5 == 0, -999))
    flags = "--missing -999 --decimal . --dates ymd --kind rooms=category --kind id=ignore"
    trained = by_route("command", X, y, run, flags=flags)
    assert (trained.missing, trained.decimal, trained.dates) == (["-999"], ".", "ymd")
    again = clone(trained).fit(X, y)
    assert again.summary().splitlines()[3].endswith("60 missing")
    assert kinds_of(again) == kinds_of(trained)
    TabularRegressor(**QUICK).fit_stream("d.csv", "y", missing=[-999]).save("s.model")
    assert deltaprop.load("s.model").missing == ["-999"]


@pytest.mark.parametrize(
    ("estimator", "y", "word"),
    [
        (TabularClassifier, ["a", "b", "n.d.", "a"], "n.d."),
        (TabularClassifier, [0, 1, -999, 1], -999),
        (TabularClassifier, pd.Categorical(["a", "b", " ? ", "a"]), "?"),
        (TabularRegressor, [0.5, 1.5, -999, 2.5], -999),
        (TabularRegressor, ["0.5", "1.5", "n.d.", "2.5"], "n.d."),
    ],
)
def test_a_missing_word_in_y_is_a_missing_target(estimator, y, word):
    with pytest.raises(ValueError, match=r"at row 2 .*counts as missing"):
        estimator(**QUICK, missing=[word]).fit({"x": [1, 2, 3, 4]}, y)


def postcodes():
    random = np.random.default_rng(0)
    codes = random.integers(0, 300, 3000)
    X = pd.DataFrame({"code": 1000 + codes, "zip": codes % 7, "row": range(3000), "x": codes % 4})
    return X, random.normal(0, 5, 300)[codes] + random.normal(size=3000)


@ROUTES
def test_kinds_fix_how_columns_are_read(route, run):
    kinds = {"code": "number", "zip": "category", "row": "ignore", "x": "identifier"}
    flags = " ".join(f"--kind {name}={kind}" for name, kind in kinds.items())
    X, y = postcodes()
    model = by_route(route, X, y, run, {"kinds": kinds}, flags)
    assert kinds_of(model) == kinds
    assert not len(model._model.encoder["code"].scales[0].common)
    assert model.predict(X.drop(columns="row")).tolist() == model.predict(X).tolist()


def test_unasked_that_number_would_be_an_identifier():
    X, y = postcodes()
    assert kinds_of(TabularRegressor(**QUICK).fit(X[["code"]], y)) == {"code": "identifier"}


def test_kinds_take_positions():
    X, y = postcodes()
    model = TabularRegressor(**QUICK, kinds={1: "category"}).fit(X.to_numpy(), y)
    assert kinds_of(model)["x1"] == "category"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": {"town": "number"}}, r"Column 'town' has '.+' at row [0-3] "),
        ({"kinds": {"area": "numbre"}}, "Did you mean 'number'"),
        ({"kinds": {"aera": "number"}}, "no column 'aera' for kinds=. Did you mean 'area'"),
        ({"kinds": ["area"]}, "a dict from a column to its kind"),
        ({"kinds": {"area": "number"}, "categorical": ["area"]}, "both number and category"),
    ],
)
def test_misuse_of_kinds_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**QUICK, **settings).fit(*houses())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind town=date", "column 'town' has 'Köln, Süd' in a column of dates"),
        ("--kind town", "as in age=number"),
        ("--kind y=text", "The target 'y' cannot be of the kind text"),
        ("--drop area --exposure area", "cannot be the target, or be dropped"),
    ],
)
def test_the_command_names_misuse_too(run, flags, message):
    X, y = houses()
    X.assign(y=y).to_csv("d.csv", index=False)
    assert message in run(f"{TRAIN} {flags}", status=1).err
