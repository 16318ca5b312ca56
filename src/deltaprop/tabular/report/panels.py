"""The pictures of a report. Each draws some of its numbers on one axes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from deltaprop.style import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    VERMILION,
    date_axis,
    logarithmic,
    plain_numbers,
)
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.report.contents import Numbers
from deltaprop.text import printable, shortened

MAX_IMPORTANCE_BARS = 12
"""The table of columns has them all."""
MAX_EFFECT_LINES = 4
"""Of several classes, an effect shows those that it moves most."""
_REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--"}
_POINTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "elinewidth": 0.8}


class Panel(NamedTuple):
    section: str
    title: str
    paint: Callable[[Axes], object]
    is_wide: bool = False

    def draw(self, ax: Axes) -> None:
        self.paint(ax)
        ax.set_title(self.title)
        if not ax.get_legend() and ax.get_legend_handles_labels()[0]:
            ax.legend()


def panels_of(numbers: Numbers, model: TableModel) -> Iterator[Panel]:
    if segments := numbers["segments"]:
        title = f"Loss by {printable(numbers['by'], 30)}"
        yield Panel("segments", title, partial(_segments, segments))
    if forecast := numbers["forecast"]:
        yield Panel("forecast", "History and backtest", partial(_history, forecast), True)
        yield Panel("forecast", "Error in the backtest", partial(_backtest, forecast))
    yield from (Panel("checks", *each) for each in _checks(numbers))
    yield Panel("columns", "Column importance", partial(_importance, numbers["columns"]))
    unit = "change in the prediction" if numbers["classes"] is None else "change in log-odds"
    if numbers["pos_label"] is not None:
        unit += f" of {printable(numbers['pos_label'], 16)}"
    if numbers["per_exposure"]:
        unit = "change in the rate"
    effects = numbers["effects"]
    for name, effect in zip(shortened([e["column"] for e in effects], 30), effects, strict=True):
        yield Panel("columns", f"Effect of {name}", partial(_effect, effect, effects, unit))
    yield Panel("training", "Learning curves", partial(ensemble_curves, model))


def _checks(numbers: Numbers) -> Iterator[tuple[str, Callable[[Axes], None]]]:
    if curves := numbers.get("curves"):
        yield "ROC curve", partial(_recall, curves, "false_positive_rate", "false positive rate")
        yield "Precision and recall", partial(_by_threshold, curves, numbers["threshold"] or 0.5)
        yield "Gains", partial(_recall, curves, "flagged", "share of rows, likeliest first")
    for output, bins in enumerate(numbers["deciles"]):
        if numbers["classes"] is not None:
            label = numbers["pos_label"]
            which = "the predicted class" if label is None else printable(label, 24)
            yield "Calibration", partial(_deciles, bins, f"probability of {which}", "true share")
            continue
        rate = " rate" * bool(numbers["per_exposure"])
        actual = (
            f"actual {numbers['quantile']:g} quantile" if numbers["quantile"] else "mean actual"
        )
        of = f", output {output}" * (len(numbers["deciles"]) > 1)
        yield (
            f"Actual against predicted{of}",
            partial(_deciles, bins, f"predicted{rate}", actual + rate),
        )
        yield f"Residuals{of}", partial(_residuals, bins, f"predicted{rate}")
        yield f"Coverage of the intervals{of}", partial(_coverage, bins)
    if confusion := numbers.get("confusion"):
        yield "Confusion matrix", partial(_confusion, confusion)


def _recall(curves: Numbers, against: str, label: str, ax: Axes) -> None:
    ax.plot([0, *curves[against]], [0, *curves["recall"]], color=BLUE, label="this model")
    ax.plot((0, 1), (0, 1), label="chance", **_REFERENCE)
    ax.set(xlabel=label, ylabel="recall: share of the positives found")
    _percentages(ax.xaxis, ax.yaxis)


def _by_threshold(curves: Numbers, threshold: float, ax: Axes) -> None:
    for name, colour in (("precision", BLUE), ("recall", VERMILION)):
        ax.plot(curves["threshold"], curves[name], color=colour, label=name)
    ax.axvline(threshold, label=f"in use, {threshold:.3g}", **_REFERENCE)
    ax.set(xlabel="threshold", ylim=(-0.03, 1.03))
    _percentages(ax.yaxis)


def _deciles(bins: Numbers, xlabel: str, ylabel: str, ax: Axes) -> None:
    predicted, errors = bins["predicted"], 2 * np.array(bins["error"])
    label = "± 2 standard errors" if errors.any() else "this model"
    ax.errorbar(predicted, bins["actual"], errors, color=BLUE, label=label, **_POINTS)
    ax.plot(*[(predicted[0], predicted[-1])] * 2, label="perfect", **_REFERENCE)
    ax.set(xlabel=f"{xlabel}, by decile", ylabel=ylabel)
    _plain(ax)


def _residuals(bins: Numbers, xlabel: str, ax: Axes) -> None:
    x = bins["predicted"]
    for low, high, alpha in ((5, 95, 0.2), (25, 75, 0.4)):
        band = bins[f"residual_{low}"], bins[f"residual_{high}"]
        ax.fill_between(x, *band, color=BLUE, alpha=alpha, lw=0, label=f"{high - low}% of rows")
    ax.plot(x, np.subtract(bins["actual"], x), "o-", color=BLUE, markersize=3.5)
    ax.axhline(0, **_REFERENCE)
    ax.set(xlabel=f"{xlabel}, by decile", ylabel="actual − predicted")
    _plain(ax)


def _coverage(bins: Numbers, ax: Axes) -> None:
    deciles = range(1, len(bins["rows"]) + 1)
    for asked, colour in ((90, BLUE), (50, VERMILION)):
        held = bins[f"covered_{asked}"]
        label = f"{asked}% intervals hold {np.average(held, weights=bins['rows']):.1%}"
        ax.plot(deciles, held, "o-", color=colour, markersize=3.5, label=label)
        ax.axhline(asked / 100, color=colour, linewidth=1, linestyle="--")
    ax.set(xlabel="decile of the prediction", ylabel="rows inside", xticks=deciles, ylim=(0, 1.03))
    _percentages(ax.yaxis)


def _confusion(confusion: Numbers, ax: Axes) -> None:
    counts, labels = np.array(confusion["rows"]), shortened(confusion["labels"], 14)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1e-300)
    ax.pcolormesh(*[range(len(labels))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour, text = "white" if shares[row, column] > 0.55 else "black", f"{count:,.0f}"
        size = min(260 / len(labels) / (len(text) + 0.7), 120 / len(labels), 11)
        if text != "0" or len(labels) < 6:
            ax.text(column, row, text, ha="center", va="center", fontsize=size, color=colour)
    _level_ticks(ax, labels)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="predicted", ylabel="actual", ylim=(len(labels) - 0.5, -0.5))


def _segments(segments: list[Numbers], ax: Axes) -> None:
    losses, places = [list(each["metrics"].values())[1] for each in segments], range(len(segments))
    values, errors = ([loss[key] or 0 for loss in losses] for key in ("value", "standard_error"))
    label = "± 2 standard errors"
    ax.errorbar(
        values, places, xerr=2 * np.array(errors), ls="", color=BLUE, label=label, **_POINTS
    )
    ax.plot([loss["baseline"] for loss in losses], places, "x", color=GREY, label="baseline")
    names = shortened([each["title"] for each in segments], 18)
    ax.set_yticks(places, names, fontsize=min(150 / len(names), 9.5))
    ax.set(xlabel=losses[0]["title"], ylim=(len(names) - 0.5, -0.5))
    ax.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=2)
    plain_numbers(ax.xaxis, ax.get_xlim()[1])


def _history(forecast: Numbers, ax: Axes) -> None:
    lines = [("history", "actual", BLACK, "actual"), ("backtest", "actual", BLACK, None)]
    lines += [("backtest", "baseline", GREY, f"baseline: {forecast['baseline_is']}")]
    lines += [("backtest", "forecast", BLUE, "forecast, in the backtest")]
    if "new" in forecast:
        lines += [
            ("new", "actual", BLACK, None),
            ("new", "forecast", VERMILION, "new rows' forecast"),
        ]
    for part, name, colour, label in lines:
        ax.plot(
            _times(ax, forecast[part]["time"]),
            forecast[part][name],
            color=colour,
            lw=1.2,
            label=label,
        )
    for cut_off in _times(ax, forecast["backtest"]["time"][:1]):
        ax.axvline(cut_off, **_REFERENCE)
    ax.set(xlabel=printable(forecast["column"], 40), ylabel="mean of all the rows")
    plain_numbers(ax.yaxis, np.abs(ax.get_ylim()).max())


def _backtest(forecast: Numbers, ax: Axes) -> None:
    backtest = forecast["backtest"]
    for name, colour, label in (("baseline_error", GREY, "baseline"), ("error", BLUE, "forecast")):
        ax.plot(_times(ax, backtest["time"]), backtest[name], color=colour, lw=1.2, label=label)
    ax.set(xlabel=printable(forecast["column"], 40), ylabel="mean absolute error", ylim=(0, None))
    plain_numbers(ax.yaxis, ax.get_ylim()[1])


def _importance(columns: list[Numbers], ax: Axes) -> None:
    used = sorted((each for each in columns if each["used"]), key=lambda each: -each["importance"])
    count = len(used) if len(used) <= MAX_IMPORTANCE_BARS else MAX_IMPORTANCE_BARS - 1
    names = shortened([each["name"] for each in used[:count]], 20)
    shares = [each["importance"] for each in used[:count]]
    if rest := used[count:]:
        names.append(f"{len(rest):,} others together")
        shares.append(sum(each["importance"] for each in rest))
    bars = ax.barh(range(len(names)), shares, 0.7, color=[BLUE] * count + [GREY] * bool(rest))
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=2, fontsize=8)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlim=(0, 1.3 * max(shares, default=0) or 1), ylim=(max(len(names), 6) - 0.4, -0.6))
    ax.set(xlabel="share of the loss from shuffling", xticks=[])


def _effect(effect: Numbers, every: list[Numbers], unit: str, ax: Axes) -> None:
    """All the effects have one scale, so that a small one looks small."""
    values, lines = effect["values"], list(effect["outputs"].items())
    lines = sorted(lines, key=lambda line: -np.ptp(line[1]["change"]))[:MAX_EFFECT_LINES]
    if is_category := effect["levels"] > 0:
        order = np.argsort(lines[0][1]["change"])
        _level_ticks(ax, shortened([values[i] for i in order], 18))
        if len(values) < effect["levels"]:
            ax.set_xlabel(f"the {len(values)} commonest of {effect['levels']:,} levels")
    x = order.argsort() if is_category else _times(ax, values)
    for (name, line), colour in zip(lines, COLOURS, strict=False):
        label = f" {printable(name, 14)}" if len(lines) > 1 else None
        style = "o" if is_category else "o-"
        ax.plot(
            x,
            line["change"],
            style,
            color=colour,
            markersize=5 if is_category else 3.5,
            label=label,
        )
        if line["if_missing"] is not None:
            label = "if missing" if colour == BLUE else None
            ax.axhline(line["if_missing"], color=colour, linestyle=":", label=label)
    changes = [
        c
        for e in every
        for line in e["outputs"].values()
        for c in (*line["change"], line["if_missing"] or 0)
    ]
    margin = (max(changes) - min(changes)) / 20 or 1
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set(ylabel=unit, ylim=(min(changes) - margin, max(changes) + margin))
    if len(lines) > 1:
        ax.legend(ncols=2, fontsize=8, columnspacing=1, handlelength=1.2)
    ax.margins(x=0.3 / len(values) + 0.03)
    plain_numbers(ax.yaxis, np.abs(changes).max())


def ensemble_curves(model: TableModel, ax: Axes) -> Axes:
    """Each network's curves end at the checkpoint that was kept, which has a dot."""
    drawn, alpha = list[float](), max(0.25, len(model.members) ** -0.5)
    for curve in (member.curve for member in model.members if member.curve.held_out):
        end = int(np.argmin(curve.held_out)) + 1
        for losses, colour in ((curve.training[:end], BLUE), (curve.held_out[:end], VERMILION)):
            dot: Any = {"marker": "o", "markersize": 3.5, "markevery": [end - 1]}
            ax.plot(curve.done[:end], losses, color=colour, linewidth=1, alpha=alpha, **dot)
            drawn += losses
    logarithmic(ax, drawn)
    ax.set(title="Learning curves", xlabel="share of the planned training", xlim=(0, None))
    ax.set_ylabel(model.objective.row_loss_name)
    _percentages(ax.xaxis)
    handles = [Line2D([], [], color=BLUE), Line2D([], [], color=VERMILION)]
    handles.append(Line2D([], [], color=GREY, marker="o", markersize=3.5, linestyle=""))
    ax.legend(handles, ["training rows", "held-out rows", "checkpoint that was kept"])
    return ax


def _times(ax: Axes, values: list[Any]) -> Any:
    """Return values for the x axis, which is set up for dates if they are text."""
    if values and isinstance(values[0], str):
        date_axis(ax.xaxis)
        return np.array(values, "datetime64[s]")
    plain_numbers(ax.xaxis, np.abs(values).max(initial=0))
    return values


def _level_ticks(ax: Axes, labels: list[str]) -> None:
    tilted: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = len(labels) * (max(map(len, labels), default=0) + 1) > 36
    ax.set_xticks(range(len(labels)), labels, **(tilted if is_crowded else {}))


def _percentages(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(
            PercentFormatter(1, None if axis.get_view_interval().max() < 0.1 else 0)
        )


def _plain(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        plain_numbers(axis, np.abs(axis.get_view_interval()).max())
