"""How an array lies in memory changes no result, and no call writes to the arrays it is given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from deltaprop import (
    MLPClassifier,
    MLPRegressor,
    Network,
    TabularClassifier,
    TabularRegressor,
    plot,
)

# Over 500 rows with values beyond ±4, so that `Network.fit` tries rates on a part of them.
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 3, (520, 4))
LABELS = X[:, :3].argmax(axis=1).astype(np.int32)
QUANTITIES = X[:, :3] / 3
ROW_WEIGHTS = RANDOM.uniform(0.5, 2, len(X))
START = Network([4, 5, 3], seed=0)


def strided(array):
    spaced = np.zeros([2 * size for size in array.shape], array.dtype)
    view = spaced[(slice(None, None, 2),) * array.ndim]
    view[...] = array
    return view


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "plain": np.array,
    "strided": strided,
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "Fortran": lambda array: np.array(array, order="F"),
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}


def network_from(laid_out, output):
    weights, biases = ([*map(laid_out, arrays)] for arrays in (START.weights, START.biases))
    return Network.from_weights(weights, biases, output=output, seed=0)


def through_network(laid_out, output, y, engine):
    net = network_from(laid_out, output)
    net.weights[0] = laid_out(net.weights[0], owned=True)
    net.biases[1] = laid_out(net.biases[1], owned=True)
    history = net.fit(
        laid_out(X), laid_out(y), 1, None, 130, X_val=laid_out(X), y_val=laid_out(y), engine=engine
    )
    net.augmented_weights[1] = laid_out(net.augmented_weights[1].copy())
    return [
        history.validation_loss,
        net.fit(laid_out(X), laid_out(y), 1, 1e-3, 50, dropout=0.1, engine=engine).loss,
        net.step(laid_out(X), laid_out(y)).loss,
        net.backward(laid_out(X), output_gradient=laid_out(QUANTITIES)).input_gradient,
        net.forward(laid_out(X[0])).output,
        net.predict(laid_out(X)),
        net.predict(laid_out(X[0])),
        net.features(laid_out(X)),
        net.jacobian(laid_out(X)),
        net.score(laid_out(X), laid_out(y)),
        net.check_gradients(laid_out(X[:3]), laid_out(y[:3]), limit=3) < 1e-6,
    ]


def through_mlp(laid_out, kind, y, solver):
    model = kind(hidden_layer_sizes=5, solver=solver, max_iter=2, random_state=0)
    held = {"X_val": X, "y_val": y, "sample_weight_val": ROW_WEIGHTS} if solver == "adam" else {}
    held = {name: laid_out(array) for name, array in held.items()}
    model.fit(laid_out(X), laid_out(y), laid_out(ROW_WEIGHTS), **held)
    model.coefs_ = [laid_out(each, owned=True) for each in model.coefs_]
    model.intercepts_ = [laid_out(each, owned=True) for each in model.intercepts_]
    before = getattr(model, "predict_log_proba", model.predict)(laid_out(X))
    model.set_params(solver="sgd").partial_fit(laid_out(X), laid_out(y), laid_out(ROW_WEIGHTS))
    return [before, model.features(laid_out(X)), model.score(laid_out(X), laid_out(y))]


def through_tabular(laid_out, kind, y):
    model = kind(hidden_layer_sizes=(4,), epochs=2, n_members=2, random_state=0)
    model.fit(laid_out(X), laid_out(y), laid_out(ROW_WEIGHTS))
    return [getattr(model, "predict_proba", model.predict)(laid_out(X))]


def through_pictures(laid_out):
    net, flat = network_from(laid_out, "softmax"), Network([2, 3], output="softmax", seed=0)
    watcher = plot.LiveFit("unsaved.gif")
    watcher.update(net, laid_out(X), laid_out(LABELS))
    drawn = [
        watcher.losses,
        plot.features(net, laid_out(X), laid_out(LABELS))[1].collections[0].get_offsets(),
        plot.gradients(net, laid_out(X), laid_out(LABELS)).patches[0].get_height(),
        plot.boundary(flat, laid_out(X[:, :2]), laid_out(LABELS)).collections[-1].get_offsets(),
        len(plot.network(net, laid_out(X[0]), laid_out(LABELS[:1])).texts),
    ]
    pyplot.close("all")
    return drawn


WAYS_IN = {
    "Network, labels": (through_network, "softmax", LABELS, "native"),
    "Network, quantities": (through_network, "linear", QUANTITIES, "native"),
    "Network, NumPy engine": (through_network, "softmax", LABELS, "numpy"),
    "MLPClassifier": (through_mlp, MLPClassifier, LABELS, "adam"),
    "MLPClassifier, L-BFGS": (through_mlp, MLPClassifier, LABELS, "lbfgs"),
    "MLPRegressor": (through_mlp, MLPRegressor, QUANTITIES, "adam"),
    "TabularClassifier": (through_tabular, TabularClassifier, LABELS),
    "TabularRegressor": (through_tabular, TabularRegressor, QUANTITIES[:, 0]),
    "plot": (through_pictures,),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_any_layout_gives_the_same_results(way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    through, *arguments = WAYS_IN[way]
    expected = through(lambda array, owned=False: array.copy(), *arguments)

    @settings(max_examples=4 if way == "plot" else 12)
    @given(st.data())
    def check(data):
        handed_over = []

        def laid_out(array, owned=False):
            """A model trains in place the arrays that it owns."""
            view = LAYOUTS[data.draw(st.sampled_from(list(LAYOUTS)))](array)
            if data.draw(st.booleans()):
                view.flags.writeable = False
            if not owned:
                handed_over.append((view, array.copy()))
            return view

        for got, wanted in zip(through(laid_out, *arguments), expected, strict=True):
            assert_allclose(got, wanted, rtol=1e-7, atol=1e-9)
        assert all(np.array_equal(view, original) for view, original in handed_over)

    check()


def test_the_digits_as_they_come():
    digits = load_digits(return_X_y=True)
    net = Network([64, 32, 10], output="softmax", seed=0)
    net.fit(*digits, epochs=10)
    assert np.mean(net.predict(digits[0]).argmax(axis=1) == digits[1]) > 0.97
