"""New rows are compared with the training data: faults are caught, and ordinary rows are not."""

import json
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import deltaprop
from deltaprop import DataWarning, TabularRegressor

TINY = {"effort": "fast", "epochs": 8, "n_members": 2, "random_state": 0}
WORDS = ["late", "payment", "called", "twice", "about", "the", "fee", "happy", "angry", "loan"]


def loans(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    words, vectors = random.choice(WORDS, (rows, 4)), random.normal(size=(rows, 8))
    X = pd.DataFrame(
        {
            "months": random.integers(0, 73, rows),
            "amount": random.lognormal(5, 1.2, rows).round(2),
            "plan": random.choice(["basic", "plus", "gold"], rows, p=[0.6, 0.3, 0.1]),
            "note": [" ".join(each) + "!" for each in words],
            "vector": list(vectors),
            "noise": random.normal(size=rows),
            "same": 1,
        }
    )
    y = X.months / 15 + np.log(X.amount) + 3 * (X.plan == "plus") + 1.5 * vectors[:, 0]
    return X, y + 3 * (words == "angry").any(axis=1)


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**TINY).fit(*loans())


def drifted(model, X):
    table = model.drift(X)
    return dict(table[table.drifted][["column", "reason"]].to_numpy())


def warned(model, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X)
    assert all(each.category is DataWarning for each in caught)
    return [str(each.message) for each in caught]


