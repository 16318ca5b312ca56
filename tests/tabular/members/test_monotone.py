"""Monotone constraints hold for every row and value, even against what the data says."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tables import QUICK, houses

from deltaprop import TabularClassifier, TabularRegressor, load
from deltaprop.engines import make_engine
from deltaprop.maths.activations import HIDDEN_NAMES, named
from deltaprop.maths.embedding import Embedding
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.monotone import Bounds

DIRECTIONS = {"debt": 1, "income": -1, "late": 1, "code": -1, "owner": 1}
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-5, 70) | st.integers(0, 60)


def loans(rows=900):
    """The risk goes against every constraint somewhere, and `code` acts as an identifier."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "debt": random.uniform(0, 60, rows),
            "income": random.lognormal(3, 0.5, rows),
            "late": random.integers(0, 9, rows).astype(float),
            "code": random.integers(0, 40, rows),
            "owner": random.integers(0, 2, rows),
            "age": random.uniform(18, 80, rows),
            "town": random.choice(["Ayr", "Bath", "Cork"], rows),
            "years": random.uniform(0.5, 2, rows),
        }
    )
    risk = X.debt / 15 + np.sin(X.debt / 4) + np.cos(X.income / 8) - (X.late - 3) ** 2 / 8
    risk += 2 * random.normal(size=40)[X.code] + X.owner * np.where(X.town == "Ayr", -2, 1)
    risk += ((X.age - 50) / 15) ** 2 + random.normal(0, 0.2, rows)
    X.loc[::9, "debt"] = np.nan
    return X, risk.to_numpy()


X, RISK = loans()
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(X)) // 3, "D")
STRAIGHT = (X.late - X.income / 5 + X.code / 20 + X.age / 10 - 5 + RISK / 9).to_numpy()
LABELS = np.where(np.median(RISK) < RISK, "default", "repaid")


def regressor(**settings):
    return TabularRegressor(**QUICK | {"monotonic_cst": DIRECTIONS} | settings)


def classifier(**settings):
    return TabularClassifier(**QUICK | {"monotonic_cst": DIRECTIONS} | settings)


def chosen(estimator, **settings):
    """The fit chooses its own networks, on two folds."""
    return estimator(hidden_layer_sizes=None, epochs=None, n_members=None, cv=2, **settings)


FITS = {
    "ensemble": lambda: chosen(regressor).fit(X[:400], RISK[:400]),
    "numpy": lambda: regressor(engine="numpy", epochs=5).fit(X, RISK),
    "no hidden layer": lambda: regressor(hidden_layer_sizes=()).fit(X, RISK),
    "quantile": lambda: regressor(loss="quantile", quantile=0.9, activation="gelu").fit(X, RISK),
    "counts": lambda: regressor(loss="poisson").fit(X, np.exp(RISK / 3).round(), exposure="years"),
    "two outputs": lambda: regressor().fit(X, np.column_stack([RISK, -RISK])),
    "first class": lambda: classifier(pos_label="default").fit(X, LABELS),
    "second class": lambda: classifier().fit(X, LABELS == "default"),
    "student": lambda: regressor(distil=True).fit(X[:300], RISK[:300]),
    "student of classes": lambda: classifier(distil=True, pos_label="default").fit(X, LABELS),
    "linear": lambda: chosen(regressor, effort="fast").fit(X[:80], STRAIGHT[:80]),
    "linear classes": lambda: chosen(classifier, effort="fast", pos_label=False).fit(
        X[:200], STRAIGHT[:200] < 0
    ),
    "smooth": lambda: chosen(regressor).fit(
        X[:500], (X.late * 30 - X.income**0.5 * 20 + X.owner * (X.age - 30) / 9)[:500]
    ),
    "series": lambda: regressor(loss="gamma").fit(
        X.assign(day=DAYS), np.exp(RISK / 5) * np.arange(99, 999), series="town"
    ),
    "forecast": lambda: regressor().fit(X.assign(day=DAYS), RISK + np.arange(len(X)) / 30),
}


@cache
def fitted(name):
    return FITS[name]()


def predicted(model, rows):
    if isinstance(model, TabularRegressor):
        return model.predict(rows)
    return model.predict_proba(rows)[:, list(model.classes_).index(model.pos_label_)]


def assert_never_falls(predictions):
    """The rows of the last axis but any outputs' are in order. Only float32 may round."""
    highest = np.maximum.accumulate(predictions, axis=1)
    assert (predictions >= highest - 1e-5 * max(np.abs(predictions).max(), 1)).all()


