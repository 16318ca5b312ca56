"""The pictures of the course."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import make_circles
from sklearn.metrics import mean_squared_error

from deltaprop import MLPClassifier, Network, plot
from deltaprop.plot import live, scenes
from deltaprop.style import COLOURS

POINTS = np.random.default_rng(0).normal(size=(90, 2))
SECTORS = (np.arctan2(*POINTS.T) // (2 * np.pi / 3) % 3).astype(int)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(live, "GIF_FRAMES", 2)
    yield
    pyplot.close("all")


def test_the_gif_keeps_each_classs_colour_and_the_descent():
    watcher = plot.LiveFit("a.gif")
    Network([2, 8, 3], output="softmax", seed=0).fit(POINTS, SECTORS, callback=watcher)
    with Image.open("a.gif") as gif:
        gif.seek(1)
        pixels = np.asarray(gif.convert("RGB")).reshape(-1, 3) / 255
    for colour in COLOURS[:3]:
        tint = 1 - scenes.SHADE * (1 - np.array(to_rgb(colour)))
        assert (np.abs(pixels - tint).max(axis=1) < 0.02).sum() > 3000
    steps = np.array(watcher.iterations)
    assert steps[0] == 1
    assert (steps[1:] <= 1.5 * steps[:-1] + 1).all()


@pytest.mark.parametrize("panels", [1, 2])
def test_a_second_live_fit_takes_the_first_ones_place(panels):
    figure, axes = pyplot.subplots(1, panels)
    counts = []
    for _ in range(2):
        Network([2, 3, 1]).fit(POINTS, POINTS[:, 0], 2, callback=plot.LiveFit("a.gif", ax=axes))
        counts.append(len(figure.findobj(pyplot.Axes)))
    assert counts[0] == counts[1]


def test_a_loop_of_ones_own_is_watched():
    net = Network([2, 3, 1], seed=0)
    with plot.LiveFit("a.gif", every=1, names=["u", "v"]) as watcher:
        for _ in range(5):
            net.step(POINTS, POINTS[:, 0])
            watcher.update(net, POINTS, POINTS[:, 0])
    assert watcher.iterations == [1, 2, 3, 4, 5]
    assert watcher.losses[-1] == pytest.approx(net.backward(POINTS, POINTS[:, 0]).loss)
    assert watcher.axes[1].get_xlabel() == "u"


def test_the_boundary_is_where_the_network_is_undecided():
    net = Network.from_weights([[[1, 2]]], [[-0.5]], output="sigmoid")
    ax = plot.boundary(net, pd.DataFrame(POINTS, columns=["u", "v"]), SECTORS % 2, title="A line")
    (line,) = ax.collections[0].get_paths()
    assert line.vertices @ [1, 2] == pytest.approx(0.5, abs=1e-3)
    assert (ax.get_xlabel(), ax.get_title("left")) == ("u", "A line")


def test_the_diagram_has_weights_and_gradients():
    net = Network.from_weights([[[1, -2], [-1, 1]], [[2, -1]]], [[1, 0], [0.5]], hidden="sigmoid")
    texts = {each.get_text() for each in plot.network(net, [1, -1], [1], names=["p", "q"]).texts}
    assert {"w 2.00\n∂L/∂w 1.32", "w −1.00\n∂L/∂w −0.14", "b 0.50", "p"} <= texts


def test_several_curves_are_labelled():
    fits = {
        f"rate {r}": Network([2, 3, 1]).fit(POINTS, SECTORS, 3, r, X_val=POINTS, y_val=SECTORS)
        for r in (0.01, 0.02)
    }
    ax = plot.learning_curves(fits)
    assert [text.get_text() for text in ax.get_legend().texts] == [*fits, "validation"]
    assert list(ax.lines[3].get_ydata()) == fits["rate 0.02"].validation_loss


@pytest.mark.parametrize(
    ("sizes", "numbers"),
    [
        ([3, 3, 2], None),
        ([3, 3, 3, 3], None),
        ([2, 4, 2], None),
        ([1, 9, 2], None),
        ([4, 5, 3], True),
        ([64, 32, 10], None),
    ],
)
@pytest.mark.parametrize("own_axes", [False, True])
def test_no_numbers_of_the_diagram_overlap(sizes, numbers, own_axes):
    net, ax = Network(sizes, "tanh", "softmax", seed=0), pyplot.subplots()[1] if own_axes else None
    ax = plot.network(net, -np.ones(sizes[0]), 1, numbers=numbers, ax=ax)
    ax.figure.canvas.draw()
    boxes = [each.get_window_extent() for each in (*ax.texts, ax.get_legend())]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("winner", range(10))
def test_the_diagram_shows_the_winner_and_the_target(winner):
    target, letters = (winner + 5) % 10, list("abcdefghij")
    z = 3 * np.eye(10)[winner] - 3 * np.eye(10)[target]
    net = Network.from_weights([z[:, None]], [np.zeros(10)], output="softmax")
    ax = plot.network(MLPClassifier.from_network(net, letters), [1], letters[target])
    bold = [each.get_text() for each in ax.texts if each.get_fontweight() == "bold"]
    assert bold == [f"class {letters[winner]}"]
    assert {"z 3.00", "z −3.00", f"class {letters[target]}"} <= {t.get_text() for t in ax.texts}


@pytest.mark.parametrize(("sizes", "output"), [([2, 3, 1], "sigmoid"), ([2, 6, 2], "softmax")])
def test_the_features_of_two_circles_lie_on_two_sides_of_a_line(sizes, output):
    X, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    net = Network(sizes, "tanh", output, seed=0)
    net.fit(X, y, 200, 0.05)
    outer, inner, line = plot.features(net, X, y)[1].collections
    assert outer.get_offsets()[:, 0].max() < 0 < inner.get_offsets()[:, 0].min()
    assert_allclose(line.get_paths()[0].vertices[:, 0], 0, atol=1e-3)


def test_the_features_of_three_classes_lie_in_the_regions_that_the_network_gives_them():
    net = Network([2, 12, 3], output="softmax", seed=0)
    net.fit(POINTS, SECTORS, 20)
    after = plot.features(net, POINTS, net.predict(POINTS).argmax(axis=1))[1]
    image = after.images[0].get_array()
    left, right, bottom, top = after.images[0].get_extent()
    for dots, colour in zip(after.collections[:3], COLOURS, strict=False):
        places = (dots.get_offsets() - [left, bottom]) / [right - left, top - bottom]
        across, up = np.round(places * (len(image) - 1)).astype(int).T
        tints = (1 - image[up, across]) / (1 - np.array(to_rgb(colour)))
        assert np.mean(np.ptp(tints, axis=1) < 1e-6) > 0.9


@pytest.mark.parametrize(("units", "shape"), [(1, None), (7, (2, 8)), (120, None)])
def test_each_units_weights_are_an_image(units, shape):
    net = Network([16, units, 2], seed=0)
    images = [each.get_array() for each in plot.weights(net, shape).images]
    assert_array_equal(images, net.weights[0][:100].reshape(-1, *shape or (4, 4)))


@pytest.mark.parametrize("shape", [None, (3, 3), 6, (-2, -3), (2, 3, 1)])
def test_weights_need_the_shape_of_the_image(shape):
    with pytest.raises(ValueError, match="'shape' parameter"):
        plot.weights(Network([6, 2]), shape)


@pytest.mark.parametrize(("epoch", "title"), [(None, "Step 1,"), (0, "Epoch 0,"), (7, "Epoch 7,")])
def test_the_live_fit_names_its_loss_and_the_epoch(epoch, title):
    net, y = Network([2, 3, 1], seed=0), POINTS[:, 0]
    with plot.LiveFit("a.gif") as watcher:
        watcher.update(net, POINTS, y, epoch=epoch)
    assert watcher.axes[0].get_title("left").startswith(title)
    assert watcher.axes[0].get_ylabel().startswith("half the mean squared error")
    assert watcher.losses == [pytest.approx(mean_squared_error(y, net.predict(POINTS)) / 2)]
