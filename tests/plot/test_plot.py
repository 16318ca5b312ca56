"""The pictures show the model's own numbers, and watching changes nothing."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from tables import QUICK, houses

from deltaprop import MLPClassifier, MLPRegressor, Network, TabularRegressor, plot, style
from deltaprop.plot import live
from deltaprop.text import shortened

X = np.random.default_rng(0).normal(size=(12, 5))
LABELS = np.array(["_a", "$b^$", "c"])[np.arange(12) % 3]


@pytest.fixture(autouse=True)
def tidy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(live, "GIF_FRAMES", 3)
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()  # Mathtext would fail here.
    pyplot.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_importing_deltaprop_does_not_import_matplotlib():
    subprocess.run(
        [
            sys.executable,
            "-c",
            "import sys; from deltaprop import *; assert 'matplotlib' not in sys.modules",
        ],
        check=True,
    )


def test_the_style_leaves_the_users_settings_alone():
    with style.styled():
        pyplot.rcParams["interactive"] = True  # As a notebook does on its first figure.
    assert (pyplot.isinteractive(), pyplot.rcParams["text.parse_math"]) == (True, True)
    pyplot.ioff()


def test_a_frame_for_every_update():
    x, y = X[:4, 0], X[:4, 1]
    watched, alone, watcher = (
        Network([1, 4, 1], seed=0),
        Network([1, 4, 1], seed=0),
        plot.LiveFit(every=1),
    )
    watched.fit(x, y, epochs=2, rate=0.1, callback=watcher)
    alone.fit(x, y, epochs=2, rate=0.1)
    assert_array_equal(watched.weights[0], alone.weights[0])
    assert watcher.iterations == list(range(1, 9))
    assert watcher.losses[-1] == pytest.approx(alone.backward(x, y).loss)
    assert watcher.axes[0].get_title("left").startswith("Epoch 2")
    across, up = watcher.axes[1].lines[0].get_data()
    assert_allclose(up, alone.predict(across)[:, 0])
    with Image.open("live_fit.gif") as gif:
        assert gif.n_frames == 8


@pytest.mark.parametrize(
    "rows",
    [X[:, :1], X[:, :2].astype(np.float32), sparse.csr_array(X)],
    ids=["curve", "regions", "wide"],
)
@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        (MLPClassifier, LABELS, {"dropout": 0.2, "batch_size": 5}),
        (MLPClassifier, LABELS == "c", {"solver": "lbfgs"}),
        (MLPRegressor, X[:, 2], {"early_stopping": True, "validation_fraction": 0.3}),
    ],
)
def test_watching_an_estimator_changes_nothing(rows, kind, y, settings):
    watcher = plot.LiveFit("fit.gif")
    watched, alone = (
        kind(max_iter=6, random_state=0, **settings).fit(rows, y, callback=each)
        for each in (watcher, None)
    )
    assert_array_equal(watched.coefs_[0], alone.coefs_[0])
    assert len(watcher.losses) > 1


@pytest.mark.parametrize(
    ("kind", "y", "method"),
    [(MLPRegressor, X[:, :3], "predict"), (MLPClassifier, X[:, :3] > 0, "predict_proba")],
    ids=["quantities", "labels"],
)
def test_each_of_several_outputs_is_drawn(kind, y, method):
    watcher = plot.LiveFit("fit.gif")
    model = kind(hidden_layer_sizes=4, solver="lbfgs", alpha=0, max_iter=3).fit(
        X, y, callback=watcher
    )
    actual, predicted = np.transpose([line.get_xydata() for line in watcher.axes[1].lines[1:]])
    assert_allclose([actual, predicted], [y, getattr(model, method)(X)], rtol=1e-6)
    assert watcher.losses[-1] == pytest.approx(model.loss_)


def test_a_sample_with_its_columns_in_another_order_is_refused():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(frame, X[:, 0])
    for row in (frame.iloc[[0], ::-1], frame.iloc[0, ::-1]):
        with pytest.raises(ValueError, match="same order"):
            plot.network(model, row)
    assert texts(plot.network(model, frame.iloc[0])) == texts(plot.network(model, X[0]))


@given(st.sets(st.text("ab", max_size=30), max_size=20))
def test_shortened_names_stay_apart(names):
    short = shortened(names, 8)
    assert len(set(short)) == len(names)
    assert all(len(each.split(" (")[0]) <= 8 for each in short)


def test_shortened_names_show_where_they_differ():
    names = [f"Electronics > {kind} > Accessories" for kind in ("Phones", "Laptops")]
    assert shortened(names, 20) == ["…cs > Phones > Acce…", "…cs > Laptops > Acc…"]


def test_the_network_shows_its_values_and_deltas():
    net = Network.from_weights([[[1, -2], [-1, 1]]], [[1, 0]], output="sigmoid")
    _, ax = pyplot.subplots()
    assert plot.network(net, [1, -1], [0, 0], ax=ax) is ax
    assert [text for text in texts(ax) if text[0] not in "wb"] == [
        "1.00",
        "−1.00",
        "0.98",
        "0.12",
        "z 4.00",
        "δ 0.98",
        "z −2.00",
        "δ 0.12",
    ]
    assert np.argmax(ax.collections[0].get_linewidths()) == 1
    assert "⋮\n778 more" in texts(plot.network(Network([784, 10])))


def test_activations_and_learning_curves():
    values, slopes = plot.activations("tanh")
    z, h = values.lines[0].get_data()
    assert_allclose([h, slopes.lines[0].get_ydata()], [np.tanh(z), np.cosh(z) ** -2])
    model = MLPClassifier(max_iter=5).fit(X, LABELS, X_val=X, y_val=LABELS)
    assert [list(line.get_ydata()) for line in plot.learning_curves(model).lines] == [
        model.loss_curve_,
        model.validation_loss_curve_,
    ]
    assert len(plot.learning_curves(TabularRegressor(**QUICK).fit(*houses())).lines) == 4


def test_features_and_gradients():
    model = MLPClassifier((6, 2), max_iter=5, random_state=0).fit(X, LABELS)
    _, after = plot.features(model, X, LABELS, ax=pyplot.subplots()[1])
    assert_allclose(after.collections[2].get_offsets(), model.features(X[LABELS == "c"]))
    assert [text.get_text() for text in after.get_legend().texts] == ["$b^$", "_a", "c"]
    model.intercepts_[0][:4] = -1000
    ax = plot.gradients(model, X, LABELS)
    assert texts(ax)[0] == "4 of 6\ndead"
    gradient = model.network_.backward(X, np.searchsorted(model.classes_, LABELS)).weight_gradients[
        -1
    ]
    assert ax.patches[-1].get_bbox().y1 == pytest.approx(np.sqrt(np.mean(gradient**2)))


@pytest.mark.parametrize(
    ("target", "name", "start"),
    [("$y^$", "r.svg", b"<?xml"), ("x0", "r.png", b"\x89PNG"), ("x0", "r.pdf", b"%PDF")],
)
def test_the_report(run, tmp_path, target, name, start):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 40))).add_prefix("x")
    frame.assign(**{"$y^$": np.tile(LABELS, 10)}).to_csv("d.csv", index=False)
    run(f"train d.csv --target '{target}' --hidden 4 --epochs 5 --report {name}")
    content = (tmp_path / name).read_bytes()
    assert content.startswith(start)
    if name == "r.svg":
        assert all(
            text in content
            for text in (b"$b^$", b"Confusion matrix", b"Calibration", b"29 others together")
        )
