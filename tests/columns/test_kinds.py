"""Text, identifiers, quantities and vectors, and the statistics that come from the target."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import QUICK, products

from deltaprop import TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}


def kind_of(cells, **settings):
    table = {"c": cells, "other": np.arange(len(cells)) % 7}
    return TabularRegressor(**QUICK, **settings).fit(table, table["other"])._model.encoder["c"].kind


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{n / 3:.1f} kmpl" for n in range(60)], "quantity"),
        ([f"{n},5平米" if n % 9 else None for n in range(60)], "quantity"),
        ([f"{n} m²" if n % 9 else "null m²" for n in range(1, 60)], "quantity"),
        ([f"{n}m2" for n in range(60)], "quantity"),
        ([f"{n / 4} l/100km" for n in range(60)], "quantity"),
        ([f"{n * 1e4:.2e} Pa" for n in range(60)], "quantity"),
        (["3 ROOM", "4 ROOM", "EXECUTIVE"] * 20, "category"),
        ([f"很好看的{chr(0x4E00 + n)}" for n in range(60)], "text"),
        (["New York", "Los Angeles", "San Jose"] * 20, "category"),
        ([f"Customer {n}" for n in range(60)], "category"),
        ([[n, n / 2] for n in range(60)], "vector"),
        ([f"[{n}. {n}e-2]" for n in range(60)], "vector"),
        ([["red", "new", f"tag{n}", "big"][: 2 + n % 3] for n in range(120)], "text"),
        ([[1] * (n % 3) for n in range(60)], "category"),
    ],
)
def test_a_kind_is_recognised(cells, kind):
    assert kind_of(cells) == kind


def test_the_user_has_the_last_word():
    reviews = products()[0].review
    assert kind_of(reviews, categorical="c") == "category"
    assert kind_of(pd.Categorical(["red car", "blue car"] * 20), text=["c"]) == "text"
    with pytest.raises(ValueError, match="'c' is named as both category and text"):
        kind_of(reviews, text="c", categorical="c")


@pytest.mark.parametrize("way", ["memory", "csv", "parquet", "Dask"])
def test_every_kind_tells_in_every_way_of_fitting(way, tmp_path):
    (X, y), (new, truth), model = products(4000), products(seed=1), TabularRegressor(**FAST)
    if way == "memory":
        model.fit(X, y)
    elif way == "Dask":
        X.assign(y=y).to_parquet(tmp_path / "d.parquet", row_group_size=1000)
        model.fit(dd.read_parquet(tmp_path / "d.parquet", split_row_groups=True), "y")
    else:
        getattr(X.assign(y=y), f"to_{way}")(tmp_path / f"d.{way}", index=False)
        model.fit_stream(tmp_path / f"d.{way}", "y")
    loss = root_mean_squared_error(truth, model.predict(new))
    assert loss < (
        1.1 if way == "memory" else 1.3
    )  # Each column explains a deviation of 1 or more.
    assert model.oof_loss_ == pytest.approx(loss, rel=0.25)


def test_one_column_of_text_is_enough():
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 600)
    filler = random.choice([f"w{n}" for n in range(300)], (600, 20))
    texts = [
        " ".join([*row, ["cat", "dog", "狗"][n]]) for row, n in zip(filler, labels, strict=True)
    ]
    model = TabularClassifier(**FAST).fit({"t": texts}, labels)
    assert model.predict({"t": ["w1 Cat w2", "w7, DOG!", "我的狗"]}).tolist() == [0, 1, 2]


@pytest.mark.parametrize("rows", [80, 2000])
def test_streamed_text_does_not_learn_the_held_out_targets(rows, tmp_path):
    random = np.random.default_rng(0)
    words = random.choice([f"w{n}" for n in range(rows)], (rows, 15))
    frame = pd.DataFrame({"t": [" ".join(row) for row in words], "y": random.normal(size=rows)})
    frame.to_csv(tmp_path / "d.csv", index=False)
    assert TabularRegressor(**FAST).fit_stream(tmp_path / "d.csv", "y").oof_score_ < 0.1


def test_no_rare_word_is_saved(tmp_path):
    X, y = products()
    X.loc[1:4, "review"] = "the zyxwvut works"
    TabularRegressor(**QUICK).fit(X, y).save(tmp_path / "m")
    saved = (tmp_path / "m").read_bytes()
    assert b"broken" in saved
    assert b"zyx" not in saved


def test_no_rare_level_has_a_statistic():
    X, y = products(1500)
    X.loc[:3, "shop"] = "rare"
    encoder = TabularRegressor(**QUICK).fit(X, y)._model.encoder
    (means,) = (each for each in encoder.target_encodings if each.columns == ("shop",))
    assert len(means.keys) == 25
    assert encoder["shop"].levels.index("rare") + 1 not in means.keys


def test_shuffled_labels_score_as_the_baseline():
    random = np.random.default_rng(0)
    X = products(3000)[0].assign(user=[f"u{n}" for n in random.integers(0, 400, 3000)])
    model = TabularClassifier(**FAST).fit(X, random.integers(0, 2, 3000))
    assert model.oof_loss_ == pytest.approx(np.log(2), abs=0.01)
    assert log_loss(random.integers(0, 2, 3000), model.predict_proba(X)) < 0.71


@pytest.mark.parametrize("way", ["memory", "stream"])
def test_nine_digit_codes_stay_distinct(way, tmp_path):
    random = np.random.default_rng(0)
    codes, values = np.r_[100_000_001:100_000_201, 999_000_001:999_000_201], random.normal(size=400)
    rows, model = random.integers(0, 400, 8000), TabularRegressor(**FAST)
    if way == "memory":
        model.fit({"code": codes[rows]}, values[rows])
    else:
        pd.DataFrame({"code": codes[rows], "y": values[rows]}).to_csv(
            tmp_path / "d.csv", index=False
        )
        model.fit_stream(tmp_path / "d.csv", "y")
    assert model.score({"code": codes}, values) > 0.95


def test_a_measurement_in_whole_numbers_stays_a_number():
    age = np.random.default_rng(0).integers(18, 90, 3000)
    assert (
        "identifier" not in TabularRegressor(**QUICK).fit({"age": age}, np.sin(age / 9)).summary()
    )


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("power", "40 hp", "'power' has '40 hp' at row 0"),
        ("vector", [1.0, 2.0], "has 2 numbers at row 0 .* each cell had 3"),
        ("vector", "tall", "has no list of numbers"),
    ],
)
def test_a_cell_that_would_be_misread_is_named(column, cell, message):
    X, y = products()
    model, row = TabularRegressor(**QUICK).fit(X, y), X.iloc[1]
    assert model.predict(row) == model.predict(dict(row)) == model.predict(X[1:2])
    assert model.predict({**row, "power": float(row.power[:-3])}) == model.predict(row)
    with pytest.raises(ValueError, match=message):
        model.predict({**row, column: cell})
