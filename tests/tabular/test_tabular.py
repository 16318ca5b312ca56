"""The Tabular estimators: what they learn, what they report, and how they are controlled."""

import pickle
import signal
import threading
from itertools import count

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import QUICK, grades, houses

from deltaprop import TabularClassifier, TabularRegressor
from deltaprop.tabular.members import learner


def differs_from_repeated_rows(estimator):
    reason = "Repeated rows fall into several folds; a weighted row falls into one."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [kind(**QUICK | {"epochs": 60}) for kind in (TabularClassifier, TabularRegressor)],
    expected_failed_checks=differs_from_repeated_rows,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("offset", "unit"), [(300_000, 50_000), (1e-4, 1e-5), (0, 1e200)])
def test_a_linear_target_is_learned_from_100_rows_in_any_units(offset, unit):
    z = np.random.default_rng(0).normal(size=(600, 4))
    X = np.column_stack([z * [1e-6, 1, 1e3, 1e9] + [0, 0, 1e6, 0], np.full(600, 2024)])
    y = z @ [1, -2, 0.5, 1]
    model = TabularRegressor(random_state=0).fit(X[:100], offset + unit * y[:100])
    assert metrics.r2_score(y[100:], (model.predict(X[100:]) - offset) / unit) > 0.9


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(effort="fast", random_state=0).fit(*houses(1500))


def test_the_held_out_score_foretells_the_test_score(regressor):
    X, y = houses(3000, seed=1)
    assert regressor.score(X, y) > 0.97
    assert regressor.oof_loss_ == pytest.approx(
        metrics.root_mean_squared_error(y, regressor.predict(X)), rel=0.2
    )
    assert regressor.baseline_loss_ == pytest.approx(houses(1500)[1].std(ddof=0), rel=1e-5)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover(regressor, coverage):
    X, y = houses(3000, seed=1)
    low, high = regressor.predict_interval(X, coverage).T
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=0.07)


def test_intervals_cover_closely_over_several_seeds():
    X, y = houses(3000, seed=1)
    # One seed's coverage strays by about 0.02, and moves with the processor's rounding.
    models = [TabularRegressor(effort="fast", random_state=s).fit(*houses(1500)) for s in range(5)]
    for coverage in (0.5, 0.9):
        limits = [model.predict_interval(X, coverage).T for model in models]
        covered = np.mean([(low <= y) & (y <= high) for low, high in limits])
        assert coverage - 0.02 < covered < coverage + 0.04


def test_importance_and_summary(regressor):
    importance = dict(zip(regressor.feature_names_in_, regressor.feature_importances_, strict=True))
    assert (
        importance["area"] > importance["town"] > importance["garden"] > 0.02 > importance["sold"]
    )
    assert sum(importance.values()) == pytest.approx(1)
    assert "left out: it is different in every row" in regressor.summary()


def test_noise_earns_no_score():
    random = np.random.default_rng(0)
    scores = [
        TabularClassifier(**QUICK | {"n_members": 5})
        .fit(random.normal(size=(60, 5)), np.arange(60) % 2)
        .oof_score_
        for _ in range(25)
    ]
    assert np.mean(scores) < 0.53


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 3))
    truth = 1 / (1 + np.exp(-X @ [1.5, -1, 0]))
    model = TabularClassifier(effort="fast", random_state=0).fit(
        X[:3000], random.uniform(size=3000) < truth[:3000]
    )
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - truth[3000:]).mean() < 0.04


def test_the_model_does_not_grow_with_the_rows():
    small, large = (
        len(pickle.dumps(TabularRegressor(**QUICK | {"epochs": 4}).fit(*houses(rows))))
        for rows in (10_000, 40_000)
    )
    assert large < 1.05 * small


@pytest.mark.parametrize("effort", ["normal", "best"])
def test_one_seed_gives_one_model_on_any_number_of_cores(effort):
    X, y = houses(30)
    one, three = (
        TabularClassifier(effort=effort, random_state=1, n_jobs=jobs).fit(X, grades(y))
        for jobs in (1, 3)
    )
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_engines_agree():
    X, y = houses()
    native, reference = (
        TabularRegressor(**QUICK | {"epochs": 3}, engine=name).fit(X, y)
        for name in ("native", "numpy")
    )
    assert (native.engine_, reference.engine_) == ("native", "numpy")
    assert_allclose(native.predict(X), reference.predict(X), rtol=1e-3)


def test_your_own_structure():
    model = TabularRegressor(
        hidden_layer_sizes=(7, 5), activation="tanh", epochs=2, n_members=7
    ).fit(*houses())
    assert model.n_members_ == 7
    assert {member.network.sizes[1:] for member in model._model.members} == {(7, 5, 1)}
    assert "7-5 tanh" in model.summary()


