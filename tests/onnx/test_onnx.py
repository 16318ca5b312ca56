"""ONNX Runtime against `predict`."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MODELS, REPEATS, outputs, with_common_values
from numpy.testing import assert_allclose
from tables import QUICK, products

from deltaprop import MLPClassifier, TabularClassifier, TabularRegressor, load

LETTERS = "aAtheTHE GOODgood!,好差ßİé\n_1😀\x02\x03\0\t\xa0+#:)(🇫🇷€"


def fed(column):
    if column.name == "vector":
        return np.stack(column)
    if column.name == "power":
        column = column.str.removesuffix(" kW").astype(float)
    if column.name == "opens":
        column = pd.to_timedelta(column + ":00").dt.total_seconds()
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return (
        column.to_numpy(float)
        if column.dtype.kind in "biuf"
        else column.fillna("").to_numpy(object)
    )[:, None]


def assert_agrees(model, rows, path):
    model.to_onnx(path)
    expected = list(outputs(model, rows).values())
    if isinstance(model, TabularRegressor):
        assert len(onnx.load(path).graph.output) == 1
        model.to_onnx(path, coverage=0.9)
        expected[1:] = np.moveaxis(expected[1], -1, 0)
    onnx.checker.check_model(path, full_check=True)
    session, feed = onnxruntime.InferenceSession(path), {"x": rows}
    if isinstance(model, TabularClassifier | TabularRegressor):
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x")
        feed = {name: fed(column) for name, column in frame.items()}
    assert [each.name for each in session.get_inputs()] == list(feed)
    for got, wanted in zip(session.run(None, feed), expected, strict=True):
        if wanted.dtype.kind == "f":
            assert_allclose(got, wanted, rtol=1e-4, atol=1e-4 * wanted.std(), strict=True)
        else:
            assert got.tolist() == wanted.tolist()


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model(name, tmp_path):
    assert_agrees(*MODELS[name](), tmp_path / "m.onnx")


def test_the_model_with_a_trend_has_every_part_to_export():
    model = MODELS["table_trend"]()[0]._model
    assert all(
        [
            model.forecast.components[0].slope[1],
            model.intervals.spread,
            model.intervals.for_unseen_levels,
        ]
    )


def test_the_model_with_text_has_every_part_to_export():
    encoder = MODELS["table_text"]()[0]._model.encoder
    assert {"text", "identifier", "quantity", "vector"} <= {c.kind for c in encoder.columns}
    assert {("review",), ("shop", "maker")} <= {each.columns for each in encoder.target_encodings}


@given(st.lists(st.text(LETTERS, max_size=30), min_size=1, max_size=5))
def test_any_text_is_cut_into_the_same_terms(text_model, texts):
    model, session = text_model
    (got,) = session.run(None, {"review": np.array(texts, object)[:, None]})
    assert_allclose(got, model.predict({"review": texts}), rtol=1e-4)


@pytest.mark.parametrize("texts", [[], [""], [" ", ""], ["\x02good\x03"], ["  tre\u0300s good "]])
def test_no_rows_and_unusual_texts(text_model, texts):
    model, session = text_model
    (got,) = session.run(None, {"review": np.array(texts, object).reshape(-1, 1)})
    assert_allclose(got, model.predict({"review": texts}), rtol=1e-4)


def test_a_text_model_of_format_4_is_exported_with_its_own_tokenizer(tmp_path):
    model = load(Path(__file__).parents[1] / "fixtures" / "format-4" / "table_text.model")
    rows = products(30, seed=1)[0]
    assert_agrees(model, rows.assign(review=rows.review + " \x02+ "), tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx").graph
    tokens = {node.output[0] for node in graph.node if node.op_type == "Tokenizer"}
    assert tokens == {each.name for each in graph.value_info} != set()


@pytest.fixture(scope="module")
def text_model(tmp_path_factory):
    X, y = products()
    model = TabularRegressor(**QUICK, missing="the").fit(X[["review"]], y)
    model.to_onnx(path := tmp_path_factory.mktemp("text") / "m.onnx")
    return model, onnxruntime.InferenceSession(path)


def test_the_classes_and_the_threshold_are_in_the_metadata(tmp_path):
    MODELS["table_threshold"]()[0].to_onnx(tmp_path / "m.onnx")
    metadata = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert metadata == {"classes": "[false, true]", "threshold": "0.1", "pos_label": "true"}


@pytest.mark.parametrize("trained", [np.float32, np.float64])
@pytest.mark.parametrize("fed_as", [np.float32, np.float64])
def test_common_values_in_either_precision(trained, fed_as, tmp_path):
    model = with_common_values((REPEATS / 10).astype(trained))
    assert_agrees(model, (REPEATS / 10).astype(fed_as), tmp_path / "m.onnx")


@pytest.mark.parametrize("kept", [slice(None), *(slice(i, i + 1) for i in range(6))])
def test_awkward_columns(kept, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "prediction": random.choice(["yes", "no"], 2000),
            "constant.0": 7.0,
            "城市": random.choice([*map(chr, range(0x4E00, 0x4E20)), None], 2000),
            "when": pd.Timestamp("1969-06-01")
            + pd.to_timedelta(random.integers(0, 10**8, 2000), "s"),
            "spikes": np.where(
                random.uniform(size=2000) < 0.5,
                random.integers(0, 9, 2000),
                random.normal(size=2000),
            ),
            "empty": np.nan,
        }
    ).iloc[:, kept]
    frame["usable"] = random.normal(size=2000)
    model = TabularClassifier(**QUICK | {"epochs": 3}).fit(frame, random.integers(5, 8, 2000))
    assert_agrees(model, frame, tmp_path / "m.onnx")


def test_unsigned_labels_keep_their_last_digits(tmp_path):
    labels = np.array([5, 2**63 + 1, 2**63 + 2], np.uint64)[np.arange(450) % 40 % 3]
    assert_agrees(TabularClassifier(**QUICK).fit(REPEATS, labels), REPEATS, tmp_path / "m.onnx")


@pytest.mark.parametrize("output", ["identity", "logistic"])
def test_an_edited_output_is_exported(output, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    model = MLPClassifier(max_iter=2, random_state=0).fit(rows, rows.argmax(axis=1))
    model.out_activation_ = output
    assert_agrees(model, rows, tmp_path / "m.onnx")


def test_the_users_words_for_a_missing_value_are_exported(tmp_path):
    table = {"n": [1.0, 2, -999, 4] * 30, "c": ["a", " b", "?", "b", "c"] * 24}
    model = TabularRegressor(effort="fast", missing=[-999, "?"]).fit(table, np.arange(120) % 20)
    model.to_onnx(tmp_path / "m.onnx")
    feed = {"n": np.array(table["n"])[:, None], "c": np.array(table["c"], object)[:, None]}
    (got,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert_allclose(got, model.predict(table), atol=1e-3)
