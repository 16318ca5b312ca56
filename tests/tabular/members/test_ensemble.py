"""Members stop early, a linear or smooth one takes over where it suits, and one stands for all."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import claims, grades, houses, products

import deltaprop
from deltaprop import TabularClassifier, TabularRegressor
from deltaprop.engines.interface import Samples
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.early_stopping import Choice, Curve, Monitor

FAST = {"effort": "fast", "random_state": 0}


def share_of(model, name):
    return sum(each.share for each in model._model.members if name in each.hyperparameters)


def test_networks_stop_once_they_overfit_unless_the_epochs_are_given():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 12))
    y = np.abs(X[:, 0]) + random.normal(size=600)
    for epochs, stops in ((None, True), (60, False)):
        members = TabularRegressor(**FAST, epochs=epochs).fit(X, y)._model.members
        curves = [each.curve for each in members if each.curve.done]
        assert (np.median([curve.done[-1] for curve in curves]) < 0.7) == stops
        assert all(c.held_out[c.kept] < 1.1 * min(c.held_out) for c in curves)


@pytest.mark.parametrize(("rows", "stops"), [(2000, True), (50_000, False)])
def test_a_short_rise_in_the_loss_stops_only_a_small_tables_network(rows, stops):
    held = Samples(np.zeros((4, 1)), np.zeros((4, 1)))
    monitor = Monitor(None, held, [[0]], np.zeros(1))
    monitor.curve = Curve(done=[0.1, 0.2, 0.3], training=[0.3, 0.2, 0.2], kept=0)
    assert monitor.is_overfitting(rows) == stops


def test_a_checkpoint_is_kept_unless_it_is_clearly_worse():
    choice, noise = Choice("start"), np.resize([-1.0, 1.0], 100)
    offers = {"a": np.full(100, 5.0), "b": 5.09 + noise, "c": 5.11 + noise, "d": noise * np.nan}
    assert [choice.offer(*each) for each in offers.items()] == [True, True, False, False]
    assert choice.parameters == "b"


@pytest.mark.parametrize("kind", ["sparse", "factors"])
def test_more_columns_than_rows_do_about_as_well_as_a_linear_model(kind):
    random = np.random.default_rng(1)
    hidden, X = random.normal(size=(600, 3)), random.normal(size=(600, 600))
    X = X if kind == "sparse" else 2 * X + hidden @ random.normal(size=(3, 600))
    y = (X[:, :3] if kind == "sparse" else hidden) @ [3, -2, 2] + random.normal(size=600)
    models = (
        TabularRegressor(random_state=0),
        LassoCV(alphas=20, eps=0.03) if kind == "sparse" else RidgeCV(np.logspace(0, 5)),
    )
    ours, theirs = (
        root_mean_squared_error(y[80:], m.fit(X[:80], y[:80]).predict(X[80:])) for m in models
    )
    assert ours < 1.15 * theirs


# scikit-learn 1.10 renames the peer's penalty, and 1.9 does not know the new name.
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_member_is_a_logistic_regression(classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(4000, 12))).add_prefix("x")
    X["x1"], X["town"] = X.x0 + 0.05 * X.x1, random.choice(list("abcde"), 4000)
    dummies = pd.get_dummies(X, dtype=float)
    slopes = random.normal(size=(17, classes)) + np.outer([-30, 30, *[0] * 15], range(classes))
    y = (dummies.to_numpy() @ slopes + random.gumbel(size=(4000, classes))).argmax(axis=1)
    model = TabularClassifier(**FAST).fit(X[:1000], y[:1000])
    table, (piece, encoder) = model._model, model._new_rows(X[1000:])
    (linear,) = (each.network for each in table.members if each.hyperparameters == "linear")
    ours = mean_output([(1, linear)], encoder.encode(piece), "numpy", 1)
    ours /= ours.sum(axis=1, keepdims=True)
    peer = LogisticRegression(C=1e3, solver="newton-cholesky").fit(dummies[:1000], y[:1000])
    assert log_loss(y[1000:], ours) < 1.08 * log_loss(y[1000:], peer.predict_proba(dummies[1000:]))
    assert share_of(model, "linear") > 0.5


def test_a_curved_target_keeps_its_networks():
    X = np.random.default_rng(0).normal(size=(300, 3))
    assert share_of(TabularRegressor(**FAST).fit(X, X[:, 0] * X[:, 1]), "linear") == 0


def test_a_noiseless_target_gets_smooth_networks():
    X = np.random.default_rng(0).uniform(size=(2500, 3))
    y = np.exp(X[:, 0]) * np.sin(2 * X[:, 1]) / (1 + X[:, 2])
    model = TabularRegressor(random_state=0).fit(X[:500], y[:500])
    assert share_of(model, "smooth") > 0.7
    assert root_mean_squared_error(y[500:], model.predict(X[500:])) < 0.005 * y.std()


def regression(**settings):
    return TabularRegressor(**FAST, **settings), houses(600), houses(600, seed=1), {}


CASES = {
    "mean": regression,
    "quantile": lambda **more: regression(loss="quantile", quantile=0.8, **more),
    "counts": lambda **more: (
        TabularRegressor(**FAST, loss="poisson", n_members=5, **more),
        claims(1500)[:2],
        claims(600, seed=1)[:2],
        {"exposure": "years"},
    ),
    "text": lambda **more: (TabularRegressor(**FAST, **more), products(1500), products(600, 1), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_one_distilled_network_stands_for_the_ensemble(case, tmp_path):
    (student, train, (X, y), roles), (ensemble, *_) = CASES[case](distil=True), CASES[case]()
    ours, theirs = (model.fit(*train, **roles).predict(X) for model in (student, ensemble))
    assert student.n_members_ == 1
    assert root_mean_squared_error(ours, theirs) < 0.5 * root_mean_squared_error(y, theirs)
    low, high = student.predict_interval(X).T
    assert np.mean((low <= y) & (y <= high)) > 0.82
    assert np.isnan(student.oof_predictions_).mean() == pytest.approx(0.8, abs=0.02)
    assert "One network stands in for an ensemble of" in student.summary()
    total = np.sum(student.explain(X[:5]), axis=1) + student.base_value_
    assert list(total) == pytest.approx(ours[:5], rel=1e-3)


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_the_command_distils_a_classifier_that_exports(run, stream):
    X, price = houses(900)
    X = X[["area", "town"]]
    X.assign(y=grades(price)).to_csv("d.csv", index=False)
    assert (
        "changed the log loss by"
        in run(f"train d.csv --target y --effort fast --members 5 --distil {stream}").out
    )
    run("export d.model")
    model = deltaprop.load("d.model")
    feed = {"area": X[["area"]].to_numpy(), "town": X[["town"]].to_numpy(object)}
    _, exported = onnxruntime.InferenceSession("d.onnx").run(None, feed)
    assert (model.distil, model.n_members_) == (True, 1)
    assert exported == pytest.approx(model.predict_proba(X), abs=1e-4)
    assert model.score(X, grades(price)) > 0.6


def test_a_single_network_is_shipped_as_it_is():
    X, y, _ = claims(1500)
    model = TabularRegressor(**FAST, loss="poisson", distil=True).fit(X, y, exposure="years")
    assert share_of(model, "linear") == 1
    assert "nothing to distil" in model.summary()


def test_the_students_score_is_of_rows_that_its_teachers_never_saw():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1000, 10)), random.integers(0, 2, 1000)
    model = TabularClassifier(**FAST, distil=True, epochs=100).fit(X, y)
    assert model.oof_score_ == pytest.approx(0.5, abs=0.09)
