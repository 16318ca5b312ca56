"""Counts, amounts and quantiles; rare classes and thresholds."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from tables import claims

import deltaprop
from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}
X, COUNTS, _ = claims()
NEW, NEW_COUNTS, MEANS = claims(seed=1)


@pytest.mark.parametrize("way", ["name", "values", "stream", "Dask"])
def test_an_exposure_scales_the_rate(way, tmp_path):
    model = TabularRegressor(**FAST, loss="poisson")
    if way == "values":
        predicted = (
            model.fit(X[["risk"]], COUNTS, exposure=X.years).predict(NEW[["risk"]]) * NEW.years
        )
    else:
        if way == "name":
            model.fit(X, COUNTS, exposure="years")
        elif way == "Dask":
            model.fit(dd.from_pandas(X.assign(y=COUNTS), npartitions=3), "y", exposure="years")
        else:
            X.assign(y=COUNTS).to_csv(tmp_path / "d.csv", index=False)
            model.fit_stream(tmp_path / "d.csv", "y", exposure="years")
        predicted = model.predict(NEW)
        assert_allclose(model.predict(NEW.assign(years=50 * NEW.years)), 50 * predicted, 1e-6)
    assert np.median(np.abs(predicted / MEANS - 1)) < 0.1
    expected = metrics.mean_poisson_deviance(NEW_COUNTS, predicted)
    assert model.oof_loss_ == pytest.approx(expected, rel=0.15)


def test_intervals_of_counts_are_whole():
    model = TabularRegressor(**FAST, loss="poisson").fit(X, COUNTS, exposure="years")
    low, high = limits = model.predict_interval(NEW).T
    assert not (limits % 1).any()
    assert 0.9 <= np.mean((low <= NEW_COUNTS) & (high >= NEW_COUNTS)) < 0.99


AMOUNTS = MEANS * np.random.default_rng(0).gamma(2, 500, len(MEANS))


@pytest.mark.parametrize(
    ("settings", "oracle", "factor"),
    [
        ({"loss": "absolute_error"}, metrics.mean_absolute_error, 839),
        (
            {"loss": "quantile", "quantile": 0.9},
            lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.9),
            1945,
        ),
        ({"loss": "poisson"}, metrics.mean_poisson_deviance, 1000),
        ({"loss": "gamma"}, metrics.mean_gamma_deviance, 1000),
        ({"loss": "tweedie"}, lambda *pair: metrics.mean_tweedie_deviance(*pair, power=1.5), 1000),
    ],
)
def test_each_loss_predicts_its_own_value_and_reports_itself(settings, oracle, factor):
    model = TabularRegressor(**FAST, **settings).fit(NEW, AMOUNTS)
    assert np.median(model.predict(NEW) / MEANS) == pytest.approx(factor, rel=0.06)
    assert model.oof_loss_ == pytest.approx(oracle(AMOUNTS, model.oof_predictions_), rel=1e-4)
    assert model.oof_score_ == pytest.approx(1 - model.oof_loss_ / model.baseline_loss_)
    low, high = model.predict_interval(NEW).T
    assert np.mean((low <= AMOUNTS) & (high >= AMOUNTS)) == pytest.approx(0.915, abs=0.05)


def test_no_amount_is_left_out():
    y = np.append(AMOUNTS[1:], 1e8)
    model = TabularRegressor(**FAST, loss="tweedie").fit(NEW, y)
    assert "on 4,000 rows" in model.summary()


def test_a_trend_in_counts_goes_on():
    days = np.arange(1200)
    y = np.random.default_rng(0).poisson(20 + days / 10)
    model = TabularRegressor(**FAST, loss="poisson").fit({"t": days[:900]}, y[:900], time="t")
    assert model.predict({"t": 1200}) == pytest.approx(140, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "y", "exposure", "message"),
    [
        ({"loss": "poison"}, COUNTS, None, "Did you mean 'poisson'"),
        ({"loss": "poisson"}, COUNTS - 1, None, "0 or more, but one is -1"),
        ({"loss": "gamma"}, COUNTS, None, "use loss='tweedie'"),
        ({"loss": "quantile"}, COUNTS, None, "needs quantile="),
        ({"quantile": 0.9}, COUNTS, None, "quantile= is for loss='quantile'"),
        ({"loss": "absolute_error"}, COUNTS, "years", "needs a loss that predicts the mean"),
        ({}, COUNTS, "risk", "'risk' has '-0.13.* at row 1 .* not negative"),
        ({}, COUNTS, 0 * X.years, "exposure is 0, the target must be 0"),
        ({}, COUNTS, "yeras", "Did you mean 'years'"),
    ],
)
def test_what_a_loss_cannot_take_is_named(settings, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**settings).fit(X, y, exposure=exposure)


def test_the_command_takes_counts_for_a_quantity(run):
    few = np.random.default_rng(0).binomial(COUNTS, 0.25)
    X.assign(y=few).to_csv("d.csv", index=False)
    said = run("train d.csv --target y --effort fast").err
    assert "since it holds counts. The loss is poisson; change it with --loss." in said
    assert "If that is wrong, give --task classification" in said
    run("train d.csv --target y --effort fast --exposure years")
    predicted = deltaprop.load("d.model").predict(X)
    facts = json.loads(run("evaluate d.model d.csv --json").out)
    expected = metrics.mean_poisson_deviance(few, predicted)
    assert facts["deviance"] == pytest.approx(expected)
    assert "pinball" in run("train d.csv --target y --effort fast --quantile 0.8").out
    assert "for regression" in run("train d.csv --target y --loss gamma --threshold f1", 1).err


RARE = COUNTS > 4


@pytest.mark.parametrize("labels", [(0, 1), ("ok", "fraud")])
@pytest.mark.parametrize("measure", ["f1", "balanced_accuracy"])
def test_a_threshold_is_the_best_one_out_of_fold(measure, labels):
    y = np.array(labels)[RARE.astype(int)]
    model = TabularClassifier(**FAST, threshold=measure).fit(X, y)
    positive = model.classes_.tolist().index(labels[1])
    given = model.oof_probabilities_[:, positive]

    def score(threshold):
        return getattr(metrics, f"{measure}_score")(RARE, given >= threshold)

    others = np.quantile(given, np.r_[0:0.1:20j, 0.9:1:20j])
    assert score(model.threshold_) > max(map(score, others)) - 0.005
    chosen = model.predict_proba(NEW)[:, positive] >= model.threshold_
    assert ((model.predict(NEW) == labels[1]) == chosen).all()


def test_rare_classes_are_scored_by_their_ranking(run):
    X.assign(y=np.where(RARE, "fraud", "ok")).to_csv("d.csv", index=False)
    said = run("train d.csv --target y --effort fast --threshold 0.1 --positive fraud").out
    assert all(
        each in said for each in ("ROC AUC", "(the share of 'fraud')", "Main columns: 'risk'")
    )
    model, facts = deltaprop.load("d.model"), json.loads(run("evaluate d.model d.csv --json").out)
    fraud = model.predict_proba(X)[:, 0]
    assert facts["roc_auc"] == pytest.approx(metrics.roc_auc_score(RARE, fraud), abs=1e-3)
    expected = metrics.average_precision_score(RARE, fraud)
    assert facts["average_precision"] == pytest.approx(expected, abs=2e-3)
    assert facts["accuracy"] == pytest.approx(np.mean((fraud > 0.1) == RARE))
    assert pd.read_csv("d.csv").y.eq(model.predict(X)).mean() == pytest.approx(facts["accuracy"])


def test_a_threshold_needs_two_classes():
    with pytest.raises(ValueError, match="two classes, but there are 3"):
        TabularClassifier(threshold=0.3).fit(X, COUNTS.clip(max=2))