def test_ten_rows_a_rare_class_and_several_outputs():
    X, y = houses(10)
    classifier = TabularClassifier(random_state=0).fit(X, ["a"] * 5 + ["b"] * 4 + ["rare"])
    assert classifier.classes_.tolist() == ["a", "b", "rare"]
    assert_allclose(classifier.predict_proba(X).sum(axis=1), 1)
    X, y = houses()
    both = np.column_stack([y, -y * 1e-9])
    regressor = TabularRegressor(**QUICK).fit(X, both)
    assert regressor.score(X, both) > 0.9
    assert regressor.predict_interval(X).shape == (300, 2, 2)


def test_weights():
    X, y = houses(600)
    weights = np.arange(600) % 2
    model = TabularRegressor(**QUICK).fit(X, np.where(weights, y, 1e9), weights)
    assert model.score(X, y) > 0.9
    noise, rare = X[["area"]], np.arange(600) % 10 == 0
    plain, balanced = (
        TabularClassifier(**QUICK, class_weight=each)
        .fit(noise, rare)
        .predict_proba(noise)[:, 1]
        .mean()
        for each in (None, "balanced")
    )
    assert plain < 0.2 < 0.4 < balanced


def test_groups_keep_a_score_honest():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    X, y = (
        pd.DataFrame({"patient": "p" + groups.astype(str).astype(object)}),
        random.normal(size=40)[groups],
    )
    settings = QUICK | {"n_members": 5, "epochs": 60}
    assert TabularRegressor(**settings).fit(X, y).oof_score_ > 0.9
    assert TabularRegressor(**settings).fit(X, y, groups=groups).oof_score_ < 0.2


def test_time_ordered_splits_and_a_validation_set():
    X, y = houses(400)
    assert (
        TabularRegressor(**QUICK | {"n_members": 3}, cv=TimeSeriesSplit(3))
        .fit(X, y)
        ._model.scores.rows
        == 300
    )
    model = TabularRegressor(**QUICK).fit(
        X[:300], y[:300], X_val=X[300:].iloc[:, ::-1], y_val=y[300:]
    )
    assert model._model.scores.rows == 100
    assert model.oof_score_ == pytest.approx(model.score(X[300:], y[300:]), abs=0.02)


def test_a_deadline_shortens_the_schedule_but_finishes_it(monkeypatch):
    clock = count()
    monkeypatch.setattr(learner, "time", type("Clock", (), {"time": lambda: next(clock)}))
    spans = list(learner.spans(runs=1000, deadline=20, reserve=2))
    assert len(spans) == 18
    assert (spans[0][0], spans[-1][1]) == (0, 1)


def test_time_limits():
    X, y = houses()
    endless = TabularRegressor(epochs=10**6, time_limit=1.5, random_state=0).fit(X, y)
    assert np.isfinite(endless.predict(X)).all()
    assert np.isfinite(TabularRegressor(effort="best", time_limit=1e-6).fit(X, y).predict(X)).all()
    free, generous = (
        TabularRegressor(**QUICK, time_limit=limit).fit(X, y).predict(X) for limit in (None, 1e5)
    )
    assert_array_equal(free, generous)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_every_thread(monkeypatch):
    model, before = TabularRegressor(epochs=10**6, n_jobs=2), set(threading.enumerate())
    reports = count()

    def interrupt(done):
        if next(reports) == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(TabularRegressor, "_reporter", lambda self: interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*houses())
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("jobs", [1, 3])
def test_members_follow_joblibs_configuration(monkeypatch, jobs):
    threads, (X, y) = set(), houses()
    monkeypatch.setattr(
        TabularRegressor, "_reporter", lambda self: lambda _: threads.add(threading.get_ident())
    )
    with joblib.parallel_config(n_jobs=jobs):
        TabularRegressor(**QUICK | {"n_members": 5, "epochs": 200}).fit(X.drop(columns="sold"), y)
    assert len(threads - {threading.get_ident()}) == (0 if jobs == 1 else jobs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": "fats"}, "Did you mean 'fast'"),
        ({"categorical": ["rooom"]}, "Did you mean 'rooms'"),
        ({"time_limit": 0}, "time_limit"),
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes"),
        ({"cv": [([0, 1], [1, 2])]}, "both its training and its test rows"),
        ({"cv": [([0, 1], [999])]}, "does not fit a table of 300 rows"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**settings).fit(*houses())


def test_intervals_are_scored_as_the_labels_that_they_became():
    X, price = houses()
    y = pd.cut(price, [0, 200_000, 10**6])
    model = TabularClassifier(**QUICK).fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y.astype(str)) > 0.8


def test_labels_that_are_objects():
    X, y = houses()
    assert TabularClassifier(**QUICK).fit(X, pd.cut(y, [0, 200_000, 10**6])).classes_.tolist() == [
        "(0, 200000]",
        "(200000, 1000000]",
    ]
