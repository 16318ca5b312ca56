"""`jacobian`, against finite differences of the predictions."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from models import shop_sales
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from tables import QUICK, claims, grades, houses

from deltaprop import TabularClassifier, TabularRegressor, load

X, PRICE = houses(400)
NEW = houses(80, 1)[0].dropna().assign(rooms=lambda rows: rows.rooms * 0.8 + 0.55)
STEPS = {"area": 0.1, "rooms": 0.01}


def assert_slopes(found, predict, rows=NEW, steps=STEPS):
    """A step that crosses a knot of a curve averages two slopes, so a few rows may differ."""
    for name, step in steps.items():
        above, below = (predict(rows.assign(**{name: rows[name] + h})) for h in (step, -step))
        expected = (above - below) / (2 * step)
        assert (size := np.abs(expected).mean()) > 0
        assert np.isclose(found[name], expected, rtol=0.02, atol=0.02 * size).mean() > 0.9


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "gamma"])
def test_a_regression(loss):
    model = TabularRegressor(**QUICK, loss=loss).fit(X, np.column_stack([PRICE, 1e9 / PRICE]))
    for output in (0, 1):
        assert_slopes(model.jacobian(NEW, output), lambda rows, i=output: model.predict(rows)[:, i])


def test_the_positive_class_or_any_label():
    model = TabularClassifier(**QUICK, pos_label=False).fit(X, PRICE.median() < PRICE)
    assert_slopes(model.jacobian(NEW), lambda rows: model.predict_proba(rows)[:, 0])
    model = TabularClassifier(**QUICK).fit(X, grades(PRICE))
    assert_slopes(model.jacobian(NEW, model.classes_[2]), lambda r: model.predict_proba(r)[:, 2])


def test_an_exposure():
    rows, counts, _ = claims(1000)
    model = TabularRegressor(**QUICK, loss="poisson").fit(rows, counts, exposure="years")
    rows = claims(80, 1)[0]
    assert_slopes(model.jacobian(rows), model.predict, rows, {"risk": 2e-4, "years": 0.01})


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
def test_outside_the_range_and_where_predictions_are_clipped():
    model = TabularRegressor(**QUICK).fit(X, PRICE.clip(upper=200_000))
    rows = NEW.assign(area=NEW.area - 2000)
    assert_slopes(model.jacobian(rows), model.predict, rows, {"area": 5})
    clipped = model.predict(NEW) == model.predict(NEW).max()
    assert clipped.sum() > 1
    assert not model.jacobian(NEW)[clipped].area.any()


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
def test_a_forecast_and_its_time():
    rows = X.drop(columns="sold").assign(week=np.arange(len(X)) // 2)
    model = TabularRegressor(**QUICK, loss="gamma")
    model.fit(rows, PRICE * (1 + rows.week / 50), time="week")
    rows = NEW.assign(week=np.linspace(210, 300, len(NEW)))
    assert_slopes(model.jacobian(rows), model.predict, rows, STEPS | {"week": 0.1})


def test_a_trend_of_format_4_which_has_networks_of_its_own():
    model = load(Path(__file__).parents[2] / "fixtures/format-4/table_two_trends.model")
    rows = shop_sales(slice(100, 130))[0].assign(day=pd.Timestamp("2024-06-01"), sale=0.5)
    assert_slopes(model.jacobian(rows, 1), lambda r: model.predict(r)[:, 1], rows, {"sale": 0.01})


def test_it_is_a_table_like_x_with_nan_for_what_is_not_a_number():
    model = TabularRegressor(**QUICK).fit(X, PRICE)
    rows = X[::-3][X.columns[::-1]]
    found = model.jacobian(rows)
    assert (found.index.equals(rows.index), list(found)) == (True, list(rows))
    assert found[["town", "sold"]].isna().all(axis=None)
    assert found.rooms.isna().equals(rows.rooms.isna())
    assert not found.id.any()
    assert found.area.mean() == pytest.approx(100, rel=0.2)
    assert_allclose(model.jacobian(dd.from_pandas(X, npartitions=2)).compute(), model.jacobian(X))
    assert model.jacobian(X[:0]).shape == (0, 6)


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
def test_scipy_finds_the_bottom_of_a_bowl():
    random, bottom = np.random.default_rng(0), np.array([0.3, -0.4])
    rows = random.uniform(-1, 1, (1000, 2))
    model = TabularRegressor(random_state=0).fit(rows, np.square(rows - bottom).sum(axis=1))
    for start in random.uniform(-0.9, 0.9, (5, 2)):
        best = minimize(
            lambda x: model.predict([x])[0],
            start,
            jac=lambda x: model.jacobian([x])[0],
            bounds=[(-1, 1)] * 2,
        )
        assert_allclose(best.x, bottom, atol=0.05)
