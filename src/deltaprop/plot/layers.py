"""What the layers do with data: the features that they learn, and the gradients that reach them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from deltaprop.arrays import Array
from deltaprop.docstrings import completed_from
from deltaprop.network.network import Network
from deltaprop.network.samples import one_class_a_row, read_inputs
from deltaprop.network.trace import BackwardTrace
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.plot.regions import shade_regions
from deltaprop.plot.subjects import as_network, as_rows, as_targets, input_names
from deltaprop.style import (
    BLUE,
    COLOURS,
    VERMILION,
    colour_bar,
    logarithmic,
    one_panel,
    sample,
    scatter_classes,
    styled,
    titled,
    two_panels,
)
from deltaprop.text import shortened

MOST_CLASSES = 35


class _View(NamedTuple):
    """Rows as points in a plane, and the names of its axes."""

    points: Array
    across: str
    up: str
    to_z: Callable[[Array], Array] | None = None
    """The output layer's z at any points, if the plane holds all that decides the class."""


def _principal_components(values: Array) -> tuple[Array, Array]:
    """The rows' first two, and their directions. One that the rows lack is 0."""
    left, sizes, directions = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    return np.column_stack([left * sizes, np.zeros(len(values))])[:, :2], directions[:2]


def _plain_view(values: Array, symbol: str) -> _View:
    if values.shape[1] == 1:
        spread = np.random.default_rng(0).uniform(size=len(values))
        return _View(np.column_stack([values, spread]), symbol, "spread at random")
    if values.shape[1] == 2:
        return _View(values, f"{symbol}₁", f"{symbol}₂")
    name = f"principal component of {values.shape[1]:,}"
    return _View(_principal_components(values)[0], f"first {name}", f"second {name}")


def _output_view(values: Array, net: Network) -> _View:
    """The last hidden layer's outputs, along the directions that the output layer looks in.

    Their own principal components may drop the one direction in which the classes part.
    """
    w, b = net.weights[-1], net.biases[-1]
    if values.shape[1] <= 2:
        view = _plain_view(values, "φ")
        return view._replace(to_z=lambda points: points[:, : w.shape[1]] @ w.T + b)
    z, is_softmax = values @ w.T + b, net.output == "softmax"
    if len(w) - is_softmax == 1:
        # A softmax of two depends on their difference alone.
        signs = np.array([-1.0, 1.0] if is_softmax else [1.0])
        direction = signs @ w / (np.linalg.norm(signs @ w) or 1)
        rest, _ = _principal_components(values - np.outer(values @ direction, direction))
        return _View(
            np.column_stack([z @ signs, rest[:, 0]]),
            "the output layer's direction, " + ("z₂ − z₁" if is_softmax else "z"),
            "first principal component of the rest",
            lambda points: points[:, :1] * signs / len(signs),
        )
    if is_softmax:  # Adding one number to every z changes nothing.
        z -= z.mean(axis=1, keepdims=True)
    points, directions = _principal_components(z)
    name = "principal component of the output layer's z"
    whole = len(w) - is_softmax == 2 == len(directions)
    to_z = (lambda points: points @ directions + z.mean(axis=0)) if whole else None
    return _View(points, f"first {name}", "second principal component", to_z)


