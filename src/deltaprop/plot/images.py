"""The first layer's weights as images: the pattern that each unit looks for."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from deltaprop import checks
from deltaprop.docstrings import completed_from
from deltaprop.plot.glossary import PLOT_GLOSSARY
from deltaprop.plot.subjects import as_network
from deltaprop.style import BLUE, GREY, VERMILION, colour_bar, one_panel, styled, titled

MOST_IMAGES = 100
SIGNED = LinearSegmentedColormap.from_list("signed", [VERMILION, "white", BLUE], N=255)


@completed_from(PLOT_GLOSSARY)
@styled()
def weights(
    model: Any,
    shape: tuple[int, int] | None = None,
    *,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the weights of the first layer's first 100 units as images, and return the axes.

    Parameters
    ----------
    shape : tuple of int, default=None
        The (height, width) of an input image. By default it is square.
    """
    matrix = as_network(model)._parameters().weights[0]
    height, width = _image_shape(shape, matrix.shape[1])
    images = matrix[:MOST_IMAGES].reshape(-1, height, width)
    columns = len(images) if len(images) <= 5 else max(5, math.ceil(len(images) ** 0.5))
    rows = math.ceil(len(images) / columns)
    ax = one_panel(ax, (6.6, 0.7 + 5.4 * min(1.5, rows * height / (columns * width))))
    # One huge weight must not make all the others white.
    limit = np.quantile(np.abs(images), 0.995) or np.abs(images).max() or 1
    for unit, image in enumerate(images):
        top, left = divmod(unit, columns)
        box = left + 0.05, left + 0.95, top + 0.95, top + 0.05
        shaded = ax.imshow(image, SIGNED, vmin=-limit, vmax=limit, extent=box, interpolation="none")
        ax.fill(np.take(box, [0, 1, 1, 0]), np.take(box, [2, 2, 3, 3]), fill=False, ec=GREY, lw=0.4)
    usual = "The weights of each unit in the first layer"
    if len(images) < len(matrix):
        usual += f" ({len(images)} of {len(matrix):,})"
    ax.set(title=titled(title, usual), xlim=(0, columns), ylim=(rows, 0), aspect=height / width)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    colour_bar(ax, shaded, "weight")
    return ax


def _image_shape(shape: Any, inputs: int) -> tuple[int, int]:
    sides = (math.isqrt(inputs),) * 2 if shape is None else shape
    if np.shape(sides) == (2,):
        height, width = (checks.integer("shape", side) for side in sides)
        if height * width == inputs:
            return height, width
    checks.refuse("shape", f"the (height, width) of an image of {inputs:,} pixels", shape)
