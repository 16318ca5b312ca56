"""Ordinary first tries with the MLP estimators, which must not go wrong in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from deltaprop import MLPClassifier, MLPRegressor, Network, load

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


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("kind", "output", "y"), [(MLPClassifier, "softmax", Y), (MLPRegressor, "linear", X[:, :3])]
)
def test_a_fit_goes_on_from_the_weights_of_a_network(kind, output, y, saved, tmp_path):
    net = Network([4, 6, 3], "tanh", output, seed=0)
    plain = {"solver": "sgd", "momentum": 0, "alpha": 0, "learning_rate_init": 0.05, "max_iter": 1}
    model = kind.from_network(net, **plain)
    if saved:
        model.save(tmp_path / "m")
        model = load(tmp_path / "m")
    model.fit(pd.DataFrame(X, columns=list("abcd")), y)
    net.step(X, y, rate=0.05)
    assert_allclose(model.coefs_[0].T, net.weights[0])
    assert model.feature_names_in_.tolist() == list("abcd")


def test_what_does_not_fit_the_weights_of_a_network_is_named():
    model = MLPClassifier.from_network(Network([4, 6, 3], output="softmax", seed=0), max_iter=1)
    with pytest.raises(ValueError, match=r"4 inputs .* need 2"):
        model.fit(X[:, :2], Y)
    with pytest.warns(UserWarning, match="hidden_layer_sizes has changed"):
        model.set_params(hidden_layer_sizes=7).fit(X, Y)
    assert model.set_params(warm_start=False).fit(X, Y).coefs_[0].shape == (4, 7)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
def test_a_rate_that_kills_does_not_pass_for_convergence(form):
    pixels, digits = load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="same answer.*learning_rate_init, which is 1"):
        model = MLPClassifier((8,), learning_rate_init=1, random_state=0).fit(form(pixels), digits)
    assert model.score(form(pixels), digits) < 0.2


def test_a_convergence_warning_is_filtered_by_category_and_not_by_module():
    for filter_by, count in (({"module": "sklearn"}, 1), ({"category": ConvergenceWarning}, 0)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.filterwarnings("ignore", **filter_by)
            MLPClassifier(max_iter=1).fit(X, Y)
        assert len(caught) == count
