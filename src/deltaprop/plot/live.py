"""The live fit: the loss and the fit, redrawn while the network learns."""

import io
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, final

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from PIL import Image

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike, replacing, require_writable
from deltaprop.docstrings import completed_from
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Architecture
from deltaprop.mlp.fitting import loss_scale
from deltaprop.mlp.prediction import current_network
from deltaprop.network.network import Network
from deltaprop.network.samples import holds_classes, one_class_a_row, read_samples
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.plot.scenes import SHADE, Scene
from deltaprop.plot.subjects import as_network, as_rows, as_targets, input_names
from deltaprop.style import BLUE, COLOURS, GREY, logarithmic, styled, titled, two_panels
from deltaprop.training.callbacks import Progress
from deltaprop.training.history import History

GIF_FRAMES = 30
MOST_FRAMES = 400
NO_EPOCH = -1
"""For a loop of the user's that does not say which epoch it is in."""


class _Moment(NamedTuple):
    points: int
    """Of the loss curve."""
    epoch: int
    state: Array


@completed_from(PLOT_GLOSSARY)
@final
class LiveFit:
    """A callback that draws a network while it learns. Watching never changes the result.

    Pass it to the ``fit`` of a `Network` or an MLP estimator. It draws in a window or in a
    notebook. With no display, it saves live_fit.gif.

    Parameters
    ----------
    path : str or path-like, default=None
        A GIF to save when the fit ends, with or without a display. It has at most 400 frames.
    every : int, default=None
        Draw after every so many updates. By default it draws by the clock, and spends at most a
        fifth of a long fit's time on that.
    fps : float, default=10
        The largest number of frames to draw in a second, if `every` is not given.

    Attributes
    ----------
    axes : tuple of matplotlib axes
        The two panels. Axes that you give are cleared first.
    iterations, losses : list
        The points of the first panel. Each loss is that of the whole data set. For squared error,
        it is half the mean squared error.
    every : int
        The number of updates until the next look at the network.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        every: int | None = None,
        fps: float = 10,
        names: Sequence[str] | None = None,
        title: str | None = None,
        ax: Any = None,
    ) -> None:
        self._every = None if every is None else checks.integer("every", every)
        self._fps, self._given_axes = checks.number("fps", fps, "(0, inf)"), ax
        self._names, self._title = names, title
        self._data: tuple[Any, Any] = None, None
        self.path = None if path is None else Path(path)
        if self.path:
            require_writable(self.path)
        self.iterations: list[int] = []
        self.losses: list[float] = []
        self._latest: Progress | None = None
        self._moments: list[_Moment] = []
        self._next_look = self._next_frame = 0.0

    @property
    def every(self) -> int:
        """Updates until the next look. By default, few at first, when the most changes."""
        done = self._latest.iteration if self._latest else 0
        return self._every - done % self._every if self._every else max(1, done // 16)

    def __call__(self, progress: Progress) -> None:
        if not self._moments or (
            self._latest is None and progress.iteration <= self.iterations[-1]
        ):
            self._open(progress)
        self._latest, started = progress, time.monotonic()
        if self.iterations and not self._is_due(progress.iteration, self.iterations[-1]):
            return
        self._look(progress)
        self._next_look += 10 * (time.monotonic() - started)
        if self._on_screen and (self._every or started >= self._next_frame):
            self._draw(self._moments[-1])
            self._present()
            self._next_frame = started + max(1 / self._fps, 10 * (time.monotonic() - started))

    def _is_due(self, iteration: int, last: int) -> bool:
        if self._every:
            return iteration // self._every > last // self._every
        # However slow a look is, the descent must not fall between two of them.
        in_time = iteration - last >= self.every and time.monotonic() >= self._next_look
        return in_time or iteration >= 1.3 * last

    def update(self, model: Any, X: Any, y: Any, epoch: int | None = None) -> None:
        """Watch a training loop of your own. Call this after each step, with all of the data.

        Call `close` at the end, or use a ``with`` block, which does that for you.

        Parameters
        ----------
        epoch : int, default=None
            The epoch to show in the title. By default the title shows the number of steps.
        """
        epoch = NO_EPOCH if epoch is None else checks.integer("epoch", epoch, 0)
        steps = self._latest.iteration + 1 if self._latest else 1
        if self._latest is None or self._data[0] is not X or self._data[1] is not y:
            net = as_network(model)._architecture
            samples = read_samples(net, as_rows(model, X), as_targets(model, y))[0]
            self._names = self._names or input_names(model, X, None)
        else:
            samples = self._latest._samples
        self._data = X, y
        self(Progress(model, epoch, steps, math.nan, False, History(), samples))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Draw the last frame, and save the GIF. `fit` calls this."""
        if self._latest is None:
            return
        latest, self._latest = self._latest, None
        if not self.iterations or latest.iteration > self.iterations[-1]:
            self._look(latest)
        if self.path:
            self._save(self.path)
        self._draw(self._moments[-1])
        self._present()

    @styled()
    def _open(self, progress: Progress) -> None:
        self.axes, self.iterations, self.losses, self._moments = (
            two_panels(self._given_axes, (8, 3.3)),
            [],
            [],
            [],
        )
        for panel in self.axes:
            panel.clear()
        figure: Any = self.axes[0].get_figure(root=True)
        self._figure = figure
        net, _ = _parts(progress.model)
        classes = _classes(progress.model, net, progress._samples)
        self._scene = Scene(self.axes[1], progress._samples, net.sizes[-1], classes)
        names = input_names(progress.model, None, self._names) or ()
        self.axes[1].set(
            **dict(zip(("xlabel", "ylabel"), names if len(names) < 3 else (), strict=False))
        )
        self.axes[1].set_title(titled(self._title, self.axes[1].get_title("left")))
        (self._line,) = self.axes[0].plot([], [], color=BLUE)
        self.axes[0].set(xlabel="iteration", ylabel=_loss_label(progress.model, net))
        self.axes[0].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        self.axes[0].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        self._cell: Any = None
        self._next_look = time.monotonic() - 2  # So that a short fit is seen in full.
        backend = pyplot.get_backend().lower()
        self._inline = "inline" in backend
        self._on_screen = (
            self._inline
            or "ipympl" in backend
            or backend == "widget"
            or bool(self._figure.canvas.required_interactive_framework)
        )
        if self._given_axes is None and (self._inline or not self._on_screen):
            pyplot.close(self._figure)  # Or a notebook would show it twice.
        elif self._on_screen and not self._inline:
            self._figure.show()
        if not self._on_screen and not self.path:
            self.path = Path("live_fit.gif")
            require_writable(self.path)
            print(f"There is no display, so the live fit is saved as {self.path}.")

    def _look(self, progress: Progress) -> None:
        (net, parameters), samples = _parts(progress.model), progress._samples
        engine, losses = make_engine(net.before_output(), parameters.dtype), []
        with np.errstate(all="ignore"):
            for start in range(0, len(samples.targets), 8192):
                block = samples.take(slice(start, start + 8192))
                z = engine.predict(parameters, block.inputs.astype(parameters.dtype, copy=False))
                losses.append(net.loss.value(net.output, z, block.dense_targets(net.sizes[-1])))
            outputs = net.output.value(
                engine.predict(parameters, self._scene.probe.astype(parameters.dtype, copy=False))
            )
            loss = float(np.average(np.concatenate(losses), weights=samples.weights))
            scale = 1 if isinstance(progress.model, Network) else loss_scale(progress.model)
            self.losses.append(loss * scale)
            self.iterations.append(progress.iteration)
            self._moments.append(
                _Moment(len(self.losses), progress.epoch, self._scene.reduced(outputs))
            )
        if len(self._moments) > 2 * MOST_FRAMES:
            del self._moments[1:-1:2]

    @styled()
    def _draw(self, moment: _Moment) -> None:
        ax, losses = self.axes[0], np.array(self.losses)
        self._line.set_data(self.iterations[: moment.points], losses[: moment.points])
        when = (
            f"Epoch {moment.epoch:,}"
            if moment.epoch != NO_EPOCH
            else f"Step {self.iterations[moment.points - 1]:,}"
        )
        ax.set_title(f"{when}, loss {losses[moment.points - 1]:.3g}")
        logarithmic(ax, losses)
        ax.set_xlim(0, self.iterations[-1] + 1)
        if (sound := losses[np.isfinite(losses) & (losses > 0)]).size:
            ax.set_ylim(0.8 * sound.min(), 1.15 * sound.max())
        self._scene.show(moment.state)

    def _present(self) -> None:
        if self._inline:
            from IPython.display import display

            if self._cell is None:
                self._cell = display(self._figure, display_id=True)
            else:
                self._cell.update(self._figure)
        elif self._on_screen and pyplot.fignum_exists(getattr(self._figure, "number", -1)):
            self._figure.canvas.draw()
            self._figure.canvas.flush_events()

    def _save(self, path: Path) -> None:
        count = min(len(self._moments), MOST_FRAMES if self._every else GIF_FRAMES)
        chosen = [self._moments[round(i)] for i in np.linspace(0, len(self._moments) - 1, count)]
        layout = self._figure.get_layout_engine()
        frames: list[Image.Image] = []
        for moment in reversed(chosen):  # The last frame fixes the layout, so that nothing jumps.
            self._draw(moment)
            self._figure.savefig(pixels := io.BytesIO(), format="tiff", dpi=80)
            self._figure.set_layout_engine("none")
            frame = Image.open(pixels).convert("RGB")
            frames.insert(0, frame.quantize(palette=_palette(), dither=Image.Dither.NONE))
        self._figure.set_layout_engine(layout)
        with replacing(path) as file:
            durations = [max(20, math.ceil(1000 / self._fps))] * (len(frames) - 1) + [2000]
            frames[0].save(
                file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
            )


