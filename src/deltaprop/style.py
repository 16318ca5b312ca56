"""The one style: Okabe and Ito's colours, which suit colour-blind readers, and plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from deltaprop.arrays import Array
from deltaprop.text import printable, shortened

BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#222222",
)
GREY = "#8A9199"
MARKERS = "os^Dv"

# Each character is drawn in the first that has it.
FAMILIES = (
    "DejaVu Sans",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "SimHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "Droid Sans Fallback",
)


@cache
def _families() -> list[str]:
    """matplotlib complains of each one that is not installed."""
    installed = set(font_manager.get_font_names())
    return [family for family in FAMILIES if family in installed]


@contextmanager
def styled(others: dict[str, Any] | None = None) -> Iterator[None]:
    """Also a decorator. The user's own settings are left as they were."""
    settings: Any = {
        "font.family": _families(),
        "font.size": 9.5,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.titlesize": 10.5,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.formatter.use_mathtext": False,
        "legend.frameon": False,
        "legend.fontsize": 9,
    } | (others or {})
    # Not rc_context: that would also undo what a notebook's back end sets up on first use.
    before = {key: matplotlib.rcParams[key] for key in settings}
    matplotlib.rcParams.update(settings)
    try:
        yield
    finally:
        matplotlib.rcParams.update(before)


def one_panel(ax: Axes | None, size: tuple[float, float] = (6, 3.8)) -> Axes:
    from matplotlib import pyplot

    return ax if ax is not None else pyplot.figure(figsize=size, layout="constrained").add_subplot()


def two_panels(ax: Any, size: tuple[float, float] = (9, 3.8)) -> tuple[Axes, Axes]:
    """`ax` is None, a pair of axes, or one to split."""
    from matplotlib import pyplot

    if ax is None:
        ax = pyplot.figure(figsize=size, layout="constrained").subplots(1, 2)
    elif isinstance(ax, Axes):
        ax.clear()
        ax.set_axis_off()
        ax = ax.inset_axes((0, 0, 0.43, 1)), ax.inset_axes((0.57, 0, 0.43, 1))
    if len(ax) != 2:
        raise ValueError(
            f"This picture has two panels, so ax must be one axes or two; got {len(ax)}."
        )
    return ax[0], ax[1]


def logarithmic(ax: Axes, values: Any) -> None:
    """For the y axis, where the values span more than a factor of 10 and all are positive."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() > 10 * values.min():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if values.max() < 300 * values.min() else (1,))
        )
        # matplotlib's own labels are mathtext, which this style shows as it is typed.
        ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def titled(title: str | None, usual: str) -> str:
    return usual if title is None else "\n".join(map(printable, str(title).split("\n")))


def colour_bar(ax: Axes, shaded: Any, label: str) -> None:
    """It belongs to the axes, and so goes when they are cleared."""
    ax.figure.colorbar(shaded, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label)


def plain_numbers(axis: Axis, largest: float) -> None:
    """With thousands set off, where matplotlib would show a power of ten apart."""
    if 1e4 < largest < 1e10:
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}".replace("-", "−"))
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))


def date_axis(axis: Axis) -> None:
    axis.set_major_locator(locator := dates.AutoDateLocator(maxticks=7, minticks=3))  # type: ignore[no-untyped-call]
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def scatter_classes(
    ax: Axes, points: Array, places: Array, names: list[Any], **extra: Any
) -> list[Any]:
    """A colour and a marker for each class. Returns the handles for a legend."""
    size = float(np.clip(6000 / len(points), 6, 60 if len(points) < 20 else 30))
    return [
        ax.scatter(
            points[places == i, 0],
            points[places == i, 1],
            s=size,
            color=COLOURS[i % len(COLOURS)],
            marker=MARKERS[i % len(MARKERS)],
            label=name,
            linewidths=0.3,
            edgecolors="white",
            **extra,
        )
        for i, name in enumerate(shortened(names, 20))
    ]


def sample(rows: int, most: int = 2000) -> Array:
    """The rows to draw as points; the same ones every time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
