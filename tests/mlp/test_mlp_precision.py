"""`precision`, and the attribute that says what ran."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

import deltaprop
from deltaprop import MLPClassifier, MLPRegressor
from deltaprop.engines import native
from deltaprop.maths.bfloat16 import to_bfloat16

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = load_digits(return_X_y=True)
X = X / 17  # Unlike sixteenths, these need rounding.
HALF, FULL = "bfloat16", "float32"


@pytest.fixture
def on_any_processor(monkeypatch):
    """The settings for a fit in bfloat16. The NumPy engine needs no special instructions."""
    monkeypatch.setattr(native, "has_bfloat16", lambda: True)
    return {"precision": HALF, "engine": "numpy", "random_state": 0}


def test_rounding_is_that_of_ml_dtypes():
    upper = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    lower = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    values = (upper | lower).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = values.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert_array_equal(to_bfloat16(values), expected)


@pytest.mark.parametrize(
    ("hidden", "batch", "form", "expected"),
    [
        ((256, 256), 64, np.asarray, [HALF, HALF, FULL]),
        ((100, 256), 64, np.asarray, [FULL, HALF, FULL]),
        ((1000, 20, 1000), 64, np.asarray, [HALF, FULL, FULL, FULL]),
        ((256, 256), 8, np.asarray, [FULL, FULL, FULL]),
        ((256, 256), 64, sparse.csr_array, [FULL, HALF, FULL]),
    ],
)
def test_only_large_dense_hidden_layers_are_rounded(
    on_any_processor, hidden, batch, form, expected
):
    model = MLPRegressor(hidden_layer_sizes=hidden, batch_size=batch, max_iter=1)
    model.set_params(**on_any_processor).fit(
        form(X[:64]), np.random.RandomState(0).normal(size=(64, 256))
    )
    assert model.precisions_ == expected


def test_a_processor_without_bfloat16_trains_in_float32(monkeypatch):
    monkeypatch.setenv("DELTAPROP_ISA", "baseline")
    asked = MLPClassifier((200,), max_iter=1, random_state=0, precision=HALF).fit(X, y)
    plain = MLPClassifier((200,), max_iter=1, random_state=0).fit(X.astype(np.float32), y)
    assert asked.precisions_ == plain.precisions_ == [FULL, FULL]
    assert_array_equal(asked.coefs_[0], plain.coefs_[0])


def test_by_default_the_precision_is_that_of_the_input(on_any_processor):
    model = MLPClassifier((200,), max_iter=1)
    assert model.fit(X, y).precisions_ == ["float64"] * 2
    assert model.fit(X.astype(np.float32), y).precisions_ == [FULL] * 2
    assert model.set_params(precision=FULL).fit(X, y).precisions_ == [FULL] * 2
    assert model.set_params(precision=None, solver="lbfgs").fit(X, y).precisions_ == ["float64"] * 2


def test_it_learns_as_well_as_float32(on_any_processor):
    rounded, plain = (
        MLPClassifier((160, 128), max_iter=8, **on_any_processor)
        .set_params(precision=precision)
        .fit(X[::2], y[::2])
        for precision in (HALF, FULL)
    )
    assert rounded.loss_curve_ != plain.loss_curve_
    assert_allclose(rounded.loss_curve_, plain.loss_curve_, rtol=0.01)
    assert rounded.score(X[1::2], y[1::2]) == pytest.approx(plain.score(X[1::2], y[1::2]), abs=0.01)


@pytest.mark.skipif(not native.has_bfloat16(), reason="needs AVX512-BF16")
def test_both_engines_round_the_same_layers():
    def fit(**settings):
        model = MLPClassifier((160, 128), "tanh", solver="sgd", max_iter=1, random_state=0)
        return model.set_params(**settings).fit(X[:400], y[:400])

    ours, oracle = fit(precision=HALF, engine="native"), fit(precision=HALF, engine="numpy")
    assert ours.precisions_ == oracle.precisions_ == [HALF, HALF, FULL]
    error, gap = (
        np.linalg.norm(model.coefs_[0] - oracle.coefs_[0]) for model in (ours, fit(precision=FULL))
    )
    assert error < gap / 5


def test_the_weights_the_predictions_and_the_file_are_float32(on_any_processor, tmp_path):
    model = MLPClassifier((200,), max_iter=2, **on_any_processor).fit(X, y, X_val=X, y_val=y)
    model.save(tmp_path / "digits.model")
    loaded = deltaprop.load(tmp_path / "digits.model")
    assert (loaded.precision, loaded.precisions_) == (HALF, [HALF, FULL])
    assert_array_equal(loaded.coefs_[0], model.coefs_[0], strict=True)
    assert loaded.coefs_[0].dtype == loaded.predict_proba(X).dtype == np.float32
    assert (loaded.coefs_[0] != to_bfloat16(loaded.coefs_[0])).mean() > 0.99
    hidden = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
    assert_allclose(loaded.features(X), hidden, atol=1e-6)


def test_the_precision_may_change_between_calls(on_any_processor):
    model = MLPClassifier((200,), max_iter=3, warm_start=True, random_state=0).fit(X, y)
    before = model.loss_
    assert model.set_params(**on_any_processor).fit(X, y).precisions_ == [HALF, FULL]
    assert model.coefs_[0].dtype == np.float32
    assert model.loss_curve_[3] < before
    assert model.set_params(precision=None).partial_fit(X, y).precisions_ == [FULL, FULL]


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"precision": HALF, "solver": "lbfgs"}, X, "needs solver='sgd' or 'adam'"),
        ({"precision": "float16"}, X, "precision.*'float32', 'bfloat16'"),
        ({"precision": HALF}, X * 1e60, "row 0, column 2"),
    ],
)
def test_what_cannot_run_is_refused(settings, rows, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**settings).fit(rows, y)
