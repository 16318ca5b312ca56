"""One small fitted model of every kind, with rows to try it on."""

from unittest import mock

import numpy as np
import pandas as pd
from tables import QUICK, claims, grades, houses, products

from deltaprop import MLPClassifier, MLPRegressor, Network, TabularClassifier, TabularRegressor
from deltaprop.tabular.members import plans

TABLE, PRICE = houses()
ROWS = np.random.default_rng(0).normal(size=(40, 3))
SMALL = {"hidden_layer_sizes": (4, 3), "max_iter": 20, "random_state": 0}
TINY = QUICK | {"hidden_layer_sizes": (4,)}


def new_houses():
    """With gaps where training had none, unseen levels and outliers."""
    frame = houses(40, seed=1)[0].astype({"garden": float})
    frame.loc[:2, ["area", "town", "garden", "sold"]] = None
    frame.loc[3:4, ["area", "town"]] = 1e30, "Wick"
    return frame


REPEATS = np.arange(450.0)[:, None] % 40


def with_common_values(rows=REPEATS):
    with mock.patch.object(plans, "SHARP", plans.WITH_COMMON_VALUES):
        return TabularRegressor(**TINY).fit(rows, REPEATS[:, 0] % 7 + 1)


def shop_sales(rows=slice(600)):
    """With a trend, shops that differ, and noise that depends on a flag."""
    random, days = np.random.default_rng(0), np.arange(700)
    shops, sale = random.integers(0, 40, 700), random.uniform(size=700) < 0.3
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"),
            "shop": [f"s{shop}" for shop in np.where(days < 650, shops, 99)],
            "sale": sale,
        }
    )
    sales = 100 + days / 2 + 5 * shops + random.normal(0, np.where(sale, 30, 2))
    return frame[rows], sales[rows]


def visits(rows=slice(600)):
    """Counts over some hours each, whose rate grows, with a time of day."""
    frame, sales = shop_sales(slice(None))
    random = np.random.default_rng(1)
    frame = frame.assign(
        hours=random.uniform(1, 8, 700).round(1),
        opens=[f"{hour}:30" for hour in random.integers(6, 12, 700)],
    )
    return frame[rows], random.poisson(sales * frame.hours / 20)[rows]


def store_sales(rows=slice(600)):
    """Six series by a number and a category, with a weekly season. The last day has new ones."""
    days, stores = np.arange(720) // 6, np.arange(720) % 3
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"),
            "store": np.where(days < 119, 100 + stores, 100 + 2 * stores),
            "item": ["tea", "rye"] * 360,
            "offer": np.random.default_rng(0).uniform(size=720) < 0.2,
        }
    )
    rates = (20 + stores * days) * (1 + (days % 7 == 0) + frame.offer) * ([1, 3] * 360)
    return frame[rows], np.random.default_rng(1).poisson(rates)[rows]


def with_exposure_as_values():
    X, counts, _ = claims(500)
    return TabularRegressor(**TINY, loss="poisson").fit(X[["risk"]], counts, exposure=X.years)


def with_two_trends():
    X, sales = shop_sales()
    both = np.column_stack([sales, 900 - sales])
    return TabularRegressor(**TINY | {"epochs": 60}).fit(X, both)


MODELS = {
    "network": lambda: (
        Network([3, 4, 4, 4, 4, 2], ["leaky_relu", "gelu", "silu", "sigmoid"], "softmax", seed=0),
        ROWS,
    ),
    "mlp_binary": lambda: (
        MLPClassifier(**SMALL, class_weight={True: 2}).fit(ROWS.astype(np.float32), ROWS[:, 0] > 0),
        ROWS.astype(np.float32),
    ),
    "mlp_classes": lambda: (
        MLPClassifier(**SMALL, activation="tanh").fit(
            ROWS, np.array(["a", "b", "é"])[ROWS.argmax(axis=1)]
        ),
        ROWS,
    ),
    "mlp_multilabel": lambda: (
        MLPClassifier(**SMALL, solver="lbfgs").fit(ROWS, (ROWS > 0).astype(int)),
        ROWS,
    ),
    "mlp_poisson": lambda: (
        MLPRegressor("poisson", **SMALL, n_iter_no_change=np.inf).fit(ROWS, ROWS[:, 0] ** 2),
        ROWS,
    ),
    "table_classes": lambda: (TabularClassifier(**TINY).fit(TABLE, grades(PRICE)), new_houses()),
    "table_quantity": lambda: (TabularRegressor(**TINY).fit(TABLE, PRICE), new_houses()),
    "table_common": lambda: (with_common_values(), REPEATS + [[0], [0.5], [0]] * 150),
    "table_trend": lambda: (
        TabularRegressor(**TINY | {"epochs": 60, "n_members": 5}).fit(*shop_sales()),
        shop_sales(slice(550, None, 5))[0],
    ),
    "table_count_trend": lambda: (
        TabularRegressor(**TINY | {"epochs": 60}, loss="poisson").fit(*visits(), exposure="hours"),
        visits(slice(550, None, 5))[0],
    ),
    "table_two_trends": lambda: (with_two_trends(), shop_sales(slice(550, None, 5))[0]),
    "table_series": lambda: (
        TabularRegressor(**TINY, loss="quantile", quantile=0.8).fit(*store_sales()),
        store_sales(slice(590, None, 3))[0],
    ),
    "table_rates": lambda: (with_exposure_as_values(), claims(30, seed=1)[0][["risk"]]),
    "table_text": lambda: (
        TabularRegressor(**TINY).fit(*products(1500)),
        products(30, seed=1)[0].assign(shop=["s1", "new", None] * 10),
    ),
    "table_claims": lambda: (
        TabularRegressor(**TINY, loss="poisson").fit(*claims(500)[:2], exposure="years"),
        claims(30, seed=1)[0],
    ),
    "table_threshold": lambda: (
        TabularClassifier(**TINY, threshold=0.1).fit(TABLE, PRICE > 300_000),
        new_houses(),
    ),
    "table_array": lambda: (TabularRegressor(**TINY).fit(ROWS, ROWS[:, :2] + 10), ROWS),
}


def outputs(model, rows):
    methods = ("predict", "predict_proba", "predict_interval")
    return {name: getattr(model, name)(rows) for name in methods if hasattr(model, name)}


def explanation(model, rows):
    """Of the first output, or of the last class."""
    label = model.classes_[-1:].tolist() if hasattr(model, "classes_") else []
    return np.asarray(pd.DataFrame(model.explain(rows, *label)), float)
