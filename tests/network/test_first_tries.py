"""What a student does first with a `Network`: it works, or a message says why not."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, neural_network
from sklearn.datasets import load_digits

from deltaprop import MLPRegressor, Network, load

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=(30, 2))
PIXELS, DIGITS = load_digits(return_X_y=True)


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


@pytest.mark.parametrize(
    ("hidden", "rate"), [("relu", 0.01), ("gelu", 0.01), ("tanh", 0.1), ("sigmoid", 1)]
)
def test_a_rate_that_kills_is_followed_with_a_warning(hidden, rate):
    net = Network([64, 32, 10], hidden, "softmax", seed=0)
    with pytest.warns(UserWarning, match=f"died at rate={rate}") as caught:
        history = net.fit(16 * PIXELS, DIGITS, 3, rate)
    assert [each.filename for each in caught] == [__file__]
    assert (net.rate_, len(history)) == (rate, 3)
    assert net.score(16 * PIXELS, DIGITS) < 0.15
    with pytest.warns(UserWarning, match="as it did before this fit"):
        net.fit(16 * PIXELS, DIGITS, 1, 1e-6)


def test_a_loss_that_explodes_without_overflowing_gets_a_warning():
    with pytest.warns(UserWarning, match="loss rose from .* at rate=3"):
        Network([3, 2], seed=0).fit(X, Y, 10, rate=3, batch_size=30)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_one_answer_for_most_rows_is_no_death_where_it_is_right(unit):
    x = np.linspace(-3, 0.2, 100)
    hinge = Network.from_weights([[[0, 1]], [[0, unit]]])
    hinge.fit(x, unit * np.maximum(x, 0), 1, 1e-20)
    hinge.fit(x, np.full(100, unit), 1, 1e-20)
    Network([3, 4, 2], seed=0).fit(np.ones_like(X), unit * Y, 1, 0.01)


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_weight_decay_is_the_textbooks(engine):
    net = Network([3, 4, 2], "tanh", seed=0)
    net.biases[0] += 1
    trace = net.backward(X, Y)
    weights = net.weights[0] - 0.1 * (trace.weight_gradients[0] + 0.5 * net.weights[0])
    biases = net.biases[0] - 0.1 * trace.bias_gradients[0]
    net.fit(X, Y, 1, 0.1, len(X), weight_decay=0.5, engine=engine)
    assert_allclose(net.weights[0], weights)
    assert_allclose(net.biases[0], biases)


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_dropout_leaves_out_its_share_of_the_hidden_units(engine):
    net = Network([3, 2000, 2], "tanh", seed=0)
    before = net.weights[1].copy()
    history = net.fit(X[0], Y[0], 1, 1e-4, dropout=0.3, X_val=X, y_val=Y, engine=engine)
    assert np.mean(net.weights[1] == before) == pytest.approx(0.3, abs=0.03)
    assert history.validation_loss == [pytest.approx(net.backward(X, Y).loss)]


def test_two_regularised_fits_equal_one():
    once, twice = (Network([3, 8, 2], seed=0) for _ in range(2))
    for net, epochs in ((once, 4), (twice, 2), (twice, 2)):
        net.fit(10 * X, Y, epochs, weight_decay=0.1, dropout=0.2)
    assert_array_equal(once.predict(X), twice.predict(X))


@pytest.mark.parametrize(
    ("output", "y", "oracle"),
    [
        ("linear", Y, metrics.r2_score),
        ("sigmoid", np.exp(-(Y**2)), metrics.r2_score),
        ("softmax", Y.argmax(axis=1), lambda y, p: metrics.accuracy_score(y, p.argmax(axis=1))),
        ("sigmoid", np.eye(2)[Y.argmax(axis=1)], lambda y, p: np.mean(y.argmax(1) == p.argmax(1))),
        ("sigmoid", Y > 0, lambda y, p: metrics.accuracy_score(y, p > 0.5)),
        ("sigmoid", Y[:, :1] > 0, lambda y, p: metrics.accuracy_score(y, p > 0.5)),
    ],
)
def test_the_score_is_scikit_learns(output, y, oracle):
    net = Network([3, 4, y.shape[1] if y.ndim == 2 else 2], output=output, seed=0)
    assert net.score(X, y) == pytest.approx(oracle(y, net.predict(X)))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Network([64, 8, 10]).fit(PIXELS, DIGITS), "class labels.*output='softmax'"),
        (lambda: Network([64, 10], output="tanh").step(PIXELS[3], 3), "output='softmax'"),
        (lambda: Network([64, 1], output="sigmoid").fit(PIXELS, DIGITS), "output='softmax'"),
        (lambda: Network([3, 2]).fit(X, Y[:, 0]), r"got \(30,\)\.$"),
        (lambda: Network([3, 2, 1], "LReLU"), "Did you mean 'leaky_relu'"),
        (lambda: Network([3, 2, 1], "Leaky ReLU"), "Did you mean 'leaky_relu'"),
        (lambda: Network([3, 2, 1], "Swish"), "Did you mean 'silu'"),
        (lambda: Network([3, 2, 1], loss="MSE"), "Did you mean 'squared_error'"),
        (lambda: MLPRegressor(activation="l-relu").fit(X, Y), "Did you mean 'leaky_relu'"),
        (lambda: Network([3, 4, 2]).fit(X, Y, dropout=1), "dropout"),
        (lambda: Network([3, 2]).fit(X, Y, dropout=0.5), "no hidden layer"),
        (lambda: Network([3, 4, 2]).fit(X, Y, weight_decay=-1), "weight_decay"),
    ],
)
def test_a_mistake_gets_the_right_hint(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("sizes", "top", "rows"),
    [
        ([1, 8, 1], 10, 50),
        ([1, 8, 1], 10, 100),
        ([1, 8, 1], 1, 50),
        ([1, 8, 1], -10, 50),
        ([1, 8, 8, 1], 10, 50),
    ],
)
def test_every_seed_learns_a_square_root(sizes, top, rows):
    x = np.linspace(0, top, rows)
    y = np.sqrt(np.abs(x))
    for seed in range(40):
        net = Network(sizes, seed=seed)
        net.fit(x, y)
        assert metrics.r2_score(y, net.predict(x)) > 0.8, seed


def test_units_are_woken_only_where_the_rate_is_ours_and_the_start_would_fail():
    x = np.linspace(0, 1, 50)
    dead, half_dead = [[[-1], [-2]], [[1, 1]]], [[[-1], [2]], [[1, 1]]]
    woken, given, sound = (
        Network.from_weights(weights, [[0, 0], [0]], seed=0) for weights in (dead, dead, half_dead)
    )
    woken.fit(x, 1 - x)
    assert woken.score(x, 1 - x) > 0.7
    with pytest.warns(UserWarning, match="dead"):
        given.fit(x, 1 - x, rate=0.01)
    sound.fit(x, x)
    assert given.biases[0][0] == sound.biases[0][0] == 0
