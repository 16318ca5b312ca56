"""Explanations, against exact Shapley values."""

import io
from itertools import permutations
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from models import MODELS, TABLE
from numpy.testing import assert_allclose
from scipy.special import logit

import deltaprop
from deltaprop import TabularRegressor, plot

TABLES = [name for name in MODELS if name.startswith("table")]


def shapley(predict, row, background):
    values = np.zeros(len(row))
    orders = list(permutations(range(len(row))))
    for order in orders:
        mixed, before = background.copy(), predict(background).mean()
        for column in order:
            mixed[:, column] = row[column]
            values[column] += (after := predict(mixed).mean()) - before
            before = after
    return values / len(orders)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: 2 * a - b,
        lambda a, b, c: a**2 + np.sin(2 * b) + (c > 0.5),
        lambda a, b, c: a * b + c,
        lambda a, b, c: (a + 1) * (b > 0) + c,
    ],
)
def test_contributions_are_near_shapley_values(function):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    model = TabularRegressor(effort="fast", random_state=0).fit(X, function(*X.T))
    exact = np.array([shapley(model.predict, row, X[:500]) for row in X[:20]])
    spread = model.predict(X).std()
    assert np.abs(model.explain(X[:20]) - exact).mean() < spread / 10
    assert model.base_value_ == pytest.approx(model.predict(X).mean(), abs=spread / 20)


def assert_adds_up(model, rows):
    total = np.asarray(model.explain(rows)).sum(axis=1)
    if isinstance(model, TabularRegressor):
        expected = model.predict(rows).reshape(len(rows), -1)[:, 0] - np.ravel(model.base_value_)[0]
    else:
        two = len(model.classes_) == 2
        places = np.searchsorted(model.classes_, model.pos_label_ if two else model.predict(rows))
        odds = logit(model.predict_proba(rows))
        expected = (odds - model.base_value_)[np.arange(len(rows)), places]
        named = model.explain(rows, model.classes_[1]).sum(axis=1)
        assert_allclose(named, odds[:, 1] - model.base_value_[1], atol=1e-4)
    assert_allclose(total, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", TABLES)
def test_contributions_add_up_and_can_be_drawn(name):
    model, rows = MODELS[name]()
    assert_adds_up(model, rows)
    panels, bars = plot.effects(model, rows), plot.explanation(model, rows[:1])
    assert all(panel.collections for panel in panels)
    total = np.asarray(model.explain(rows[:1])).sum()
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(total, rel=1e-4)
    pyplot.close("all")


@pytest.mark.parametrize("name", ["table_quantity", "table_classes"])
def test_a_model_of_format_3_is_explained_too(name):
    assert_adds_up(
        deltaprop.load(Path(__file__).parents[2] / f"fixtures/format-3/{name}.model"), TABLE
    )


def test_the_result_is_a_table_like_the_one_given():
    model, frame = MODELS["table_quantity"]()[0], TABLE.iloc[[7, 3], ::-1].assign(extra=1)
    result = model.explain(frame)
    assert (list(result.index), list(result.columns)) == ([7, 3], list(frame.columns))
    assert not result[["id", "extra"]].any(axis=None)
    assert_allclose(model.explain(pl.from_pandas(frame))["area"], result.area)
    assert_allclose(model.explain(frame.to_dict("list"))["area"], result.area)
    assert_allclose(model.explain(frame.iloc[0]), result.iloc[0], rtol=1e-4)
    assert model.explain(dict(frame.iloc[0]))["area"] == pytest.approx(result.area[7], rel=1e-4)
    lazy = model.explain(dd.from_pandas(frame, npartitions=2, sort=False))
    assert_allclose(lazy.compute(), result, rtol=1e-4)


def test_the_command_writes_the_contributions(run):
    (model := MODELS["table_quantity"]()[0]).save("m")
    TABLE.to_csv("new.csv", index=False)
    out = pd.read_csv(io.StringIO(run("predict m new.csv --explain").out))
    assert_allclose(out.filter(regex="^(base_value|contribution_)").sum(axis=1), out.prediction)
    assert_allclose(out.contribution_area, model.explain(TABLE).area)
