"""What the lessons rely on: checks that cannot be fooled, first tries that learn, own losses."""

import io
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import neural_network

from deltaprop import Activation, Loss, MLPClassifier, MLPRegressor, Network, ScaleWarning

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 4)), RANDOM.normal(size=(30, 4))


@pytest.mark.parametrize("wrong", [1, 7, 14])
@pytest.mark.parametrize("factor", [-1, 1.1, 0])
def test_a_wrong_slope_is_found_at_any_depth(wrong, factor):
    hidden = ["sigmoid"] * 14
    hidden[wrong - 1] = Activation(expit, lambda z: factor * expit(z) * expit(-z))
    gap = Network([4] * 16, hidden, seed=0).check_gradients(X, Y)
    assert isinstance(gap, float)
    assert (gap > 0.05, gap.layer) == (True, wrong)
    assert f"in layer {wrong}" in str(gap)


@pytest.mark.parametrize("hidden", ["sigmoid", "relu", "tanh"])
@pytest.mark.parametrize("scale", [1, 100])
def test_a_correct_deep_network_passes(hidden, scale):
    assert Network([4] * 31, hidden, seed=0).check_gradients(scale * X, Y) < 1e-6


def test_a_hidden_activation_for_one_layer_points_to_output():
    with pytest.raises(ValueError, match="Give output='sigmoid'"):
        Network.from_weights([[[1, -2], [-1, 1]]], [[1, 0]], hidden="sigmoid")


def test_augmented_weights_go_back_in():
    net = Network([4, 3, 2], "tanh", seed=0)
    net.fit(X, Y[:, :2], epochs=1)
    assert_array_equal(
        Network.from_weights(net.augmented_weights, hidden="tanh").predict(X), net.predict(X)
    )
    with pytest.raises(ValueError, match=r"\[b \| W\], of shape \(outputs, 1 \+ 3\)"):
        Network.from_weights(net.weights)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("top", "power"), [(10, 2), (5, 3), (100, 1), (1000, 1)])
def test_a_first_try_learns(top, power, seed):
    x = np.linspace(0, top, 100)
    (net := Network([1, 16, 16, 1], seed=seed)).fit(x, x**power)
    assert np.mean((net.predict(x).ravel() - x**power) ** 2) < np.var(x**power) / 10
    assert net.rate_ < 0.01


def test_the_default_rate_is_the_usual_one_where_that_works_and_a_given_one_is_kept():
    x = np.linspace(0, 10, 100)
    nets = [Network([1, 16, 16, 1], seed=0) for _ in range(4)]
    nets[0].fit(x / 10, x / 10)
    with pytest.warns(UserWarning, match="died at rate=0.01"):
        nets[1].fit(x, x**2, rate=0.01)
    assert [net.rate_ for net in nets[:2]] == [0.01, 0.01]
    nets[2].fit(x, x**2, epochs=20)
    for _ in range(2):
        nets[3].fit(x, x**2, epochs=10)
    assert_array_equal(nets[2].predict(x), nets[3].predict(x))


def squared(prediction, y):
    return (prediction - y) ** 2 / 2


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_an_own_loss_trains_as_the_built_in_one_does(output, tmp_path):
    own, usual = (
        Network([4, 5, 4], "tanh", output, loss, 0)
        for loss in (Loss(squared, np.subtract), "squared_error")
    )
    given = usual.backward(X, output_gradient=usual.predict(X) - Y)
    assert_allclose(given.weight_gradients[0], own.backward(X, Y).weight_gradients[0])
    assert_allclose(own.fit(X, Y, 3).loss, usual.fit(X, Y, 3).loss)
    assert own.check_gradients(X, Y) < 1e-6
    assert_array_equal(pickle.loads(pickle.dumps(own)).predict(X), own.predict(X))
    with pytest.raises(ValueError, match="your own code"):
        own.save(tmp_path / "m")


