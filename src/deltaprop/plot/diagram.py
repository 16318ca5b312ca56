"""The network itself: its units and weights, and one sample's way through it."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from deltaprop.arrays import Array
from deltaprop.docstrings import completed_from
from deltaprop.network.network import Network
from deltaprop.network.samples import read_samples
from deltaprop.network.trace import BackwardTrace, Trace
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.plot.subjects import as_network, as_rows, as_targets, input_names
from deltaprop.style import BLACK, BLUE, GREY, VERMILION, one_panel, styled, titled
from deltaprop.text import shortened

MOST_UNITS = 7
DIAMETER = 34
"""A unit's full size in points. Text is sized in proportion to it."""
BACKING = {"color": "white", "pad": 0.6, "alpha": 0.9}


class _Column(NamedTuple):
    """The units of one layer that are drawn, and their heights."""

    units: Array
    heights: Array

    @property
    def rows(self) -> int:
        return int(np.ptp(self.heights)) + 1


@completed_from(PLOT_GLOSSARY)
@styled()
def network(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    numbers: bool | None = None,
    names: Sequence[str] | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the units, and the weights by sign and size, and return the axes.

    Parameters
    ----------
    x : array-like, default=None
        One sample. Each unit then shows its z and its value.
    y : array-like, default=None
        That sample's target. Each unit then also shows its δ.
    numbers : bool, default=None
        Whether to write each weight and bias, and with `y` each weight's gradient. By default they
        are written if no layer has more than nine weights.
    """
    net, names = as_network(model), input_names(model, x, names)
    numbers = max(w.size for w in net.weights) <= 9 if numbers is None else numbers
    trace, interest = _passes(model, net, x, y)
    columns = [*map(_column, net.sizes[:-1]), _column(net.sizes[-1], interest)]
    rows = max(column.rows for column in columns)

    # In inches, from layer to layer and from unit to unit. More lines need more room for numbers.
    across, down = 1.7, 0.95 if trace else 0.75
    if numbers:
        parts = max(_parts(*pair) for pair in pairwise(columns))
        across, down = max(2.9, 0.85 * parts), max(1.35, 0.36 * parts)
    width, height, diameter = across * len(columns), down * (rows + 0.35), float(DIAMETER)
    if ax is not None:  # Units and text shrink to fit the axes that they were given.
        box, dots = ax.get_window_extent(), ax.figure.dpi
        diameter *= min(1, box.width / dots / width, box.height / dots / height)
    ax = one_panel(ax, (max(6.5, width), 1.2 + height))

    for layer, weights in enumerate(net._parameters().weights):
        _draw_weights(ax, layer, columns, weights)
        if numbers:
            slopes = trace.weight_gradients[layer] if isinstance(trace, BackwardTrace) else None
            _write_weights(ax, layer, columns, weights, slopes, diameter / 4.5)
    for layer, column in enumerate(columns):
        _draw_units(ax, net, layer, column, trace, diameter)
        if layer and trace:
            _write_passes(ax, layer, column, trace, net.biases if numbers else None, diameter)
    if names:
        for unit, level in zip(*columns[0], strict=True):
            _write_beside(ax, names[unit], (0, level), diameter, up=1)
    if net.output == "softmax" or net.sizes[-1] > MOST_UNITS:
        _name_outputs(ax, model, net, columns[-1], trace, diameter)
    _frame(ax, net, trace, title, rows, diameter)
    return ax


def _passes(model: Any, net: Network, x: Any, y: Any) -> tuple[Trace | None, Array | None]:
    """The sample's trace, and each output's interest: the target comes first, then the largest."""
    if x is None:
        if y is not None:
            raise ValueError("y is the target of one sample, so it needs that sample's x.")
        return None, None
    if np.size(x := as_rows(model, x)) != net.sizes[0]:
        raise ValueError(
            f"Expected x to be one sample of {net.sizes[0]} numbers, got shape {np.shape(x)}."
        )
    x = np.ravel(x)
    if y is None:
        trace = net.forward(x)
        return trace, trace.output
    trace = net.backward(x, y := as_targets(model, y))
    interest = trace.output.copy()
    interest[read_samples(net._architecture, x, y)[0].dense_targets(len(interest)).argmax()] = (
        np.inf
    )
    return trace, interest


def _column(size: int, interest: Array | None = None) -> _Column:
    """A wide layer keeps the units of most interest, or else its first and its last."""
    if size <= MOST_UNITS:
        return _Column(np.arange(size), (size - 1) / 2 - np.arange(size))
    half = np.arange(MOST_UNITS // 2)
    units = np.append(half, size - len(half) + half)
    if interest is not None:
        units = np.sort(np.argsort(-interest, kind="stable")[: len(units)])
    return _Column(units, np.append(len(half) - half, -1.0 - half))


def _parts(before: _Column, after: _Column) -> int:
    """Into how many parts to cut the way between two layers, to find room for the numbers.

    At the cut that is nearest to the taller layer, the lines are evenly spaced.
    """
    return min(before.rows, after.rows) + 1


def _short(value: float) -> str:
    if value and not 0.01 <= abs(value) < 1000:
        digits, power = f"{value:.0e}".split("e") if np.isfinite(value) else (str(value), "0")
        text = f"{digits}e{int(power)}"
    else:
        text = f"{value + 0:.{2 if abs(value) < 10 else 0}f}" if value else "0"
    return text.replace("-", "−")


def _draw_weights(ax: Axes, layer: int, columns: list[_Column], weights: Array) -> None:
    (sources, starts), (units, ends) = columns[layer : layer + 2]
    drawn = weights[np.ix_(units, sources)].ravel()
    strength = np.abs(drawn) / (np.abs(drawn).max() or 1)
    lines = [[(layer, start), (layer + 1, end)] for end in ends for start in starts]
    colours = [
        (BLUE if w >= 0 else VERMILION, 0.2 + 0.65 * s)
        for w, s in zip(drawn, strength, strict=True)
    ]
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=0.3 + 2.4 * strength, zorder=1)
    )


def _write_weights(
    ax: Axes, layer: int, columns: list[_Column], weights: Array, slopes: Array | None, size: float
) -> None:
    before, after = columns[layer : layer + 2]
    along = 1 / _parts(before, after)
    along = 1 - along if after.rows > before.rows else along
    for (unit, end), (source, start) in product(
        zip(*after, strict=True), zip(*before, strict=True)
    ):
        weight = weights[unit, source]
        label = f"w {_short(weight)}" + (
            "" if slopes is None else f"\n∂L/∂w {_short(slopes[unit, source])}"
        )
        ax.text(
            layer + along,
            start + along * (end - start),
            label,
            ha="center",
            va="center",
            fontsize=size,
            color=BLUE if weight >= 0 else VERMILION,
            bbox=BACKING,
        )


def _draw_units(
    ax: Axes, net: Network, layer: int, column: _Column, trace: Trace | None, diameter: float
) -> None:
    ax.scatter(
        np.full(len(column.units), layer),
        column.heights,
        s=diameter**2,
        color="white",
        edgecolors=BLACK,
        linewidths=0.9,
        zorder=2,
    )
    text: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": diameter / 4}
    if left_out := net.sizes[layer] - len(column.units):
        ax.text(layer, 0, f"⋮\n{left_out:,} more", bbox=BACKING, **text)
    inside = trace.x[layer] if trace else net.biases[layer - 1] if layer else None
    for unit, level in zip(*column, strict=True):
        ax.text(layer, level, f"x{unit + 1}" if inside is None else _short(inside[unit]), **text)


def _write_passes(
    ax: Axes, layer: int, column: _Column, trace: Trace, biases: list[Array] | None, diameter: float
) -> None:
    """A unit's z goes over it, its bias over that, and its δ under it."""
    for unit, level in zip(*column, strict=True):
        place = layer, level
        _write_beside(ax, f"z {_short(trace.z[layer - 1][unit])}", place, diameter, up=1)
        if biases:
            _write_beside(ax, f"b {_short(biases[layer - 1][unit])}", place, diameter, up=2)
        if isinstance(trace, BackwardTrace):
            label = f"δ {_short(trace.delta[layer - 1][unit])}"
            _write_beside(ax, label, place, diameter, up=-1, style="italic")


def _write_beside(
    ax: Axes, label: str, place: tuple[float, float], diameter: float, up: int, **style: Any
) -> None:
    """So many lines over a unit, or under it if `up` is negative; for 0, to its right."""
    offset = (0, np.sign(up) * (0.38 + abs(up) / 3) * diameter) if up else (0.62 * diameter, 0)
    ax.annotate(
        label,
        place,
        offset,
        textcoords="offset points",
        ha="center" if up else "left",
        va="center",
        fontsize=diameter / 4,
        bbox=BACKING,
        **style,
    )


def _name_outputs(
    ax: Axes, model: Any, net: Network, column: _Column, trace: Trace | None, diameter: float
) -> None:
    """A softmax's classes, with the winner in bold, or else the outputs' numbers from 1."""
    count, classifies = net.sizes[-1], net.output == "softmax"
    classes = shortened(getattr(model, "classes_", range(count)), 12)
    for unit, level in zip(*column, strict=True):
        label = f"class {classes[unit]}" if classifies else f"ŷ{unit + 1}"
        wins = classifies and trace is not None and unit == trace.output.argmax()
        place = len(net.weights), level
        _write_beside(ax, label, place, diameter, up=0, weight="bold" if wins else "normal")


def _frame(
    ax: Axes, net: Network, trace: Trace | None, title: str | None, rows: int, diameter: float
) -> None:
    """The layers' names, the title and the legend."""
    kinds = ["input", *net.hidden, net.output]
    ax.set_xticks(
        range(len(kinds)),
        [f"{name}\n{size:,}" for name, size in zip(kinds, net.sizes, strict=True)],
        fontsize=min(9.5, diameter / 3),
    )
    usual = "Values going forward, in the units" if trace else "Weights, and each unit's bias"
    if isinstance(trace, BackwardTrace):
        usual = f"Values going forward, and δs coming back from a loss of {trace.loss:.3g}"
    ax.set(
        title=titled(title, usual),
        yticks=[],
        xlim=(-0.35, len(kinds) - 0.65),
        ylim=(-rows / 2, rows / 2 + 0.35),
    )
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    keys = [
        Line2D([], [], color=colour, linewidth=width)
        for colour, width in ((BLUE, 1.5), (VERMILION, 1.5), (GREY, 2.7))
    ]
    ax.legend(
        keys,
        ["positive weight", "negative", "thicker: larger in its layer"],
        loc="upper left",
        ncols=3,
        borderaxespad=0,
        fontsize=min(9, diameter / 3.5),
    )