def _palette() -> Image.Image:
    """The style's colours and their tints. One fitted to a frame would merge the pale ones."""
    tints = np.array([*np.arange(2, 21) / 20, SHADE])[:, None]
    colours = [1 - tints * (1 - np.array(to_rgb(each))) for each in (*COLOURS, GREY)]
    colours += [
        np.ones((1, 3)),
        np.zeros((1, 3)),
        colormaps["viridis"](np.linspace(0, 1, 80))[:, :3],
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * np.vstack(colours)).round().astype(np.uint8).tobytes())
    return palette


def _loss_label(model: Any, net: Architecture) -> str:
    name = "mean " + net.loss.name.replace("_", " ")
    if net.loss.name == "squared_error":
        name = "half the " + name
    elif not name.endswith(("error", "entropy")):
        name += " loss"
    # A Network adds its outputs' losses, where an MLPRegressor takes their mean.
    sums = isinstance(model, Network) and net.sizes[-1] > 1 and net.loss.name != "cross_entropy"
    return f"{name}\nover all the data" + ", outputs added" * sums


def _classes(model: Any, net: Architecture, samples: Samples) -> list[Any] | None:
    """None for quantities, and for labels of which a row may have several or none."""
    outputs, y = net.sizes[-1], samples.targets
    classifies = net.loss.name.endswith("cross_entropy") or holds_classes(net, y)
    if not (classifies and one_class_a_row(y)):
        return None
    return list(np.asarray(getattr(model, "classes_", range(max(2, outputs)))).tolist())


def _parts(model: Any) -> Any:
    return (
        (model._architecture, model._parameters())
        if isinstance(model, Network)
        else current_network(model)
    )
