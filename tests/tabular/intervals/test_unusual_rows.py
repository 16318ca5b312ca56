"""A row that is unlike the training data gets an average prediction, and an honest interval."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import d2_pinball_score, r2_score, root_mean_squared_error

from deltaprop import DataWarning, TabularClassifier, TabularRegressor

FAST = {"effort": "fast", "random_state": 0}
EFFECTS = {
    "line": lambda x: 10 * x,
    "square": lambda x: 10 * x**2,
    "bowl": lambda x: 40 * (x - 0.5) ** 2,
}


def table(effect="line", rows=1500, seed=0, low=0, high=1):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.uniform(low, high, rows), "other": random.normal(size=rows)})
    X["plan"] = random.choice(["a", "b", "c", "d"], rows, p=[0.4, 0.3, 0.2, 0.1])
    y = EFFECTS[effect](X.x) + X.plan.map({"a": 0, "b": 4, "c": -3, "d": 9})
    return X, (y + 20 + random.normal(0, 0.1, rows)).to_numpy()


def covered(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**FAST).fit(*table())


@pytest.mark.parametrize(("effect", "gaps"), [("line", 0), ("bowl", 0), ("square", 2)])
def test_a_missing_number_predicts_the_average_with_a_wide_interval(effect, gaps):
    (X, y), (new, truth) = table(effect), table(effect, seed=1)
    X.loc[: gaps - 1, "x"] = np.nan
    model = TabularRegressor(**FAST).fit(X, y)
    assert model.predict(new.assign(x=np.nan)).mean() == pytest.approx(truth.mean(), abs=0.6)
    assert covered(model, new.assign(x=np.nan), truth) > 0.85
    assert 0.86 < covered(model, new, truth) < 0.97  # The ensemble errs less than a fold.
    assert np.diff(model.predict_interval(new)).mean() < 1


@pytest.mark.parametrize("level", ["new", None])
def test_an_unknown_level_predicts_the_average_with_a_wide_interval(model, level):
    new, truth = table(seed=1)
    new = new.assign(plan=[level] * len(new))
    assert model.predict(new).mean() == pytest.approx(truth.mean(), abs=0.8)
    assert covered(model, new, truth) > 0.8


@pytest.mark.parametrize("effect", ["line", "square"])
@pytest.mark.parametrize(("low", "high"), [(1.2, 1.5), (-0.5, -0.2)])
def test_intervals_widen_with_the_distance(effect, low, high):
    model = TabularRegressor(**FAST).fit(*table(effect))
    assert covered(model, *table(effect, seed=1, low=low, high=high)) > 0.85
    rows = {"x": [0.5, 1.1, 2, 50], "other": [0] * 4, "plan": ["a"] * 4}
    assert (np.diff(np.diff(model.predict_interval(rows)).ravel()) > 0).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"x": None}, "'x' has no value at row 0 .* never missing"),
        ({"x": np.nan}, "'x' has no value"),
        ({"plan": None}, "'plan' has no value"),
        ({"x": 50}, "'x' has '50' at row 0 .* far outside"),
    ],
)
def test_even_one_such_row_gets_a_warning(model, cells, message):
    row = {"x": 0.5, "other": 0.0, "plan": "a"}
    model.predict(row | {"other": None})
    model.predict(row | {"x": 1.5})
    with pytest.warns(DataWarning, match=message):
        model.predict(row | cells)


def test_a_classifier_and_the_command_warn_too(run):
    X, y = table()
    TabularClassifier(**FAST).fit(X, y > 27).save("m")
    X[:3].assign(x=[0.5, None, 0.1]).to_csv("new.csv", index=False)
    assert "new.csv, line 3, column 'x' has no value" in run("predict m new.csv").err


def test_a_missing_time_gets_a_wide_interval_and_a_warning():
    times = np.arange(300.0)
    y = 2 * times + np.random.default_rng(0).normal(size=300)
    model = TabularRegressor(**FAST).fit({"t": times}, y, time="t")
    with pytest.warns(DataWarning, match="'t' has .*no value"):
        assert covered(model, {"t": np.full(300, np.nan)}, y) > 0.85


def test_a_missing_vector_gets_a_wide_interval():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(1500, 4))
    X, y = pd.DataFrame({"v": list(vectors), "x": random.normal(size=1500)}), vectors.sum(axis=1)
    model = TabularRegressor(**FAST).fit(X, y)
    assert covered(model, X.assign(v=None), y) == pytest.approx(0.9, abs=0.07)


def test_onnx_widens_alike(model, tmp_path):
    x, plan = np.array([0.5, np.nan, 1.3, -7, 0.2]), np.array(["a", "b", "new", "c", ""], object)
    model.to_onnx(tmp_path / "m.onnx", coverage=0.8)
    feed = {"x": x[:, None], "other": np.zeros((5, 1)), "plan": plan[:, None]}
    _, low, high = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    expected = model.predict_interval({"x": x, "other": [0] * 5, "plan": plan}, 0.8)
    assert np.column_stack([low, high]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("rows", "asked", "most"), [(40, 0.999, "0.9756"), (12, 0.95, "0.923")])
def test_a_coverage_that_the_rows_cannot_back_is_refused(rows, asked, most, tmp_path):
    X, y = table(rows=rows)
    model = TabularRegressor(**FAST).fit(X, y)
    with pytest.raises(ValueError, match=f"{rows} held-out rows are only .* of at most {most}"):
        model.predict_interval(X, asked)
    with pytest.raises(ValueError, match="only enough for a coverage of at most"):
        model.to_onnx(tmp_path / "m.onnx", coverage=asked)
    assert model.predict_interval(X, float(most)).shape == (rows, 2)


def noisy(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    return X, X[:, 0] + random.normal(size=rows)


@pytest.mark.parametrize("quantile", [0.99, 0.9, 0.05])
def test_the_intervals_of_a_quantile_model_cover_what_was_asked(quantile, tmp_path):
    model = TabularRegressor(**FAST, loss="quantile", quantile=quantile).fit(*noisy(2000, 0))
    X, y = noisy(3000, 1)
    assert [covered(model, X, y, c) for c in (0.5, 0.9)] == pytest.approx([0.5, 0.9], abs=0.05)
    model.to_onnx(tmp_path / "m.onnx", coverage=0.5)
    feed = {"x0": X[:, :1], "x1": X[:, 1:]}
    _, *limits = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert np.column_stack(limits) == pytest.approx(model.predict_interval(X, 0.5), abs=1e-3)


@pytest.mark.parametrize("quantile", [0.5, 0.9, 0.2])
def test_the_baseline_of_a_quantile_is_weighted(quantile):
    X, _ = noisy(1000, 0)
    y = np.random.default_rng(1).normal(size=1000)
    weights = np.where(y > 0, 5.0, 1.0)
    model = TabularRegressor(**FAST, loss="quantile", quantile=quantile).fit(X, y, weights)
    expected = d2_pinball_score(y, model.oof_predictions_, sample_weight=weights, alpha=quantile)
    assert model.oof_score_ == pytest.approx(expected, abs=1e-3)


def test_each_output_has_scores_of_its_own():
    X, y = noisy(500, 0)
    both = np.column_stack([y, 1000 * X[:, 1]])
    model = TabularRegressor(**FAST).fit(X, both)
    predicted, each = model.oof_predictions_, {"multioutput": "raw_values"}
    assert model.oof_output_scores_ == pytest.approx(r2_score(both, predicted, **each))
    assert model.oof_output_losses_ == pytest.approx(
        root_mean_squared_error(both, predicted, **each), rel=1e-4
    )
    assert "output 1: RMSE" in model.summary()