@completed_from(PLOT_GLOSSARY)
@styled()
def features(
    model: Any,
    X: Any,
    y: Any,
    *,
    layer: int | None = None,
    names: Sequence[str] | None = None,
    title: str | None = None,
    ax: Any = None,
) -> tuple[Axes, Axes]:
    """Draw the rows before and after the hidden layers, coloured by y, and return both axes.

    The last hidden layer is seen along the output layer's directions. Where that plane holds all
    that decides the class, the output layer's straight boundaries are drawn too.

    Parameters
    ----------
    layer : int, default=None
        The hidden layer to show, counted from 1. By default it is the last.
    """
    net, columns = as_network(model), input_names(model, X, names)
    inputs, y = read_inputs(net._architecture, as_rows(model, X))[0], np.asarray(y)
    if y.ndim == 0 or len(y) != len(inputs):
        raise ValueError(
            f"Expected a y for each of the {len(inputs)} rows of X, got shape {y.shape}."
        )
    rows, classifies = sample(len(inputs)), net.output in ("softmax", "sigmoid")
    y = y[rows].reshape(len(rows), -1)
    single = one_class_a_row(y)
    if classifies and y.shape[1] > 1:  # A row may have several labels, or none.
        y = np.array(["+".join(map(str, np.flatnonzero(row > 0.5))) or "none" for row in y])
    y = y.reshape(len(rows), -1)
    y, label = y[:, 0], "y" if y.shape[1] == 1 else f"output 1 of {y.shape[1]:,}"
    labels, places = np.unique(y, return_inverse=True)
    by_class = len(labels) <= (MOST_CLASSES if classifies or y.dtype.kind not in "iuf" else 2)
    panels = two_panels(ax, (9.5, 4))
    before, learned = _plain_view(inputs[rows], "x"), net.features(inputs[rows], layer)
    if columns and len(columns) < 3:
        before = _View(before.points, columns[0], [*columns, before.up][1])
    is_last = layer in (None, len(net.hidden))
    after = _output_view(learned, net) if is_last else _plain_view(learned, "φ")
    headings = (
        "Inputs",
        titled(title, f"After layer {layer}" if layer else "After the hidden layers"),
    )
    for panel, (points, across, up, _), heading in zip(
        panels, (before, after), headings, strict=True
    ):
        panel.set(title=heading, xlabel=across, ylabel=up)
        if by_class:
            handles = scatter_classes(panel, points, places, labels.tolist())
        else:
            dots = panel.scatter(
                points[:, 0],
                points[:, 1],
                c=y if y.dtype.kind in "iuf" else places,
                s=12,
                cmap="viridis",
                linewidths=0,
            )
    # The regions have the points' colours only if each class is present, and a row has just one.
    if by_class and classifies and single and after.to_z and len(labels) == max(net.sizes[-1], 2):
        _output_regions(panels[1], net, after.to_z)
    if by_class:
        panels[1].legend(
            handles,
            [each.get_label() for each in handles],
            title="class",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=1 + (len(labels) - 1) // 14,
            markerscale=1.5,
        )
    else:
        colour_bar(panels[1], dots, label)
    return panels


def _output_regions(ax: Axes, net: Network, to_z: Callable[[Array], Array]) -> None:
    across, up = (np.linspace(*limits, 200) for limits in (ax.get_xlim(), ax.get_ylim()))
    grid = np.stack(np.meshgrid(across, up), -1).reshape(-1, 2)
    p = net._architecture.output.value(to_z(grid))
    shade_regions(ax, across, up, p if p.shape[1] > 1 else np.hstack([1 - p, p]))


def _gradient_sizes(model: Any, X: Any, y: Any) -> tuple[BackwardTrace, Array]:
    trace = as_network(model).backward(as_rows(model, X), as_targets(model, y))
    return trace, np.array([np.sqrt(np.mean(each**2)) for each in trace.weight_gradients])


@completed_from(PLOT_GLOSSARY)
@styled()
def gradients(
    model: Any, X: Any, y: Any, *, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the size of each layer's gradient, count its dead units, and return the axes.

    Parameters
    ----------
    model : Network, MLP estimator or dict
        The network to examine. To compare several, give a dict from their labels to them.
    """
    labels = {"xlabel": "layer", "ylabel": "root mean square of ∂L/∂W"}
    labels["title"] = titled(title, "Gradient size by layer")
    if isinstance(model, Mapping):
        ax, each = one_panel(ax), [_gradient_sizes(one, X, y)[1] for one in model.values()]
        for sizes, colour in zip(each, cycle(COLOURS)):
            ax.plot(np.arange(len(sizes)) + 1, sizes, "o-", color=colour, markersize=4)
        logarithmic(ax, [size for sizes in each for size in sizes if size])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend(ax.lines[-len(each) :], shortened(model, 30))
        ax.set(**labels)
        return ax
    net, (trace, sizes) = as_network(model), _gradient_sizes(model, X, y)
    layers = np.arange(1, len(sizes) + 1)
    ax = one_panel(ax, (max(6, 0.6 * len(sizes) + 1.5), 3.8))
    positive = sizes[sizes > 0] if sizes.any() else np.ones(1)
    floor = 10 ** np.floor(np.log10(positive.min()) - 0.5)
    ax.bar(layers, (sizes - floor).clip(min=0), 0.6, bottom=floor, color=BLUE)
    for layer, (z, h) in enumerate(zip(trace.z[:-1], net._architecture.activations, strict=False)):
        dead = int((np.abs(h.slope(np.atleast_2d(z))).max(axis=0) < 1e-4).sum())
        label = "is 0\n" * (not sizes[layer]) + f"{dead:,} of {z.shape[-1]:,}\ndead" * (dead > 0)
        ax.annotate(
            label.strip(),
            (layer + 1, max(sizes[layer], floor)),
            (0, 2),
            textcoords="offset points",
            ha="center",
            va="bottom",
            color=VERMILION,
            fontsize=8,
        )
    ax.set(yscale="log", ylim=(floor, positive.max() * (positive.max() / floor) ** 0.25))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_xticks(
        layers,
        [
            f"{layer}\n{name.replace('_', chr(10))}"
            for layer, name in zip(layers, trace.activations, strict=True)
        ],
        fontsize=8.5,
    )
    ax.set(**labels)
    return ax
