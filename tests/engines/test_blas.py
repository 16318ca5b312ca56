"""BLAS's threads, and its rounding, leave no mark."""

from contextlib import ExitStack
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

from deltaprop import MLPRegressor, TabularRegressor
from deltaprop.engines.threads import one_blas_thread


@pytest.mark.parametrize("leaving_order", list(permutations(range(3))))
def test_overlapping_blocks_hold_one_thread_until_the_last_has_left(leaving_order):
    with one_blas_thread():
        blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("This BLAS does not let its threads be set.")
    with blas.limit(limits=2):
        blocks = [ExitStack() for _ in leaving_order]
        for block in blocks:
            block.enter_context(one_blas_thread())
        for leaving in leaving_order:
            assert ThreadpoolController().select(user_api="blas").info()[0]["num_threads"] == 1
            blocks[leaving].close()
        assert {library["num_threads"] for library in blas.info()} == {2}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(MLPRegressor, {"max_iter": 2}), (TabularRegressor, {"epochs": 2, "n_members": 2})],
)
def test_a_float32_prediction_of_the_numpy_engine_does_not_depend_on_the_batch(kind, settings):
    X = np.random.default_rng(0).normal(size=(61, 5)).astype(np.float32)
    model = kind(hidden_layer_sizes=(37,), engine="numpy", random_state=0, **settings)
    together = model.fit(X, X.sum(axis=1)).predict(X)
    assert_array_equal(model.predict(X[::-1])[::-1], together)
    assert_array_equal([model.predict(row[None])[0] for row in X], together)
