"""The score is for rows that have no duplicate in the training data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold

from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}


def homes(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcde"))
    return X, (3 * X.a + X.b * X.c + random.normal(0, 2, rows)).to_numpy()


NEW, TRUTH = homes(3000, seed=1)


def repeated(rows, times, redrawn=()):
    (X, y), random = homes(rows, seed=0), np.random.default_rng(2)
    order = random.permutation(np.repeat(np.arange(rows), times))
    X = X.iloc[order].reset_index(drop=True)
    return X.assign(**{name: random.normal(size=len(X)) for name in redrawn}), y[order]


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("redrawn", ["", "e"])
@pytest.mark.parametrize("times", [2, 5, np.arange(300) % 9 + 1])
def test_repeats_neither_flatter_nor_harm(times, redrawn):
    model = TabularRegressor(**FAST).fit(*repeated(300, times, redrawn))
    plain = TabularRegressor(**FAST).fit(*homes(300, seed=0))
    loss, without = (root_mean_squared_error(TRUTH, m.predict(NEW)) for m in (model, plain))
    assert model.oof_loss_ == pytest.approx(loss, rel=0.15)
    assert loss < 1.1 * without  # Uneven copies are uneven weights, which cost a little.
    assert coverage(model, NEW, TRUTH) == pytest.approx(0.9, abs=0.05)
    assert "Duplicates share a fold" in model.summary()


@pytest.mark.parametrize("way", ["stream", "Dask"])
def test_out_of_memory_copies_are_held_out_together(way, tmp_path):
    X, y = repeated(1000, 5)
    model, frame = TabularRegressor(**FAST), X.assign(y=y)
    if way == "Dask":
        model.fit(dd.from_pandas(frame, npartitions=4), "y")
    else:
        frame.to_csv(tmp_path / "d.csv", index=False)
        model.fit_stream(tmp_path / "d.csv", "y")
    loss = root_mean_squared_error(TRUTH, model.predict(NEW))
    assert model.oof_loss_ == pytest.approx(loss, rel=0.15)
    assert "duplicates" in model.summary()


def test_an_oversampled_class_does_not_inflate_the_score():
    X, y = homes(1000, seed=0)
    rare = np.flatnonzero(y > 4.5)
    rows = np.append(np.arange(1000), np.random.default_rng(0).choice(rare, 1000 - 2 * len(rare)))
    model = TabularClassifier(**FAST).fit(X.iloc[rows], y[rows] > 4.5)
    assert model.oof_score_ == pytest.approx(model.score(NEW, TRUTH > 4.5), abs=0.04)


def test_copies_keep_their_weight():
    X, _ = homes(400, seed=0)
    X, y = X.iloc[np.append(np.arange(400), np.repeat(np.arange(200), 2))], np.zeros(800)
    y[:200] = y[400:] = 1
    assert TabularRegressor(**FAST).fit(X, y).predict(NEW).mean() == pytest.approx(0.75, abs=0.06)


def test_rows_that_repeat_by_chance_keep_their_score():
    random = np.random.default_rng(0)
    codes, labels = random.integers(0, 6, (3000, 2)), random.integers(0, 2, (6, 6))
    X = pd.DataFrame(np.array(list("abcdef"))[codes], columns=["one", "other"])
    model = TabularClassifier(**FAST).fit(X, labels[*codes.T])
    assert model.oof_score_ == 1
    assert "uplicates" not in model.summary()


def test_the_users_own_folds_are_followed():
    model = TabularRegressor(**FAST, cv=KFold(5)).fit(*repeated(100, 5))
    assert model.oof_loss_ < 1.5
    assert "uplicates" not in model.summary()


def test_very_many_copies_are_still_copies():
    assert TabularRegressor(**FAST).fit(*repeated(100, 30)).oof_loss_ > 1.7


def test_a_row_number_hides_no_near_copies():
    X, y = repeated(200, 5, "e")
    assert TabularRegressor(**FAST).fit(X.assign(id=range(len(X))), y).oof_loss_ > 1.7
