"""`predict_quantiles`, against distributions whose quantiles are known."""

import io
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import mean_pinball_loss
from tables import QUICK, claims, grades, houses

from deltaprop import TabularClassifier, TabularRegressor

SHARES = [0.05, 0.25, 0.45, 0.5, 0.55, 0.75, 0.95]
PERCENTILES = np.arange(1, 100) / 100


def skewed(rows, seed):
    """One column moves the target, and the other widens its skewed noise."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(size=(rows, 2)), columns=["level", "noise"])
    truth = stats.gamma(2, loc=5 * X[["level"]].to_numpy(), scale=0.3 + 2 * X[["noise"]].to_numpy())
    return X, truth.rvs(random_state=random).ravel(), truth


@cache
def skewed_model():
    return TabularRegressor(effort="fast", random_state=0).fit(*skewed(4000, 0)[:2])


def test_skewed_noise_of_changing_size():
    X, y, truth = skewed(5000, 1)
    found = skewed_model().predict_quantiles(X, SHARES)
    assert_allclose((y[:, None] <= found).mean(axis=0), SHARES, atol=0.04)
    ours, best = (
        sum(mean_pinball_loss(y, q, alpha=share) for share, q in zip(SHARES, each.T, strict=True))
        for each in (found, truth.ppf(SHARES))
    )
    assert ours < 1.03 * best


def test_they_are_the_limits_of_intervals_in_the_order_given():
    X, model = skewed(50, 1)[0], skewed_model()
    assert_allclose(model.predict_quantiles(X, [0.95, 0.05]), model.predict_interval(X)[:, ::-1])
    one = model.predict_quantiles(X.iloc[0].to_dict(), 0.5)
    assert_allclose(one, model.predict_quantiles(X, SHARES)[:1, [3]], rtol=1e-6)
    lazy = model.predict_quantiles(dd.from_pandas(X, npartitions=2), SHARES).compute()
    assert_array_equal(lazy[SHARES], model.predict_quantiles(X, SHARES))


def test_counts_are_whole_and_mostly_the_true_ones():
    model = TabularRegressor(**QUICK, loss="poisson").fit(*claims()[:2], exposure="years")
    X, _, means = claims(1000, 1)
    found = model.predict_quantiles(X, SHARES)
    assert_array_equal(found, found.round().clip(min=0))
    assert np.mean(found == stats.poisson.ppf(SHARES, means[:, None]), axis=0).min() > 0.6


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
@pytest.mark.parametrize("settings", [{}, {"loss": "gamma"}, {"loss": "quantile", "quantile": 0.9}])
def test_they_never_cross_even_for_unusual_rows_and_forecasts(settings):
    X, price = houses(600)
    price += 200 * (X.sold - X.sold.min()).dt.days
    model = TabularRegressor(**QUICK | settings).fit(X, np.column_stack([price, price**0.5]))
    later = X.assign(sold=X.sold + pd.Timedelta(days=900))
    rows = pd.concat([each[:20] for each in (X, later, X.assign(area=1e5), X.assign(town="?"))])
    found = model.predict_quantiles(rows, PERCENTILES)
    assert found.shape == (80, 2, 99)
    assert (np.diff(found) >= 0).all()
    assert (found[..., -1] > found[..., 0]).all()


@pytest.mark.parametrize("given", [[], [0], [0.5, 1], [50], ["half"], [np.nan], None, [0.99999]])
def test_bad_quantiles(given):
    with pytest.raises(ValueError, match="quantiles"):
        skewed_model().predict_quantiles(skewed(5, 1)[0], given)


def test_the_command(run):
    (X := skewed(20, 1)[0]).to_csv("d.csv", index=False)
    skewed_model().save("m.model")
    table = pd.read_csv(io.StringIO(run("predict m.model d.csv --quantiles 0.1,0.5,.975").out))
    assert list(table) == ["prediction", "quantile_0.1", "quantile_0.5", "quantile_0.975"]
    assert_allclose(table.iloc[:, 1:], skewed_model().predict_quantiles(X, [0.1, 0.5, 0.975]))
    assert "such as 0.1,0.5,0.9" in run("predict m.model d.csv --quantiles 10%", 1).err
    X, price = houses(60)
    X.to_csv("d.csv", index=False)
    TabularClassifier(**QUICK).fit(X, grades(price)).save("m.model")
    assert "--quantiles is for regression" in run("predict m.model d.csv --quantiles 0.5", 1).err
