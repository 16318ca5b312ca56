"""One page about a table model, all from held-out rows."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from deltaprop.arrays import Array
from deltaprop.atomic import replacing
from deltaprop.errors import warn
from deltaprop.plot.curves import ensemble_curves
from deltaprop.plot.style import BLUE, GREY, VERMILION, plain_numbers, sample, styled
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Outcomes
from deltaprop.text import printable, shortened

MOST_CONFUSION_CLASSES = 30
MOST_COLUMNS = 30


@styled()
def save_report(model: TableModel, held_out: Outcomes, target_name: str, path: Path) -> None:
    figure = report(model, held_out, printable(target_name, 50))
    with replacing(path) as file, warnings.catch_warnings(record=True, action="always") as caught:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)
    if any("missing from font" in str(each.message) for each in caught or ()):
        warn(
            "Some labels have characters that no installed font has. "
            f"For Chinese, install Noto Sans CJK and empty {matplotlib.get_cachedir()}."
        )


def report(model: TableModel, held_out: Outcomes, name: str) -> Figure:
    figure = Figure((13, 10.5), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=(1.75, 1), squeeze=False)[:, 0]
    (main, importance), (curves, check) = (
        upper.subplots(1, 2, width_ratios=(1.5, 1)),
        lower.subplots(1, 2),
    )
    scores = ";   ".join(
        " ".join(line.split(" (")[0].split()).replace(" baseline", ", baseline")
        for line in model.scores.lines(model.objective)
    )
    figure.suptitle(f"{name}, on {model.scores.rows:,} held-out rows\n{scores}", fontsize=12)
    ensemble_curves(model, curves)
    _importance(importance, model)
    if (objective := model.objective).labels is None:
        _against_actual(main, check, held_out)
    else:
        names = shortened(objective.labels.tolist(), 22)
        _confusion(main, held_out.actual, objective.decisions(held_out.predicted), names)
        _calibration(check, held_out, names)
    return figure


def _confusion(ax: Axes, actual: Array, predicted: Array, names: list[str]) -> None:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (actual, predicted), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_CONFUSION_CLASSES])
    totals, counts = counts.sum(axis=1, keepdims=True)[shown], counts[np.ix_(shown, shown)]
    answers = labels = [names[i] for i in shown]
    if len(shown) < len(names):
        counts = np.hstack([counts, totals - counts.sum(axis=1, keepdims=True)])
        answers = [*labels, "all others"]
    shares = counts / totals.clip(min=1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    size = float(np.clip(480 / len(shown) / (len(str(counts.max())) * 0.75 + 0.6), 4, 12))
    for (row, column), count in np.ndenumerate(counts):
        if count or len(shown) < 8:
            ax.text(
                column,
                row,
                str(count),
                ha="center",
                va="center",
                fontsize=size,
                color="white" if shares[row, column] > 0.55 else "black",
            )
    crowded = max(map(len, labels)) * len(labels) > 55
    tick_size = 9.5 if len(shown) < 16 else 8
    ax.set_xticks(
        range(len(answers)),
        answers,
        rotation=60 * crowded,
        ha="right" if crowded else "center",
        rotation_mode="anchor",
        va="center" if crowded else "top",
        fontsize=tick_size,
    )
    ax.set_yticks(range(len(shown)), labels, fontsize=tick_size)
    part = f", for the {len(shown)} commonest of {len(names):,} classes" * (len(shown) < len(names))
    ax.set(title="Confusion matrix" + part, xlabel="predicted", ylabel="actual")
    ax.figure.colorbar(
        image,
        ax=ax,
        label="share of the actual class",
        format=PercentFormatter(1, 0),
        fraction=0.03,
        pad=0.02,
    )


def _calibration(ax: Axes, held_out: Outcomes, names: list[str]) -> None:
    actual, probabilities = held_out[:2]
    if len(names) == 2:
        claimed, came_true, subject = probabilities[:, 1], actual == 1, f"'{names[1]}'"
    else:
        claimed, came_true, subject = (
            probabilities.max(axis=1),
            probabilities.argmax(axis=1) == actual,
            "the predicted class",
        )
    bins = (claimed * 10).astype(int).clip(max=9)
    counts = np.bincount(bins)
    said, was = (
        np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (claimed, came_true)
    )
    ax.plot((0, 1), (0, 1), "--", color=GREY, linewidth=1, label="perfect")
    error = 2 * np.sqrt(said * (1 - said) / counts[counts > 0])
    ax.errorbar(
        said,
        was,
        error,
        fmt="o-",
        color=BLUE,
        markersize=4,
        elinewidth=0.8,
        label="this model, ± 2 standard errors",
    )
    ax.set(
        title="Calibration",
        xlabel=f"probability given to {subject}",
        ylabel="how often it was true",
        xlim=(-0.02, 1.02),
        ylim=(-0.02, 1.02),
    )
    ax.legend(loc="best")


def _against_actual(main: Axes, check: Axes, held_out: Outcomes) -> None:
    rows = sample(len(held_out.actual), 5000)
    actual, predicted = held_out.actual[rows, 0], held_out.predicted[rows, 0]
    dots = {
        "s": np.clip(12_000 / len(rows), 6, 25),
        "color": BLUE,
        "alpha": np.clip(600 / len(rows), 0.25, 0.7),
        "linewidths": 0,
        "rasterized": True,
    }
    main.scatter(actual, predicted, **dots)
    main.plot(*[(actual.min(), actual.max())] * 2, "--", color=GREY, linewidth=1, label="perfect")
    main.set(
        title="Predicted against actual"
        + f" ({len(rows):,} of the rows)" * (len(rows) < len(held_out.actual)),
        xlabel="actual",
        ylabel="predicted",
    )
    check.scatter(predicted, actual - predicted, **dots)
    if len(predicted) >= 100:
        bands = np.array_split(np.argsort(predicted), min(len(predicted) // 50, 12))
        check.plot(
            [predicted[rows].mean() for rows in bands],
            [np.quantile((actual - predicted)[rows], [0.05, 0.95]) for rows in bands],
            color=VERMILION,
            label=["90% of them", None],
        )
    check.axhline(0, color=GREY, linewidth=1, linestyle="--", label="none")
    check.set(title="Residuals", xlabel="predicted", ylabel="actual − predicted")
    for ax in (main, check):
        ax.legend(loc="upper left")
        for axis in (ax.xaxis, ax.yaxis):
            plain_numbers(axis, np.ptp(actual))


def _importance(ax: Axes, model: TableModel) -> None:
    used = [
        i for i in np.argsort(-model.importance, kind="stable") if model.encoder.columns[i].used
    ]
    shown, rest = (
        (used, [])
        if len(used) <= MOST_COLUMNS
        else (used[: MOST_COLUMNS - 1], used[MOST_COLUMNS - 1 :])
    )
    names = shortened([model.encoder.columns[i].name for i in shown], 30) + [
        f"{len(rest):,} others together"
    ] * bool(rest)
    shares = [*model.importance[shown], *[model.importance[rest].sum()] * bool(rest)]
    bars = ax.barh(range(len(names)), shares, 0.7, color=[BLUE] * len(shown) + [GREY] * bool(rest))
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=2, fontsize=8)
    ax.set_yticks(range(len(names)), names, fontsize=9.5 if len(names) < 20 else 8.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set(
        title="Column importance",
        xlabel="share of the rise in loss when shuffled",
        ylim=(max(len(names), 8) - 0.4, -0.6),
        xlim=(0, 1.18 * max(shares) or 1),
    )
