"""Prediction takes its products in several ways, which must all give one answer."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from systems import posix_only
from test_engines import problem
from threadpoolctl import threadpool_limits

from deltaprop import MLPClassifier, MLPRegressor
from deltaprop.engines.interface import NonFiniteInputError
from deltaprop.engines.native import NativeEngine
from deltaprop.engines.numpy import NumpyEngine
from deltaprop.engines.threads import allowed_threads
from deltaprop.maths.embedding import Embedding

LAYOUTS = [
    np.asfortranarray,
    np.ascontiguousarray,
    lambda w: np.repeat(w, 2, axis=1)[:, ::2],
    lambda w: np.asfortranarray(w[:, ::-1])[:, ::-1],
    lambda w: np.ascontiguousarray(w[::-1])[::-1],
]


def assert_one_answer(net, parameters, x, rows, threads):
    expected = NativeEngine(net, parameters.dtype, 1).predict(parameters, x)
    tolerance = 300 * np.finfo(parameters.dtype).eps * np.abs(expected).max()
    assert_allclose(expected, NumpyEngine(net).predict(parameters, x), rtol=0, atol=tolerance)
    engine = NativeEngine(net, parameters.dtype, threads)
    for layout in LAYOUTS:
        laid_out = replace(parameters, weights=[layout(w) for w in parameters.weights])
        assert_array_equal(engine.predict(laid_out, x[-rows:]), expected[-rows:])


@given(
    sizes=st.lists(st.sampled_from([1, 2, 7, 16, 37, 64, 129, 256, 401]), min_size=2, max_size=4),
    hidden=st.sampled_from(["relu", "sigmoid"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    thin=st.booleans(),
    rows=st.integers(1, 18) | st.sampled_from([47, 192, 193, 400]),
    threads=st.integers(1, 3),
)
def test_no_layout_batch_or_thread_count_changes_a_bit(
    instruction_set, sizes, hidden, dtype, thin, rows, threads
):
    hidden = [hidden] * (len(sizes) - 2)
    net, parameters, samples = problem(sizes, hidden, "linear", "huber", 400, dtype, thin=thin)
    assert_one_answer(net, parameters, samples.inputs, rows, threads)


@pytest.mark.parametrize("hidden", ["relu", "tanh"])
@pytest.mark.parametrize("rows", [1, 11, 70])
def test_threads_share_the_units_of_a_large_network(instruction_set, hidden, rows):
    sizes = [9, 777, 900, 3]
    net, parameters, samples = problem(sizes, [hidden] * 2, "softmax", "huber", 70, np.float32)
    assert_one_answer(net, parameters, samples.inputs, rows, threads=3)


def test_a_sparse_row_may_be_empty_or_full(instruction_set):
    net, parameters, samples = problem([20, 300], [], "linear", "huber", 21, np.float64)
    x = np.tril(samples.inputs, -1)
    got = NativeEngine(net, parameters.dtype, 2).predict(parameters, sparse.csr_array(x))
    assert_allclose(got, x @ parameters.weights[0].T + parameters.biases[0], rtol=0, atol=1e-13)


def test_an_overflow_that_saturates_gives_a_finite_result(instruction_set):
    sizes, hidden = [5, 3, 3, 1], ["relu", "tanh"]
    net, parameters, _ = problem(sizes, hidden, "linear", "huber", 1, np.float32)
    ones = parameters.like([np.ones_like(array) for array in parameters.arrays])
    got = NativeEngine(net, ones.dtype, 1).predict(ones, np.full((20, 5), 3e38, np.float32))
    assert_array_equal(got, np.full((20, 1), 4))


def test_an_overflow_stays_in_its_row(instruction_set):
    net, parameters, samples = problem([3, 1, 2], ["relu"], "linear", "huber", 768, np.float32)
    net = replace(net, embedding=Embedding(direct=3, curves=(), categories=()))
    parameters.blends = [np.ones(1)]
    parameters.embedding = [np.ones(shape) for shape in net.embedding.shapes]
    ones = parameters.like([np.ones_like(array, np.float32) for array in parameters.arrays])
    samples.inputs[5] = 3e38
    got = NativeEngine(net, ones.dtype, 1).predict(ones, samples.inputs)
    assert np.flatnonzero(~np.isfinite(got).all(axis=1)).tolist() == [5]


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_every_cell_is_checked(instruction_set, bad):
    net, parameters, samples = problem([19, 3], [], "linear", "huber", 7, np.float32)
    engine = NativeEngine(net, parameters.dtype, 1)
    for cell in np.ndindex(samples.inputs.shape):
        x = samples.inputs.copy()
        x[cell] = bad
        with pytest.raises(NonFiniteInputError):
            engine.predict(parameters, x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("rows", [768, 769, 70_000])
def test_an_array_of_many_rows_is_predicted_and_refused_as_a_list_is(kind, rows):
    X = np.random.RandomState(0).normal(size=(rows, 3))
    model = kind(hidden_layer_sizes=5, max_iter=3, random_state=0).fit(
        X[:200], X[:200].argmax(axis=1)
    )
    assert_array_equal(model.predict(X), model.predict(X.tolist()))
    X[-1, 2] = np.nan
    with pytest.raises(ValueError, match=f"row {rows - 1}, column 2"):
        model.predict(X)


@pytest.fixture
def short_call():
    """A prediction that is too short to wake a thread for, but that shares its work in a loop."""
    net, parameters, samples = problem([54, 300, 3], ["relu"], "linear", "huber", 96, np.float32)
    expected = NativeEngine(net, parameters.dtype, 1).predict(parameters, samples.inputs)

    def repeat(threads=None, times=200):
        engine = NativeEngine(net, parameters.dtype, threads)
        results = [engine.predict(parameters, samples.inputs) for _ in range(times)]
        return all(np.array_equal(result, expected) for result in results)

    return repeat


def test_callers_on_many_threads_take_turns_with_the_kept_pool(short_call):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(short_call, [None, 2, None, 3, None, 4, 1, None]))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_predicts_without_its_parents_threads(short_call):
    assert short_call(2)
    if (child := os.fork()) == 0:
        os._exit(0 if short_call(2) and short_call(9, 1) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_kept_threads_serve_later_calls_and_end_when_idle(short_call):
    def running():
        return set(Path("/proc/self/task").iterdir())

    before = running()
    assert short_call(12, 1)  # No other test asks for so many, so these helpers are new.
    helpers = running() - before
    assert len(helpers) == 11
    assert short_call(12, 5)
    assert running() - before == helpers
    for _ in range(600):
        if helpers & running():
            time.sleep(0.1)
    assert not helpers & running()
    assert short_call(12, 1)
    assert len(running() - before) == 11


def test_a_short_call_keeps_within_the_limit_on_threads():
    net, _, samples = problem([54, 300, 3], ["relu"], "linear", "huber", 96, np.float32)
    engine = NativeEngine(net, samples.inputs.dtype, None)
    assert engine._prediction_threads(samples.inputs) == (1, min(4, allowed_threads()))
    assert engine._prediction_threads(samples.inputs[:1]) == (1, 1)
    with threadpool_limits(1):
        assert engine._prediction_threads(samples.inputs) == (1, 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_edit_to_the_weights_counts_in_the_very_next_call():
    X = np.random.RandomState(0).normal(size=(16, 300))
    model = MLPRegressor(hidden_layer_sizes=300, max_iter=1, random_state=0).fit(X, X[:, 0])
    for unit in range(20):
        model.coefs_[0][:, unit] *= -1
        hidden = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
        assert_allclose(model.predict(X), hidden @ model.coefs_[1][:, 0] + model.intercepts_[1])


def test_what_an_earlier_call_left_in_memory_does_not_reach_a_result(instruction_set):
    net, good, samples = problem([19, 131, 35, 1], ["relu"] * 2, "linear", "huber", 50, np.float32)
    broken = good.like([np.full_like(array, np.nan) for array in good.arrays])
    engine = NativeEngine(net, good.dtype, 1)
    for rows in (1, 16, 50):
        x = samples.inputs[:rows]
        assert np.isnan(engine.predict(broken, x)).all()
        assert_allclose(engine.predict(good, x), NumpyEngine(net).predict(good, x), atol=1e-5)
