"""Why a Tabular model predicts what it does."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.date import Date
from deltaprop.columns.numeric import Numeric
from deltaprop.docstrings import completed_from
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.style import (
    BLUE,
    GREY,
    VERMILION,
    date_axis,
    one_panel,
    plain_numbers,
    sample,
    styled,
    titled,
)
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.objectives.classification import Classification
from deltaprop.text import printable, quoted, shortened

MOST_PANELS, MOST_LEVELS, MOST_BARS = 6, 12, 12


class _Reasons(NamedTuple):
    columns: list[Column]
    cells: list[Cells]
    contributions: Array
    base: float
    subject: str


def _reasons(model: Any, X: Any, label: Any, most_rows: int) -> _Reasons:
    if not isinstance(model, BaseTabular):
        raise TypeError(f"Expected a Tabular estimator, got {type(model).__name__}.")
    table, (piece, encoder) = model._fitted(), model._new_rows(X)
    if not (rows := len(piece.lines)):
        raise ValueError("X has no rows.")
    piece, which = piece.filter(np.isin(np.arange(rows), sample(rows, most_rows))), 0
    subject = printable(model._origin.target or "prediction", 30)
    if isinstance(classes := table.objective, Classification):
        if label is not None:
            which = classes.index_of(label)
        else:
            predicted = table.predict(piece, encoder, model.engine, None).values
            which = int(np.bincount(classes.explained_outputs(predicted)).argmax())
        subject = f"log-odds of {quoted(classes.labels[which])}"
    elif label is not None:
        which = checks.integer("label", label, 0, table.objective.outputs - 1)
    cells = [Cells(piece, column.name, encoder.missing) for column in encoder.used]
    contributions = table.explain(piece, encoder, model.engine, which)
    return _Reasons(encoder.used, cells, contributions, table.base_values[which], subject)


@completed_from(PLOT_GLOSSARY)
@styled()
def effects(
    model: Any,
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    label: Any = None,
    title: str | None = None,
    ax: Any = None,
) -> list[Axes]:
    """Draw how a Tabular model's prediction moves with each main column, and return the axes.

    Each point is one row's value against its contribution. Any spread at one value comes from
    interactions with other columns.

    Parameters
    ----------
    model : TabularClassifier or TabularRegressor
        The fitted model.
    X : table
        The rows to draw.
    columns : list of str, default=None
        The columns to draw. By default they are those with the largest contributions.
    ax : list of matplotlib axes, default=None
        One axes for each column. By default a new figure is made.
    """
    from matplotlib import pyplot

    found = _reasons(model, X, label, 1000)
    names, sizes = [column.name for column in found.columns], found.contributions.std(axis=0)
    if columns is None:
        main = np.argsort(-sizes, kind="stable")[: MOST_PANELS if ax is None else np.size(ax)]
        chosen = [i for i in main if ax is not None or sizes[i] >= sizes.max() / 50]
    else:
        asked = [columns] if isinstance(columns, str) else columns
        chosen = [names.index(checks.choice("columns", name, names)) for name in asked]
    if ax is None:
        across = min(len(chosen), 2 if len(chosen) == 4 else 3)
        down = -(-len(chosen) // across)
        figure = pyplot.figure(figsize=(0.6 + 3.6 * across, 3.6 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, i + 1) for i in range(len(chosen))]
    if len(panels := list(np.ravel(ax))) != len(chosen):
        raise ValueError(f"Expected {len(chosen)} axes, one for each column; got {len(panels)}.")
    low, high = found.contributions[:, chosen].min(), found.contributions[:, chosen].max()
    for panel, i, name in zip(
        panels, chosen, shortened([names[i] for i in chosen], 36), strict=True
    ):
        _effect(panel, found.columns[i], found.cells[i], found.contributions[:, i])
        panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        panel.set(title=name, ylabel=f"change in {found.subject}")
        margin = (high - low) / 20 or 1
        panel.set_ylim(low - margin, high + margin)
        plain_numbers(panel.yaxis, max(high, -low))
    if title is not None:
        panels[0].figure.suptitle(titled(title, ""))
    return panels


def _effect(ax: Axes, column: Column, cells: Cells, contributions: Array) -> None:
    dots: Any = {"s": 9, "color": BLUE, "alpha": np.clip(150 / len(contributions), 0.3, 0.8)}
    if isinstance(column, Numeric) and column.scales and len(column.scales[0].edges) > 2:
        values = column.values(cells)
        if (missing := np.isnan(values)).any():
            mean = contributions[missing].mean()
            ax.axhline(mean, color=VERMILION, linestyle="--", linewidth=1, label="if missing")
            ax.legend()
        values, contributions = values[~missing], contributions[~missing]
        if isinstance(column, Date):
            values = values.clip(-6e10, 2e11).astype("datetime64[s]")
            date_axis(ax.xaxis)
        else:
            plain_numbers(ax.xaxis, np.abs(values).max(initial=0))
        ax.scatter(values, contributions, linewidths=0, **dots)
        return
    levels, places = cells.levels()
    counts = np.bincount(places)
    means = np.bincount(places, contributions) / counts
    if len(levels) > max(MOST_LEVELS, len(places) / 2):  # Such as reviews: the strongest each way.
        shown = np.argsort(means)[np.r_[: MOST_LEVELS // 2, -MOST_LEVELS // 2 : 0]]
    else:
        shown = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        shown = shown[np.argsort(means[shown])]
    for x, level in enumerate(shown):
        own = contributions[places == level]
        ax.scatter(x + np.linspace(-0.25, 0.25, len(own) + 2)[1:-1], own, linewidths=0, **dots)
    ticks = shortened([levels[i] or "(missing)" for i in shown], 18)
    crowded = len(ticks) * (max(map(len, ticks)) + 1) > 36
    ax.set_xticks(
        range(len(shown)),
        ticks,
        rotation=50 * crowded,
        ha="right" if crowded else "center",
        rotation_mode="anchor",
    )
    ax.set_title(
        f"{len(shown)} of {len(levels):,}" * (len(shown) < len(levels)), {"size": 8}, "right"
    )


@completed_from(PLOT_GLOSSARY)
@styled()
def explanation(
    model: Any, row: Any, *, label: Any = None, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how each cell moves one row's prediction from the average, and return the axes.

    Parameters
    ----------
    model : TabularClassifier or TabularRegressor
        The fitted model.
    row : Series, dict or table
        The row to explain: a Series, a dict of single values, or a table of one row.
    """
    found = _reasons(model, row, label, 2)
    if len(found.contributions) != 1:
        raise ValueError("Expected one row: a Series, a dict of single values, or a table of one.")
    (steps,), order = (
        found.contributions,
        np.argsort(-np.abs(found.contributions[0]), kind="stable"),
    )
    shown, rest = np.split(order, [MOST_BARS - (len(order) > MOST_BARS)])
    names = [f"{printable(found.columns[i].name, 24)} = {_cell(found.cells[i])}" for i in shown] + [
        f"{len(rest):,} other columns"
    ] * bool(len(rest))
    sizes = np.append(steps[shown], [steps[rest].sum()] * bool(len(rest)))
    ends = found.base + sizes.cumsum()
    ax = one_panel(ax, (7.5, 1.4 + 0.34 * len(sizes)))
    colours = [VERMILION if size > 0 else BLUE for size in sizes]
    ax.barh(range(len(sizes)), sizes, 0.65, left=ends - sizes, color=colours)
    for y, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        place, text = (max(end, end - size), y), "+" * bool(size > 0) + _number(size)
        ax.annotate(text, place, (3, 0), textcoords="offset points", va="center", fontsize=8.5)
    ax.axvline(found.base, color=GREY, linewidth=1, linestyle="--", zorder=0)
    ax.set_yticks(range(len(sizes)), names)
    low, high = min(ends.min(), found.base), max(ends.max(), found.base)
    margin = (high - low) / 20 or 1
    ax.set(
        title=titled(
            title, f"From the average, {_number(found.base)}, to this row's {_number(ends[-1])}"
        ),
        xlabel=found.subject,
        xlim=(low - margin, high + 4 * margin),
        ylim=(len(sizes) - 0.4, -0.6),
    )
    plain_numbers(ax.xaxis, max(high, -low))
    return ax


def _cell(cells: Cells) -> str:
    value = cells.array[0].as_py()
    text = _number(value) if isinstance(value, float) else cells.levels()[0][0]
    return (
        "(missing)" if text in (None, "nan") else printable(str(text).removesuffix(" 00:00:00"), 28)
    )


def _number(value: float) -> str:
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}").replace("-", "−")
