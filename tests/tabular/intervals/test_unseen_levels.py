"""Scores and intervals for customers that training never saw."""

import numpy as np
import pandas as pd
import pytest

from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def customers(first, seed):
    random = np.random.default_rng(seed)
    ids = first + np.repeat(np.arange(150), 10)
    X = pd.DataFrame({"customer": [f"c{i}" for i in ids], "x": random.normal(size=len(ids))})
    return X, random.normal(0, 10, 150)[ids - first] + X.x.to_numpy() + random.normal(size=len(ids))


def test_known_and_new_customers_each_get_a_score():
    X, y = customers(0, seed=0)
    model = TabularClassifier(**FAST).fit(X, y - X.x > 0)
    known, new = model.summary().split("For a new 'customer':")
    assert "with a known 'customer'" in known
    assert model.oof_score_ > 0.9
    assert float(new.split()[1].rstrip("%")) == pytest.approx(50, abs=12)


def test_new_customers_get_wider_intervals():
    (X, y), (strangers, theirs) = customers(0, seed=0), customers(1000, seed=1)
    model = TabularRegressor(**FAST).fit(X, y)
    assert coverage(model, strangers, theirs) == pytest.approx(0.9, abs=0.07)
    assert np.diff(model.predict_interval(X)).mean() < 8


def test_groups_and_weights_may_name_columns():
    X, y = customers(0, seed=0)
    weights = np.arange(len(y)) % 3
    by_name = TabularRegressor(**FAST).fit(X.assign(w=weights), y, "w", groups="customer")
    by_value = TabularRegressor(**FAST).fit(X[["x"]], y, weights, groups=X.customer)
    assert list(by_name.feature_names_in_) == ["x"]
    assert by_name.score(X.assign(w=weights), y, "w") == by_value.score(X, y, weights)
    assert by_name.oof_loss_ == by_value.oof_loss_ > 8
