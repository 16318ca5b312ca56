"""What a fit says about its data, and what it keeps of it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import QUICK, grades, houses

import deltaprop
from deltaprop import DataWarning, TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}


def plain(rows=1000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return X, (10 + X.a + X.b + random.normal(0, 0.5, rows)).to_numpy().copy()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_clean_tables_get_no_warning(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = (TabularRegressor if name == "diabetes" else TabularClassifier)(**FAST).fit(X, y)
    assert model.score(X, y) > model.baseline_score_


def test_intervals_follow_a_flag_for_noise():
    def table(seed):
        random = np.random.default_rng(seed)
        X = pd.DataFrame({"x": random.normal(size=4000), "flag": random.uniform(size=4000) < 0.2})
        return X, 10 * X.x + random.normal(0, np.where(X.flag, 20, 2))

    X, y = table(seed=1)
    low, high = TabularRegressor(**FAST).fit(*table(seed=0)).predict_interval(X).T
    covered = ((low <= y) & (y <= high)).groupby(X.flag).mean()
    assert covered.tolist() == pytest.approx([0.9, 0.9], abs=0.04)


@pytest.mark.parametrize("wild", [99999, -1e7])
@pytest.mark.parametrize("way", ["memory", "stream"])
def test_one_wild_target_is_left_out_and_named(wild, way, tmp_path):
    (X, y), (new, truth), model = plain(), plain(seed=1), TabularRegressor(**FAST)
    y[17] = wild
    X.assign(y=y).to_csv(path := tmp_path / "d.csv", index=False)
    with pytest.warns(DataWarning, match="left out.*" + ("17" if way == "memory" else "line 19")):
        model.fit(X, y) if way == "memory" else model.fit_stream(path, "y")
    assert root_mean_squared_error(truth, model.predict(new)) < 0.6
    assert model.oof_loss_ < 0.6


@pytest.mark.parametrize("kind", ["two", "mostly ten"])
def test_a_wild_target_is_found_among_others(kind):
    X, y = plain()
    y = y if kind == "two" else np.where(X.a > 0.5, y, 10)
    y[: 1 + (kind == "two")] = 99999
    with pytest.warns(DataWarning, match="left out"):
        assert TabularRegressor(**FAST).fit(X, y).oof_loss_ < 0.7


@pytest.mark.parametrize("zeros", [0, 0.95])
def test_honest_heavy_tails_keep_their_mean(zeros):
    (X, _), random = plain(4000), np.random.default_rng(0)
    y = random.lognormal(0, 2, 4000) * (random.uniform(size=4000) >= zeros)
    assert TabularRegressor(**FAST).fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.25)


@pytest.mark.parametrize("leak", ["words", "score", "amount"])
def test_a_column_that_gives_the_target_away_is_named(leak):
    X, y = plain()
    model = (TabularRegressor if leak == "amount" else TabularClassifier)(**FAST)
    X["after"] = {"words": np.where(y > 10, "paid", "open"), "score": y, "amount": 1.2 * y}[leak]
    with pytest.warns(DataWarning, match="'after' alone predicts"):
        model.fit(X, y if leak == "amount" else y > 10)


@pytest.mark.parametrize("kind", [TabularRegressor, TabularClassifier])
def test_no_skill_is_said(kind):
    with pytest.warns(DataWarning, match="no better than the baseline"):
        kind(**FAST).fit(plain()[0], np.random.default_rng(5).integers(0, 2, 1000))


def test_nothing_usable_is_an_error():
    with pytest.raises(ValueError, match=r"No column is left.*'id'.*'same'"):
        TabularRegressor().fit({"id": [f"r{i}" for i in range(50)], "same": [1] * 50}, range(50))


def test_a_member_that_diverges_is_reported(monkeypatch):
    monkeypatch.setattr("deltaprop.tabular.objectives.regression.Regression.peak_rate", 1e30)
    with pytest.warns(DataWarning) as said:
        TabularRegressor(**FAST).fit(*plain())
    assert "diverged in 5 of 5 networks" in str(said[0].message)


def test_a_code_for_a_missing_target_is_named():
    X, y = plain()
    y[::20] = -200
    with pytest.warns(DataWarning) as said:
        TabularRegressor(**FAST).fit(X, y)
    assert "is -200 in 50 rows" in str(said[0].message)


@pytest.mark.filterwarnings("error:.* has drifted")
def test_a_main_column_in_new_units_is_named():
    X, y = plain()
    model = TabularRegressor(**FAST).fit(X, y)
    with pytest.warns(DataWarning, match="'a' has drifted"):
        model.predict(X.assign(a=1000 * X.a)[:20])
    model.predict(X.assign(a=X.a + 7)[:19])
    model.predict(X.assign(c=1000 * X.c))


@pytest.mark.parametrize("rows", [7, 200, 20_000])
@pytest.mark.parametrize("spacing", ["even", "random"])
def test_the_model_file_holds_no_rare_value(rows, spacing, tmp_path):
    random = np.random.default_rng(0)
    salary = 30_011.0 + (13 * np.arange(rows) if spacing == "even" else random.choice(10**6, rows))
    bonus = salary / 7 + random.normal(0, 100, rows)
    TabularRegressor(**QUICK | {"epochs": 2}).fit({"salary": salary}, bonus).save(tmp_path / "m")
    model = deltaprop.load(tmp_path / "m")._model
    (scale,), moments = model.encoder.columns[0].scales, model.objective.moments
    stored = [*scale.edges, scale.median, *moments.low, *moments.high]
    assert not np.isin(stored, [*salary, *bonus]).any()
    assert str(int(salary.max())) not in deltaprop.load(tmp_path / "m").summary()


def test_out_of_fold_predictions_give_the_reported_loss_and_are_not_saved(tmp_path):
    X, price = houses()
    model = TabularRegressor(**FAST).fit(X, price)
    assert root_mean_squared_error(price, model.oof_predictions_) == pytest.approx(model.oof_loss_)
    model.save(tmp_path / "m")
    assert deltaprop.load(tmp_path / "m").oof_predictions_ is None
    assert pickle.loads(pickle.dumps(model)).oof_predictions_ is None
    model = TabularClassifier(**FAST).fit(X, grades(price))
    assert log_loss(grades(price), model.oof_probabilities_) == pytest.approx(model.oof_loss_)
    assert np.mean(model.oof_predictions_ == grades(price)) == pytest.approx(model.oof_score_)
