"""Each rule that guesses about the rows is tried on data that it would get wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.metrics import average_precision_score, f1_score, log_loss
from tables import QUICK

import deltaprop
from deltaprop import DataWarning, TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}


def plans(large, rows=3000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=rows), "plan": random.choice(["free", "pro"], rows)})
    y = 90 + X.x.to_numpy() + random.normal(0, 0.5, rows)
    X.loc[: large - 1, "plan"], y[:large] = "enterprise", 1e6 + random.normal(0, 1e4, large)
    return X, y


@pytest.mark.parametrize(("large", "rows"), [(12, 3000), (5, 3000), (8, 200)])
def test_five_outliers_or_more_are_the_users_decision(large, rows):
    X, y = plans(large, rows)
    with pytest.raises(ValueError, match=f"in {large} rows.*outliers='keep'.*outliers='drop'"):
        TabularRegressor(**FAST).fit(X, y)
    kept = TabularRegressor(**FAST, outliers="keep").fit(X, y)
    assert kept.predict(X[:1]) == pytest.approx(1e6, rel=0.25)
    with pytest.warns(DataWarning, match="left out"):
        assert TabularRegressor(**FAST, outliers="drop").fit(X, y).oof_loss_ < 0.7


def test_a_few_outliers_are_left_out_unless_they_are_kept():
    X, y = plans(4, 300)
    with pytest.warns(DataWarning, match="in 4 rows.*left out"):
        assert TabularRegressor(**FAST).fit(X, y).oof_loss_ < 0.7
    assert TabularRegressor(**FAST, outliers="keep").fit(X, y).predict(X[:1]) > 1e5


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_the_command_asks_about_outliers_too(run, stream):
    X, y = plans(12)
    X.assign(y=y).to_csv("d.csv", index=False)
    train = f"train d.csv --target y --effort fast {stream}"
    assert "--outliers keep" in run(train, status=1).err
    assert "left out" in run(f"{train} --outliers drop").err
    assert deltaprop.load("d.model").outliers == "drop"


@pytest.mark.parametrize("wild", [[1e6], [-1e7, 99999]])
def test_an_outlier_in_the_validation_set_is_left_out(wild):
    (X, y), (X_val, y_val) = plans(0, 1000), plans(0, 300, seed=1)
    y_val[: len(wild)] = wild
    with pytest.warns(DataWarning, match="left out.*row 0 of the validation set"):
        model = TabularRegressor(**FAST).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.oof_score_ > 0.7
    assert np.diff(model.predict_interval(X)).mean() < 2.5
    y_val[:6] = 1e6
    with pytest.raises(ValueError, match="outliers='keep'"):
        model.fit(X, y, X_val=X_val, y_val=y_val)


def batches(name, first=1, step=1, seed=0):
    """Ten batches of rows, each sorted by its label."""
    random = np.random.default_rng(seed)
    y = np.tile(np.repeat([0, 1], 50), 10)
    numbers = first + step * np.arange(1000)
    return pd.DataFrame({name: numbers, "x": random.normal(1.5 * y)}), y


@pytest.mark.parametrize("name", ["Id", "row", "index", "order_id", "PassengerId", "Row No."])
def test_a_row_key_is_left_out(name):
    X, y = batches(name)
    shuffled = np.random.default_rng(0).permutation(1000)[:800]
    model = TabularClassifier(**QUICK).fit(X.iloc[shuffled], y[shuffled])
    assert "left out: it only numbers the rows" in model.summary()
    assert model.oof_score_ == pytest.approx(model.score(*batches(name, 1001, seed=1)), abs=0.07)


@pytest.mark.parametrize("cell", [np.nan, 8])
def test_a_row_key_may_have_a_gap_or_a_repeat(cell):
    X, y = batches("id")
    X["id"] = X["id"].where(X["id"] != 9, cell)
    assert "left out: it only numbers the rows" in TabularClassifier(**QUICK).fit(X, y).summary()
    X["id"] = np.arange(1000) // 2
    assert "only numbers the rows" not in TabularClassifier(**QUICK).fit(X, y).summary()


@pytest.mark.parametrize(("step", "shuffled"), [(1, False), (10, False), (-7, False), (1, True)])
def test_any_other_row_counter_gives_a_forward_score(step, shuffled):
    X, y = batches("n", step=step)
    order = np.random.default_rng(0).permutation(1000) if shuffled else np.arange(1000)
    model = TabularClassifier(**FAST).fit(X.iloc[order], y[order])
    assert "'n' seems to count the rows" in model.summary()
    assert model.forward_score_ < 0.8 < model.oof_score_


@pytest.mark.parametrize("name", ["id", "price_index", "n"])
def test_distinct_whole_numbers_may_be_a_measurement(name):
    X = pd.DataFrame({name: np.arange(300), "x": np.arange(300) % 3})
    kinds = {name: "number"} if name == "id" else None
    model = TabularRegressor(**FAST, kinds=kinds).fit(X, np.sqrt(X[name]))
    assert model.oof_score_ > 0.98
    assert "trend" not in model.summary()


@pytest.mark.parametrize("seed", range(3))
def test_an_age_gives_a_continuous_rate(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": random.integers(18, 80, 4000), "years": random.uniform(0.003, 1, 4000)}
    )
    y = random.poisson(X.years * (0.1 + 0.4 * np.exp((18 - X.age) / 15)))
    model = TabularRegressor(loss="poisson", epochs=8, random_state=0).fit(X, y, exposure="years")
    at, beside = (model.predict({"age": X.age[:50] + h, "years": [1] * 50}) for h in (0, 0.001))
    assert beside == pytest.approx(at, rel=2e-3)


@pytest.mark.parametrize("unit", [1, 0.25])
def test_values_with_effects_of_their_own_are_shown_and_others_stay_near_the_average(unit):
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 100, 3000), random.normal(0, 1, 100)
    X, y = {"code": codes * unit}, 10 + effects[codes] + random.normal(0, 0.2, 3000)
    model = TabularRegressor(epochs=20, random_state=0).fit(X, y)
    assert "common values may have effects of their own" in model.summary()
    assert model.oof_loss_ < 0.3
    assert model.predict({"code": (np.arange(99) + 0.5) * unit}).mean() == pytest.approx(
        10, abs=0.4
    )


@pytest.mark.parametrize(
    "y",
    [
        [[0, 1], [1], [2, 0], [1]],
        [("a", "b"), ("a",), ("b",), ("a",)],
        pd.Series([("a", "b"), ("a",), ("b",), ("a",)]),
        pd.Series([["a"], ["a", "b"], [], ["b"]]),
        pd.Series([{"a"}, {"b"}, {"a", "b"}, {"a"}]),
        np.eye(4, 3),
        sparse.csr_array(np.eye(4, 3)),
    ],
)
def test_several_labels_in_a_row_get_a_hint(y):
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        TabularClassifier(**QUICK).fit({"x": [1, 2, 3, 4]}, y)


def test_lists_of_labels_in_a_file_get_the_hint(run):
    pd.DataFrame({"x": range(40), "y": [["a"], ["a", "b"]] * 20}).to_parquet("d.parquet")
    assert "MultiOutputClassifier" in run("train d.parquet --target y", status=1).err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("class_weight", ["balanced", {True: 20}, {False: 0.1}])
def test_scores_and_thresholds_count_rows_without_class_weights(class_weight):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 2))
    y = random.uniform(size=4000) < special.expit(1.5 * X[:, 0] - 4.4)
    model = TabularClassifier(**FAST, class_weight=class_weight, threshold="f1").fit(X, y)
    plain = TabularClassifier(**FAST, threshold="f1").fit(X, y)
    assert f1_score(y, model.predict(X)) > 0.85 * f1_score(y, plain.predict(X))
    assert model.predict_proba(X)[:, 1].mean() > 3 * y.mean()
    probabilities = model.oof_probabilities_
    assert model.oof_loss_ == pytest.approx(log_loss(y, probabilities), rel=1e-4)
    assert model.baseline_score_ == pytest.approx(1 - y.mean())
    precision = average_precision_score(y, probabilities[:, 1])
    assert model._model.scores.ranking[1] == pytest.approx(precision, abs=0.005)


@pytest.mark.parametrize(("cases", "as_shares"), [(300, False), (50_000, False), (1000, True)])
def test_a_table_of_counts_does_as_well_as_its_rows(cases, as_shares):
    random = np.random.default_rng(0)
    cells = pd.DataFrame({"a": np.repeat(list("abcde"), 6), "b": np.tile(np.arange(6), 5)})
    ones = random.binomial(cases, random.uniform(0.1, 0.9, 30))
    X, y, counts = pd.concat([cells, cells]), np.repeat([0, 1], 30), np.append(cases - ones, ones)
    model = TabularClassifier(**FAST).fit(X, y, counts / counts.sum() if as_shares else counts)
    assert np.abs(model.predict_proba(cells)[:, 1] - ones / cases).mean() < 0.015
    assert "seem to count cases" in model.summary()
    assert model.oof_probabilities_.shape == (60, 2)


@pytest.mark.parametrize("kind", ["text", "vector"])
@pytest.mark.parametrize("stamp", ["counter", "date"])
def test_a_stamp_does_not_hide_the_duplicates_of_one_column(kind, stamp):
    random = np.random.default_rng(0)
    words = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in "stv"]
    texts = [" ".join(random.choice(words, 8)) for _ in range(200)]
    cells = texts if kind == "text" else list(random.normal(size=(200, 16)))
    stamps = random.permutation(400).astype(int if stamp == "counter" else "datetime64[D]")
    X, y = pd.DataFrame({"c": cells * 2, "at": stamps}), np.tile(random.integers(0, 2, 200), 2)
    model = TabularClassifier(**FAST).fit(X, y)
    assert "400 rows are duplicates" in model.summary()
    assert model.oof_score_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("counts", [[[90, 10], [30, 70]], [[80, 15, 5], [20, 30, 50], [5, 90, 5]]])
def test_a_table_of_counts_may_have_only_a_few_cells(counts):
    cells, classes = np.shape(counts)
    X, y = pd.DataFrame({"arm": np.repeat(list("abc")[:cells], classes)}), [*range(classes)] * cells
    model = TabularClassifier(**FAST).fit(X, y, np.ravel(counts))
    assert model.predict_proba(X[::classes]) == pytest.approx(np.divide(counts, 100), abs=0.04)


def test_one_group_is_refused_by_the_name_of_its_argument():
    X, y = plans(0, 40)
    with pytest.raises(ValueError, match="groups= has only one group"):
        TabularRegressor(**FAST).fit(X, y, groups=["a"] * 40)


def test_survey_weights_are_no_counts():
    random = np.random.default_rng(0)
    X, y = {"a": random.choice(list("abcde"), 500)}, random.integers(0, 2, 500)
    model = TabularClassifier(**QUICK).fit(X, y, random.integers(100, 900, 500))
    assert "count cases" not in model.summary()


@pytest.mark.parametrize("kind", ["text", "vector", "number"])
@pytest.mark.parametrize("times", [2, 3])
def test_one_column_entered_twice_does_not_flatter(kind, times):
    random = np.random.default_rng(0)
    words = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in "stv"]
    cells = {
        "text": [" ".join(random.choice(words, 8)) for _ in range(300)],
        "vector": list(random.normal(size=(300, 16))),
        "number": random.normal(size=300).tolist(),
    }[kind]
    y = np.tile(random.integers(0, 2, 300), times)
    model = TabularClassifier(**FAST).fit(pd.DataFrame({"c": cells * times}), y)
    assert model.oof_score_ == pytest.approx(0.5, abs=0.08)


def test_an_index_that_starts_again_is_left_out():
    X, y = batches("index")
    model = TabularClassifier(**QUICK).fit(X.assign(index=X["index"] % 200), y)
    assert "left out: it only numbers the rows" in model.summary()
