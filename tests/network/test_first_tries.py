"""What a student does first with a `Network`: it works, or a message says why not."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network

from deltaprop import MLPRegressor, Network, load

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=(30, 2))


def test_a_saved_network_trains_as_the_original_does(tmp_path):
    net = Network([3, 5, 2], seed=0)
    net.save(tmp_path / "new")
    assert load(tmp_path / "new").fit(X, Y, 3).loss == net.fit(X, Y, 3).loss
    net.save(tmp_path / "trained")
    for path in (
        tmp_path / "trained",
        Path(__file__).parents[1] / "fixtures/format-4/network.model",
    ):
        assert load(path).fit(X, np.eye(2)[[0, 1] * 15], 3).loss == (
            load(path).fit(X, np.eye(2)[[0, 1] * 15], 3).loss
        )


@pytest.mark.parametrize("kind", [MLPRegressor, neural_network.MLPRegressor])
def test_a_network_from_a_seeded_estimator_repeats(kind):
    mlp = kind(hidden_layer_sizes=4, max_iter=2, random_state=0).fit(X, Y)
    first, second = (Network.from_sklearn(mlp).fit(X, Y, 3).loss for _ in range(2))
    assert first == second


def by_subtraction(net, changes):
    for l, change in enumerate(changes):
        net.augmented_weights[l] -= change


def by_assignment(net, changes):
    for l, change in enumerate(changes):
        net.augmented_weights[l] = (net.augmented_weights[l] - change).tolist()


def in_a_loop(net, changes):
    for matrix, change in zip(net.augmented_weights, changes, strict=True):
        matrix -= change


def by_entries(net, changes):
    for l, change in enumerate(changes):
        for place in np.ndindex(change.shape):
            net.augmented_weights[l][place] -= change[place]


def all_at_once(net, changes):
    net.augmented_weights = [a - b for a, b in zip(net.augmented_weights, changes, strict=True)]


@pytest.mark.parametrize(
    "update", [by_subtraction, by_assignment, in_a_loop, by_entries, all_at_once]
)
def test_the_update_on_augmented_weights_is_a_step(update, tmp_path):
    by_hand, stepped = (Network([3, 4, 1, 2], "tanh", seed=0) for _ in range(2))
    for _ in range(2):
        update(by_hand, [0.1 * each for each in by_hand.backward(X, Y).augmented_gradients])
        stepped.step(X, Y, rate=0.1)
        assert_allclose(by_hand.fit(X, Y, 1).loss, stepped.fit(X, Y, 1).loss)
        by_hand.save(tmp_path / "m")
        assert_allclose(load(tmp_path / "m").predict(X), stepped.predict(X))
        by_hand = pickle.loads(pickle.dumps(by_hand))


def test_augmented_gradients_are_equation_five():
    trace = Network([3, 4, 2], seed=0).backward(X[0], Y[0])
    for l, gradient in enumerate(trace.augmented_gradients):
        assert_allclose(gradient, np.outer(trace.delta[l], [1, *trace.x[l]]))


def test_lists_that_are_held_stay_the_networks_own():
    net = Network([3, 4, 2], seed=0)
    augmented, biases = net.augmented_weights, net.biases
    net.fit(X, Y, 1)
    assert_array_equal(augmented[0][:, 1:], net.weights[0])
    biases[1] = [5, 6]
    augmented[0] = zeros = np.zeros((4, 4))
    zeros += 1
    assert_array_equal(net.predict(X[0]), [5, 6])


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        ([np.ones((4, 4)), np.ones((2, 4))], r"\[1\] to be \[b \| W\], of shape \(2, 5\)"),
        ([np.ones((4, 4)), np.full((2, 5), np.nan)], "NaN"),
        ([np.ones((4, 4))], "2 matrices"),
    ],
)
def test_augmented_weights_that_do_not_fit_change_nothing(matrices, message):
    net = Network([3, 4, 2], seed=0)
    with pytest.raises(ValueError, match=message):
        net.augmented_weights = matrices
    assert_array_equal(net.predict(X), Network([3, 4, 2], seed=0).predict(X))