def assert_monotone(predict, rows, column, values):
    """Give each row every value in turn, in the order in which its prediction must rise."""
    values = np.sort(np.array(values, float))[:: DIRECTIONS[column]]
    varied = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, len(rows))})
    predictions = predict(varied).reshape(len(rows), len(values), -1)
    assert_never_falls(predictions)
    return predictions


def assert_all_monotone(predict, rows=X[:30]):
    for column in DIRECTIONS:
        assert_monotone(predict, rows, column, [-1e9, *np.arange(-2, 70, 0.5), 1e9])


def with_days(rows):
    """The rows lie before, within and long after the training period."""
    return rows.assign(day=DAYS[0] + pd.to_timedelta(np.linspace(-50, 900, len(rows)).round(), "D"))


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
@pytest.mark.parametrize("name", FITS)
@given(
    column=st.sampled_from(list(DIRECTIONS)),
    values=st.lists(NUMBERS, min_size=2, max_size=8),
    others=st.dictionaries(st.sampled_from([*DIRECTIONS, "age"]), NUMBERS | st.just(np.nan)),
    town=st.sampled_from(["Ayr", "Bath", "never seen", None]),
)
def test_any_row_and_any_values(name, column, values, others, town):
    model, rows = fitted(name), with_days(X[:4]).assign(town=town, **others)
    assert_monotone(lambda rows: predicted(model, rows), rows, column, values)


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
@pytest.mark.parametrize("name", FITS)
def test_a_fine_sweep_after_saving_and_in_onnx(name, tmp_path):
    fitted(name).save(tmp_path / "m.model")
    (model := load(tmp_path / "m.model")).to_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")

    def exported(rows):
        rows = rows.assign(day=(rows.day - pd.Timestamp(0)).dt.total_seconds())
        names = [each.name for each in session.get_inputs()]
        feed = {n: rows[[n]].to_numpy(object if n == "town" else float) for n in names}
        if isinstance(model, TabularRegressor):
            return session.run(None, feed)[0]
        return session.run(None, feed)[1][:, list(model.classes_).index(model.pos_label_)]

    assert_all_monotone(lambda rows: predicted(model, rows), with_days(X[:12]))
    assert_all_monotone(exported, with_days(X[:12]))


def test_those_fits_have_every_kind_of_member():
    for name, words in (
        ("linear", "linear"),
        ("linear classes", "linear"),
        ("smooth", "smooth target"),
        ("student", "distilled"),
    ):
        assert words in fitted(name).summary()


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
def test_the_data_alone_would_break_each_constraint():
    free = regressor(monotonic_cst=None).fit(X, RISK)
    for column in DIRECTIONS:
        with pytest.raises(AssertionError):
            assert_monotone(free.predict, X[:30], column, np.arange(60))


@pytest.mark.parametrize("activation", HIDDEN_NAMES)
@given(seed=st.integers(0, 2**32 - 1), depth=st.integers(0, 3))
def test_any_parameters_are_monotone_once_projected(activation, seed, depth):
    random, embedding = np.random.default_rng(seed), Embedding(2, (5, 9), (3,))
    sizes = (embedding.outputs, *[6] * depth, 2)
    functions = (*[named(activation)] * depth, named("linear"))
    directions = (1, 0, -1, 0, 0, 0, 0), (1, -1)
    net = Architecture(sizes, functions, embedding=embedding, directions=directions)
    parameters = Parameters(
        [random.normal(size=shape) for shape in zip(sizes[1:], sizes, strict=False)],
        [random.normal(size=size) for size in sizes[1:]],
        [random.normal(0, 10, size) for size in sizes[1:-1]],
        [random.normal(size=shape) for shape in embedding.shapes],
    )
    Bounds(net).project(parameters)
    engine, rising = make_engine(net, np.dtype(np.float64), "numpy", 1), np.linspace(0, 1, 200)
    for cells, values in (([0], [6 * rising - 3]), ([2, 4], [3 - 6 * rising, 1 - rising])):
        rows = np.tile(random.uniform(size=7), (200, 1))
        rows[:, cells] = np.transpose(values)
        assert_never_falls(engine.predict(parameters, rows)[None] * [1, -1])


