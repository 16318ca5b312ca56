"""Ordinary first tries with the MLP estimators, which must not go wrong in silence."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

from deltaprop import MLPClassifier

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.3},
        {"input_dropout": 0.2},
        {"dropout": 0.3, "solver": "sgd", "learning_rate": "adaptive"},
    ],
)
def test_the_noise_of_dropout_does_not_stop_a_fit(settings, seed):
    usual, endless = (
        MLPClassifier((8,), max_iter=1000, n_iter_no_change=n, random_state=seed, **settings)
        for n in (10, np.inf)
    )
    assert usual.fit(X, Y).score(X, Y) >= endless.fit(X, Y).score(X, Y) - 0.03


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_a_fit_with_dropout_still_stops_and_the_checks_leave_no_trace(engine):
    settings = {"dropout": 0.3, "learning_rate_init": 0.02, "random_state": 0, "engine": engine}
    weights = np.arange(len(X)) % 3
    stopped = MLPClassifier((16,), max_iter=2000, **settings).fit(X, Y, weights)
    assert stopped.n_iter_ < 1000
    assert stopped.score(X, Y) > 0.95
    unchecked = MLPClassifier((16,), max_iter=stopped.n_iter_, n_iter_no_change=np.inf, **settings)
    assert_array_equal(unchecked.fit(X, Y, weights).coefs_[0], stopped.coefs_[0])