def test_a_wrong_own_loss_is_caught():
    assert Network([4, 5, 4], loss=Loss(squared, np.add)).check_gradients(X, Y).layer == 2
    with pytest.raises(ValueError, match="each sample's own loss"):
        Network([4, 4], loss=Loss(lambda p, y: squared(p, y).mean(), np.subtract)).backward(X, Y)
    with pytest.raises(ValueError, match="shape of ŷ"):
        Network([4, 4]).backward(X, output_gradient=Y[:, :2])


def test_each_layers_features_and_the_validation_loss():
    net = Network([4, 5, 3, 4], "tanh", seed=0)
    history = net.fit(X[:20], Y[:20], 5, X_val=X[20:], y_val=Y[20:])
    assert history.validation_loss[4] == pytest.approx(net.backward(X[20:], Y[20:]).loss)
    assert_allclose(net.features(X, layer=1), np.tanh(X @ net.weights[0].T + net.biases[0]))
    assert_array_equal(net.features(X, layer=2), net.features(X))


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "ascii"])
def test_everything_prints_on_any_console(encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    net = Network([4, 2, 4], seed=0)
    print(net, net.backward(X[0], Y[0]), net.fit(X, Y, 2), flush=True)
    assert b"dL/dW" in console.buffer.getvalue()


@pytest.mark.parametrize(
    ("factors", "said"), [([1, 1e5], "column 1 .* about"), ([1e-5, 100], "column 0 .* varies")]
)
def test_the_output_in_awkward_units_is_named(factors, said):
    with pytest.warns(ScaleWarning, match=said):
        MLPRegressor(max_iter=2).fit(X, Y[:, :2] * factors)


@pytest.mark.parametrize("y", [Y[:, 0] > 0, Y.argmax(axis=1), (Y > 0).astype(int), Y[:, 0], Y])
def test_weights_go_from_scikit_learn_and_on_to_an_estimator(y):
    quantities = y.dtype == float
    kind = neural_network.MLPRegressor if quantities else neural_network.MLPClassifier
    theirs = kind(hidden_layer_sizes=(5, 3), activation="logistic", max_iter=3).fit(X, y)
    ours = (MLPRegressor if quantities else MLPClassifier).from_network(
        Network.from_sklearn(theirs)
    )
    method = "predict" if quantities else "predict_proba"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X))
    before = ours.coefs_[0].copy()
    assert not np.array_equal(ours.partial_fit(X, y).coefs_[0], before)


def test_two_softmax_outputs_become_a_binary_classifier(tmp_path):
    net = Network([4, 5, 2], "leaky_relu", "softmax", leaky_slope=0.3)
    model = MLPClassifier.from_network(net, ["no", "yes"])
    assert_allclose(model.predict_proba(X), net.predict(X))
    assert set(model.predict(X)) <= {"no", "yes"}
    model.save(tmp_path / "m")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MLPClassifier.from_network(Network([2, 1])), "output 'linear'"),
        (lambda: MLPRegressor.from_network(Network([2, 1], output="tanh")), "output 'tanh'"),
        (
            lambda: MLPClassifier.from_network(Network([2, 2], output="softmax"), ["b", "a"]),
            "sorted",
        ),
        (lambda: Network.from_sklearn(neural_network.MLPRegressor()), "Fit it first"),
        (lambda: Network.from_torch([1]), "no equivalent of builtins.list"),
    ],
)
def test_what_cannot_be_carried_over_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_weights_go_to_pytorch_and_back():
    torch = pytest.importorskip("torch")
    net = Network(
        [4, 5, 5, 5, 5, 3], ["leaky_relu", "gelu", "linear", "silu"], "softmax", leaky_slope=0.2
    )
    module = net.to_torch()
    assert_allclose(module(torch.tensor(X)).detach(), net.predict(X))
    assert_array_equal(Network.from_torch(module).predict(X), net.predict(X))
    for odd in (torch.nn.BatchNorm1d(3), torch.nn.GELU("tanh"), torch.nn.Softmax(0)):
        with pytest.raises(ValueError, match=type(odd).__name__):
            Network.from_torch(torch.nn.Sequential(torch.nn.Linear(2, 3), odd))
