"""Activations with their slopes, and learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from deltaprop.docstrings import completed_from
from deltaprop.maths.activations import Activation, resolve
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.style import (
    COLOURS,
    GREY,
    VERMILION,
    logarithmic,
    one_panel,
    styled,
    titled,
    two_panels,
)
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.report.panels import ensemble_curves
from deltaprop.text import shortened
from deltaprop.training.history import History

_DASHES = ("-", "--", "-", "-.", ":", "-")


@completed_from(PLOT_GLOSSARY)
@styled()
def activations(
    which: str | Activation | Sequence[str | Activation] = (
        "relu",
        "leaky_relu",
        "sigmoid",
        "tanh",
        "gelu",
        "silu",
    ),
    *,
    leaky_slope: float = 0.1,
    title: str | None = None,
    ax: Any = None,
) -> tuple[Axes, Axes]:
    """Draw activations in one panel and their slopes in another, and return both axes.

    Parameters
    ----------
    which : str, Activation or list, optional
        The activations to draw. By default they are all the built-in ones that are not linear.
    leaky_slope : float, default=0.1
        The slope of "leaky_relu" below zero.
    """
    chosen = [
        resolve("which", each, leaky_slope)
        for each in ([which] if isinstance(which, str | Activation) else which)
    ]
    z, (left, right) = np.linspace(-3, 3, 600), two_panels(ax)
    for i, h in enumerate(chosen):
        label = f"{h} ({leaky_slope:g})" if str(h) == "leaky_relu" else str(h)
        for panel, function in ((left, h.value), (right, h.slope)):
            panel.plot(
                z,
                function(z),
                color=COLOURS[i % len(COLOURS)],
                linestyle=_DASHES[i % len(_DASHES)],
                label=label,
            )
    for panel, heading, symbol in (
        (left, titled(title, "Activation"), "h(z)"),
        (right, "Slope", "h′(z)"),
    ):
        panel.set(title=heading, xlabel="z", ylabel=symbol)
        panel.axhline(0, color=GREY, linewidth=0.5, zorder=0)
        panel.axvline(0, color=GREY, linewidth=0.5, zorder=0)
    left.legend()
    return left, right


@completed_from(PLOT_GLOSSARY)
@styled()
def learning_curves(fitted: Any, *, title: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the training loss and any validation loss by epoch, and return the axes.

    Parameters
    ----------
    fitted : History, estimator or dict
        What `Network.fit` returned, or any fitted estimator. To compare several histories or MLPs,
        give a dict from their labels to them.
    """
    if isinstance(model := getattr(fitted, "_model", None), TableModel):
        ax = ensemble_curves(model, one_panel(ax))
        ax.set_title(titled(title, ax.get_title("left")))
        return ax
    several = isinstance(fitted, Mapping)
    histories = [*map(_history, fitted.values() if several else [fitted])]
    ax = one_panel(ax, (7 if several else 6, 3.8))
    for number, (name, history) in enumerate(
        zip(shortened(fitted if several else [""], 30), histories, strict=True)
    ):
        own = COLOURS[number % len(COLOURS)]
        styles = [(history.loss, name or "training", own, "-")]
        styles += [
            (
                history.validation_loss,
                "_" * several + "validation",
                own if several else VERMILION,
                "--",
            )
        ]
        for losses, label, colour, dashes in (style for style in styles if style[0]):
            epochs = np.arange(len(history) - len(losses), len(history)) + 1
            ax.plot(
                epochs, losses, dashes, color=colour, label=label, marker="o" * (len(losses) == 1)
            )
    logarithmic(ax, [loss for each in histories for loss in each.loss + each.validation_loss])
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.set(title=titled(title, "Learning curves"), xlabel="epoch", ylabel="loss")
    if not several:
        ax.legend()
        return ax
    lines = [line for line in ax.lines if line.get_linestyle() == "-"]
    if any(history.validation_loss for history in histories):
        lines.append(Line2D([], [], color=GREY, linestyle="--", label="validation"))
    ax.legend(
        lines, [str(line.get_label()) for line in lines], loc="upper left", bbox_to_anchor=(1, 1)
    )
    return ax


def _history(fitted: Any) -> History:
    history = getattr(getattr(fitted, "_state", None), "history", fitted)
    if not isinstance(history, History):
        history = History(
            getattr(fitted, "loss_curve_", []),
            getattr(fitted, "validation_loss_curve_", None) or [],
        )
    if not history:
        raise ValueError(
            "Expected a History, a model that has been fitted by SGD or Adam, or a dict of "
            "those. The object that was given has no losses."
        )
    return history