def test_convex_and_concave_effects_and_free_columns_are_learned():
    rows = np.random.default_rng(0).uniform(-1, 1, (1500, 3))
    y = np.maximum(rows[:, 0] - rows[:, 1], 0) + np.minimum(rows[:, 0] + rows[:, 2] ** 2, 0.3)
    model = TabularRegressor(monotonic_cst=[1, -1, 0], effort="fast", random_state=0).fit(rows, y)
    assert model.oof_score_ > 0.995


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
@pytest.mark.parametrize("how", ["", "--stream"])
def test_the_command(run, how):
    X.assign(outcome=LABELS).to_csv("d.csv", index=False)
    flags = "--increasing debt,LATE --increasing owner --decreasing income,code --positive default"
    printed = run(f"train d.csv --target outcome --hidden 16 --epochs 20 {flags} {how}").out
    assert "probability of 'default' never rises with a rise in 'income' or 'code'" in printed
    model = load("d.model")
    assert model.monotonic_cst == DIRECTIONS
    assert model.oof_loss_ < 0.95 * model.baseline_loss_
    assert_all_monotone(lambda rows: predicted(model, rows))


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
def test_a_date_loses_its_cycles_and_is_not_taken_for_the_time():
    """The rows are duplicated, so that the columns are learned twice."""
    rows = pd.concat([X[["age", "income"]].assign(built=DAYS)] * 2)
    y = np.tile(np.arange(len(X)) / 100 + 3 * (DAYS.day_of_week > 4), 2)
    model = regressor(monotonic_cst={"built": 1}).fit(rows, y)
    days = pd.date_range("2019-06-01", "2022-01-01")
    predictions = model.predict(
        {"built": days, "age": [40] * len(days), "income": [20] * len(days)}
    )
    assert_never_falls(predictions[None])
    assert predictions[-1] > predictions[0] + 6
    assert "day of week" not in model.summary()
    assert model.forward_score_ is None


@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_a_constrained_column_is_not_taken_for_a_series_or_a_clock(loss):
    rows = pd.MultiIndex.from_product([range(100), range(4)], names=["week", "late"]).to_frame()
    rows = rows.assign(debt=rows.week * 0.5)
    y = 20 + rows.week / 5 + np.array([0, 9, 3, 12])[rows.late]
    assert "by 'late'" in regressor(monotonic_cst=None).fit(rows, y, time="week").summary()
    model = regressor(monotonic_cst={"late": 1, "debt": 1}, loss=loss).fit(rows, y, time="week")
    later = rows[:3].reset_index(drop=True).assign(week=[105, 120, 150], debt=30)
    assert np.ptp(assert_monotone(model.predict, later, "late", range(4)), axis=1).min() > 5
    assert np.ptp(assert_monotone(model.predict, later, "debt", range(50)), axis=1).min() > 0


def test_directions_of_zero_and_columns_that_are_left_out_change_nothing():
    rows = X.assign(same=1)
    free = regressor(monotonic_cst=None).fit(rows, RISK)
    model = regressor(monotonic_cst={"town": 0, "same": 1}).fit(rows, RISK)
    assert_array_equal(model.predict(rows), free.predict(rows))


@pytest.mark.parametrize(
    ("settings", "roles", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, {}, "'town' cannot be constrained.* kind category"),
        ({"monotonic_cst": {"town": 1}, "text": "town"}, {}, "'town' cannot be.* kind text"),
        ({"kinds": {"code": "identifier"}}, {}, "'code' cannot be.* kind identifier"),
        ({"monotonic_cst": {"dept": 1}}, {}, "no column 'dept'.* Did you mean 'debt'"),
        ({"monotonic_cst": {"debt": 2}}, {}, "1, -1 or 0 for column 'debt'"),
        ({"monotonic_cst": {"debt": "up"}}, {}, "1, -1 or 0 for column 'debt'"),
        ({"monotonic_cst": [1, 0]}, {}, "an entry for each of 8 columns"),
        ({"monotonic_cst": {"debt": 1, 0: -1}}, {}, "'debt' cannot be both"),
        ({}, {"time": "late"}, "'late' cannot be.* the time"),
        ({"monotonic_cst": {"years": -1}}, {"exposure": "years"}, "'years' cannot.* the exposure"),
        ({}, {"time": "age", "series": "code"}, "'code' cannot be.* names the series"),
        ({}, {"groups": "code"}, "'code' cannot be.* does not read it"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(settings, roles, message):
    with pytest.raises(ValueError, match=message):
        regressor(**settings).fit(X, np.abs(RISK), **roles)


def test_classes_must_be_two_and_the_positive_one_known():
    with pytest.raises(ValueError, match=r"'code' cannot be.* 3 classes"):
        classifier().fit(X.drop(columns="town"), X.town)
    with pytest.raises(ValueError, match="pos_label='default' or pos_label='repaid'"):
        classifier().fit(X, LABELS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--increasing price", "it is the target"),
        ("--increasing town", "--kind town=number"),
        ("--increasing area --decreasing area", "'area' cannot be both"),
        ("--decreasing arae", "for --decreasing. Did you mean 'area'"),
    ],
)
def test_the_command_refuses_in_its_own_words(run, flags, message):
    pd.concat(houses(60), axis=1).to_csv("d.csv", index=False)
    assert message in " ".join(run(f"train d.csv --target price {flags}", 1).err.split())
