"""What a classifier makes of every point in the plane of its two inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from deltaprop.arrays import Array
from deltaprop.docstrings import completed_from
from deltaprop.network.samples import read_inputs
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.plot.scenes import padded_range
from deltaprop.plot.subjects import as_network, as_rows, as_targets, input_names
from deltaprop.style import BLACK, COLOURS, one_panel, sample, scatter_classes, styled, titled

GRID = 300


@completed_from(PLOT_GLOSSARY)
@styled()
def boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a classifier's decision boundary in the plane of its two inputs, and return the axes.

    Each class's region is paler where the model is less sure.
    """
    net = as_network(model)
    if net.sizes[0] != 2:
        raise ValueError(
            f"A boundary is drawn for two inputs, but this network has {net.sizes[0]}."
        )
    points, targets = (
        read_inputs(net._architecture, as_rows(model, X))[0],
        np.asarray(as_targets(model, y)),
    )
    if len(targets) != len(points):
        raise ValueError(
            f"Expected a y for each of the {len(points)} rows of X, got {len(targets)}."
        )
    labels = (
        targets.argmax(axis=1) if targets.ndim == 2 and targets.shape[1] > 1 else targets.ravel()
    )
    values, count = np.unique(labels), max(net.sizes[-1], 2)
    numbered = np.isin(values, range(count)).all()
    if not numbered and (len(values) != 2 or net.sizes[-1] != 1):
        raise ValueError(f"Expected y to hold classes from 0 to {count - 1}, or two values.")
    values = np.arange(count) if numbered else values
    across, up = (np.linspace(*padded_range(each), GRID) for each in points.T)
    scores = net.predict(np.stack(np.meshgrid(across, up), -1).reshape(-1, 2))
    if scores.shape[1] == 1:  # The two targets may be 0 and 1, or −1 and 1.
        second = (scores - values[0]) / (values[1] - values[0])
        scores = np.hstack([1 - second, second])
    ax, rows = one_panel(ax, (5.4, 4.4)), sample(len(points))
    shade_regions(ax, across, up, scores)
    classes = np.asarray(getattr(model, "classes_", values)).tolist()
    scatter_classes(ax, points[rows], np.searchsorted(values, labels[rows]), classes, zorder=3)
    ax.legend(title="class", loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + count // 15)
    across_name, up_name = input_names(model, X, names) or ("x₁", "x₂")
    ax.set(title=titled(title, "Decision boundary"), xlabel=across_name, ylabel=up_name)
    return ax


def shade_regions(ax: Axes, across: Array, up: Array, scores: Array) -> None:
    """`scores` has a row for each point of the grid, and a column for each class."""
    scores = scores.reshape(len(up), len(across), -1)
    chosen, ranked = scores.argmax(axis=2), np.sort(scores, axis=2)
    lead = (ranked[..., -1] - ranked[..., -2]).clip(0, 1)
    colours = np.array([to_rgb(colour) for colour in COLOURS])[chosen % len(COLOURS)]
    image = 1 - (1 - colours) * (0.06 + 0.22 * lead[..., None])
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", zorder=0)
    for place in np.unique(chosen)[:-1]:
        margin = scores[..., place] - np.where(chosen == place, ranked[..., -2], ranked[..., -1])
        ax.contour(across, up, margin, [0], colors=BLACK, linewidths=1)
