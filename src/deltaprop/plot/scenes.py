"""The live fit's second panel: the data, and what the network makes of it at one moment."""

from typing import Any, final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.plot.subjects import dense
from deltaprop.style import BLUE, COLOURS, GREY, VERMILION, colour_bar, sample, scatter_classes
from deltaprop.text import shortened

SCENE_GRID = 120
SHADE = 0.3
"""Of a class's colour, in its region."""


def padded_range(values: Array) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = 0.08 * (high - low) or 0.5
    return low - margin, high + margin


def _name_outputs(ax: Axes, lines: list[Any], outputs: int, classes: list[Any] | None) -> None:
    """The colours run out after the first few."""
    title = "class" if classes else "output"
    ax.legend(
        lines,
        shortened((classes or range(1, outputs + 1))[: len(lines)], 20),
        title=title + f", of {outputs:,}" * (outputs > len(lines)),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        markerscale=2,
    )


@final
class Scene:
    """A curve for one input, regions for two, and otherwise predicted against actual."""

    def __init__(self, ax: Axes, samples: Samples, outputs: int, classes: list[Any] | None) -> None:
        shown = samples.take(sample(len(samples.targets)))
        y, self._classifies, self._width = (
            shown.dense_targets(outputs),
            classes is not None,
            shown.inputs.shape[1],
        )
        self._jitter: Array | float = 0.0
        self._bordered = classes is not None and len(classes) > len(COLOURS)
        self.probe = shown.inputs
        """The rows whose outputs are drawn."""
        if self._width == 1:
            self._artists = self._curves(ax, dense(shown.inputs)[:, 0], y, classes)
        elif self._width == 2:
            self._artists = [self._regions(ax, dense(shown.inputs), y, classes)]
        else:
            self._artists = self._comparison(ax, y)
            if classes and 2 < len(classes) <= 20:
                names = shortened(classes, 10)
                ax.set_xticks(range(len(names)), names, rotation=90 * (len("".join(names)) > 30))
                ax.set_yticks(range(len(names)), names)

    def reduced(self, outputs: Array) -> Array:
        """The little that `show` needs."""
        if self._width == 1:
            return outputs[:, : len(COLOURS)].copy()
        if self._classifies and (self._width == 2 or outputs.shape[1] > 1):
            places = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0.5
            return np.asarray(places[:, None], np.int16)
        return outputs[:, : 1 if self._width == 2 else len(COLOURS)].astype(np.float32)

    def show(self, state: Array) -> None:
        if self._width != 2:
            for line, values in zip(self._artists, state.T, strict=True):
                line.set_ydata(values + self._jitter)
            return
        grid = state.reshape(SCENE_GRID, SCENE_GRID)
        if self._bordered:  # The colours repeat, so two neighbours may have the same one.
            border = (np.diff(grid, axis=0, prepend=grid[:1]) != 0) | (
                np.diff(grid, prepend=grid[:, :1]) != 0
            )
            grid = np.where(border, np.nan, grid % len(COLOURS))
        self._artists[0].set_data(grid)

    def _curves(self, ax: Axes, x: Array, y: Array, classes: list[Any] | None) -> list[Any]:
        self.probe = np.linspace(*padded_range(x), 300, dtype=x.dtype)[:, None]
        lines, alone = [], y.shape[1] == 1
        for i, targets in enumerate(y.T[: len(COLOURS)]):
            ax.scatter(
                x,
                targets,
                s=14,
                color=BLUE if alone else COLOURS[i],
                alpha=0.6,
                linewidths=0,
                label="data" if alone else None,
            )
            lines += ax.plot(
                self.probe[:, 0],
                np.full(300, np.nan),
                color=VERMILION if alone else COLOURS[i],
                linewidth=2,
                label="network" if alone else None,
            )
        limits = padded_range(y[:, : len(COLOURS)])
        ax.set(title="Data and fit", xlabel="x", ylabel="y", xlim=padded_range(x), ylim=limits)
        if alone:
            ax.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, borderaxespad=0)
        else:
            _name_outputs(ax, lines, y.shape[1], classes)
        return lines

    def _regions(self, ax: Axes, x: Array, y: Array, classes: list[Any] | None) -> Any:
        across, up = padded_range(x[:, 0]), padded_range(x[:, 1])
        self.probe = (
            np.stack(
                np.meshgrid(np.linspace(*across, SCENE_GRID), np.linspace(*up, SCENE_GRID)), -1
            )
            .reshape(-1, 2)
            .astype(x.dtype)
        )
        shading: dict[str, Any] = {"cmap": "viridis", "vmin": y[:, 0].min(), "vmax": y[:, 0].max()}
        if classes is None:
            dots = ax.scatter(
                x[:, 0], x[:, 1], c=y[:, 0], s=16, edgecolors="white", linewidths=0.4, **shading
            )
            label = "y" if y.shape[1] == 1 else f"output 1 of {y.shape[1]:,}"
            colour_bar(ax, dots, label)
        else:
            shading = {
                "cmap": ListedColormap(list(COLOURS)),
                "vmin": -0.5,
                "vmax": len(COLOURS) - 0.5,
                "alpha": SHADE,
            }
            handles = scatter_classes(ax, x, self.reduced(y)[:, 0], classes)[:14]
            ax.legend(
                handles,
                [each.get_label() for each in handles],
                title="class",
                loc="upper left",
                bbox_to_anchor=(1, 1),
            )
        ax.set(
            title="Data and fit" if classes is None else "Data and decision regions",
            xlabel="x₁",
            ylabel="x₂",
        )
        return ax.imshow(
            np.zeros((SCENE_GRID, SCENE_GRID)),
            extent=(*across, *up),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            zorder=0,
            **shading,
        )

    def _comparison(self, ax: Axes, y: Array) -> list[Any]:
        actual = self.reduced(y)
        across, self._jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (2, len(y))) * (
            self._classifies and y.shape[1] > 1
        )
        limits, noun = (
            padded_range(actual.T + across),
            " class" * (self._classifies and y.shape[1] > 1),
        )
        ax.plot(limits, limits, color=GREY, linewidth=1)
        ax.set(
            title="Predicted against actual",
            xlabel="actual" + noun,
            ylabel="predicted" + noun,
            xlim=limits,
            ylim=limits,
        )
        dots: dict[str, Any] = {"markersize": 3, "alpha": 0.5, "markeredgewidth": 0}
        lines = [
            ax.plot(values + across, values, "o", color=colour, **dots)[0]
            for values, colour in zip(actual.T, COLOURS, strict=False)
        ]
        if len(lines) > 1:
            _name_outputs(ax, lines, y.shape[1], None)
        return lines