FAULTS = [
    ("amount", lambda c: np.nan, "100% of rows have no value, against 0%"),
    ("plan", lambda c: None, "100% of rows have no value"),
    ("note", lambda c: "", "100% of rows have no value"),
    ("vector", lambda c: None, "100% of rows have no value"),
    ("months", lambda c: c / 12, "100% of rows are below"),
    ("months", lambda c: c // 12, "100% of rows are below"),
    ("amount", lambda c: c * np.where(c.index % 5 < 2, 100, 1), "of rows are above"),
    ("plan", lambda c: c.replace("gold", "Gold+"), "not learned, such as 'Gold+', against 0%"),
    ("plan", lambda c: c.replace("plus", "gold"), "of rows are 'gold'"),
    ("vector", lambda c: c * 3, "have a size above"),
    ("vector", lambda c: c / 3, "have a size below"),
    ("note", lambda c: [f"zahlung {i}x spät!" for i in c.index], "100% of rows have no known word"),
]


@pytest.mark.parametrize(("name", "spoil", "reason"), FAULTS)
def test_a_fault_is_caught_and_gets_one_warning(model, name, spoil, reason):
    X = loans(200, seed=1)[0]
    X[name] = spoil(X[name])
    found = drifted(model, X)
    assert list(found) == [name]
    assert reason in found[name]
    assert warned(model, X) == [f"Column {name!r} has drifted: {found[name]}."]


@pytest.mark.parametrize("rows", [20, 60, 5000])
def test_ordinary_rows_do_not_drift(model, rows):
    for seed in range(1, 2 + 300 // rows):
        assert drifted(model, loans(rows, seed)[0]) == {}


def test_the_table_has_a_row_for_each_column(model, tmp_path):
    X = loans(500, seed=1)[0]
    X.loc[:149, "amount"], X["noise"] = np.nan, X.noise + 5
    table = model.drift(X).set_index("column")
    assert list(table.index) == list(X)
    assert list(table) == ["drifted", "change", "reason", "importance", "matters"]
    assert table.change["amount"] == pytest.approx(0.3)
    assert table.importance.tolist() == model.feature_importances_.tolist()
    assert table.loc["noise", ["drifted", "matters"]].tolist() == [True, False]
    assert table.reason["same"] == "the model does not use it"
    assert [text.split()[1] for text in warned(model, X)] == ["'amount'"]
    model.save(tmp_path / "m")
    assert deltaprop.load(tmp_path / "m").drift(X).equals(model.drift(X))


def test_the_table_is_of_the_kind_that_was_given():
    X, y = loans(300)
    model = TabularRegressor(**TINY).fit(X := X[["months", "amount"]], y)
    new = X.assign(months=X.months / 12)
    assert model.drift(pl.from_pandas(new))["drifted"].to_list() == [True, False]
    assert model.drift(new.to_dict("list"))["drifted"].tolist() == [True, False]
    assert model.drift(dd.from_pandas(new, 30)).equals(model.drift(new))
    assert "at least 20 rows to detect drift" in model.drift(new[:19]).reason[0]
    with pytest.raises(ValueError, match="no rows to compare"):
        model.drift(new[:0])


def test_one_familiar_value_is_a_change_but_gets_no_warning(model):
    X = loans(200, seed=1)[0].assign(plan="gold", months=60)
    assert list(drifted(model, X)) == ["months", "plan"]
    assert warned(model, X) == []
    assert len(warned(model, X.assign(plan="tin", months=-999))) == 2


def test_a_value_that_float32_has_rounded_is_the_same():
    X = pd.DataFrame({"rate": np.resize([0.1, 0.3, 0.7], 300)})
    model = TabularRegressor(**TINY).fit(X, X.rate)
    assert drifted(model, X.astype(np.float32)) == {}


def test_an_exposure_in_other_units_matters():
    X = loans(400)[0][["months", "amount"]].assign(months=lambda X: X.months + 1)
    model = TabularRegressor(**TINY, loss="poisson").fit(X, X.months // 9, exposure="months")
    assert "'months' has drifted" in warned(model, X.assign(months=X.months / 12))[0]


def shop(days, customers, seed=0):
    random = np.random.default_rng(seed)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.repeat(days, 2), "D")
    who = random.choice(customers, len(day))
    X = pd.DataFrame({"day": day, "month": day.strftime("%b"), "who": [f"c{c}" for c in who]})
    X["ticket"] = random.permutation(len(X)) + 2 * days[0]
    X["heat"] = 10 * np.sin(day.day_of_year / 58) + random.normal(size=len(X))
    X["price"] = 100 + np.repeat(days, 2) / 50 + random.normal(0, 2, len(X))
    return X, X.heat / 3 + 4 * np.sin(who) + X.price / 5


def test_later_times_and_new_customers_are_not_drift():
    model = TabularRegressor(**TINY).fit(*shop(np.arange(1100), np.arange(60)))
    later = shop(np.arange(1100, 1190), np.arange(60, 90), seed=1)[0]
    assert (drifted(model, later), warned(model, later)) == ({}, [])
    assert "100% of rows have a level" in model.drift(later).set_index("column").reason["who"]
    spoiled = later.assign(day=pd.Timestamp("1970-01-01"), heat=later.heat * 2 + 32, who=None)
    found = drifted(model, spoiled.assign(price=later.price / 100))
    assert list(found) == ["day", "who", "heat", "price"]
    assert "are before 2020-01-0" in found["day"]


def test_a_forecast_of_some_of_the_series_is_not_drift():
    X = pd.DataFrame({"week": np.repeat(np.arange(130), 4), "shop": list("abcd") * 130})
    y = X.week / 10 + np.tile([5, 10, 20, 40], 130)
    model = TabularRegressor(**TINY).fit(X[:400], y[:400], time="week")
    assert drifted(model, later := X[400:].query("shop < 'c'")) == {}
    assert list(drifted(model, later.replace({"a": "A1"}))) == ["shop"]


def test_the_profiles_hold_nothing_of_fewer_than_five_rows(model):
    X, profiles = loans()[0], model._model.review.profiles
    assert not any((each.ranges[:, 2] % 5).any() for each in profiles.values())
    cuts = profiles["noise"].ranges[:, :2].reshape(-1, 1)
    assert not np.isclose(cuts, X.noise.to_numpy(), rtol=3e-7, atol=0).any()


def test_the_command_exits_with_3_if_a_column_that_matters_has_drifted(run):
    X, y = loans(400)
    X = X.drop(columns=["note", "vector"])
    X.assign(y=y).to_csv("d.csv", index=False)
    run("train d.csv --target y --effort fast --epochs 20")
    X.assign(noise=X.noise + 5).to_csv("minor.csv", index=False)
    assert "have drifted: none." in run("drift d.model minor.csv").out
    X.assign(months=X.months / 12).to_csv("years.csv", index=False)
    assert "have drifted: 'months'." in run("drift d.model years.csv", 3).out
    facts = json.loads(run("drift d.model years.csv --json", 3).out)
    expected = deltaprop.load("d.model").drift(pd.read_csv("years.csv"))
    assert facts == {"rows": 400, "drifted": True, "columns": expected.to_dict("records")}
    assert expected.reason[0] in run("predict d.model years.csv").err


def test_an_earlier_release_s_model_still_warns_of_new_units():
    path = Path(__file__).parents[2] / "fixtures/format-4/table_quantity.model"
    model, rows = deltaprop.load(path), json.loads(path.with_suffix(".json").read_text())["rows"]
    X = pd.DataFrame(rows).sample(40, replace=True, random_state=0).assign(area=99, rooms=70)
    assert "'rooms' has drifted: 100% of rows are above 6" in warned(model, X)[0]
    with pytest.raises(ValueError, match="Train it again"):
        model.drift(X)
