"""Bounds on a network's parameters, within which its outputs are monotone in some inputs.

Every input and unit has a direction: 1 if the outputs should rise with it, −1 if they should fall,
and 0 if it is free. Three rules then carry an input's direction through to the outputs:

1. A weight between two directed units has the sign of the product of their directions.
2. A free unit hears nothing from a directed one. A directed unit may hear anything from a free one.
3. Whatever a directed value passes through never falls: a curve, a scale or a blended activation.

Units of both directions are needed, since a rectifier is convex. Those of direction −1 are negated
on the way in and on the way out, which makes them concave.
"""

from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.maths.activations import Activation
from deltaprop.maths.embedding import WIDTH, Embedding
from deltaprop.maths.layers import Architecture, Parameters

UNIT_DIRECTIONS = (1, -1, 0)
"""Hidden units take these in turn. The free ones model the other columns without restraint."""
SLOPE_PROBES = np.linspace(-40, 40, 16_001)
"""Every built-in activation has its steepest and its flattest slope within this range."""
BLEND_MARGIN = 0.999
"""A blend stops just short of a flat spot, which the probes or float32 could otherwise miss."""


@final
class Bounds:
    """The least and the greatest value of each parameter of a network that has `directions`."""

    def __init__(self, net: Architecture) -> None:
        assert net.directions
        assert net.embedding
        cells, outputs = map(np.array, net.directions)
        inputs = cells[net.embedding.sources]
        layers = [inputs, *(np.resize(UNIT_DIRECTIONS, size) for size in net.sizes[1:-1]), outputs]
        self._weights = [*map(_weight_bounds, layers, layers[1:])]
        self._blends = [*map(_blend_bounds, net.activations, layers[1:-1])]
        self._embedding = _embedding_bounds(net.embedding, inputs != 0)

    def project(self, parameters: Parameters) -> None:
        """Move each parameter to the nearest value within its bounds, in place.

        The last layers may be absent, as they are while a network is initialised.
        """
        for arrays, bounds in (
            (parameters.weights, self._weights),
            (parameters.blends, self._blends),
            (parameters.embedding, self._embedding),
        ):
            for array, (low, high) in zip(arrays, bounds, strict=False):
                np.minimum(np.maximum(array, low, out=array), high, out=array)


def _between(low: Array, high: Array) -> tuple[Array, Array]:
    return low.astype(np.float32), high.astype(np.float32)


def _weight_bounds(before: Array, after: Array) -> tuple[Array, Array]:
    signs, is_free = np.outer(after, before), before == 0
    low, high = (
        np.where(is_free | (signs < 0), -np.inf, 0),
        np.where(is_free | (signs > 0), np.inf, 0),
    )
    return _between(low, high)


def _blend_bounds(h: Activation, directions: Array) -> tuple[Array, Array]:
    """A unit's slope is 1 + a (h′ − 1). So even SiLU, which dips, rises if a is at most 0.9."""
    excess = h.slope(SLOPE_PROBES) - 1
    low = -BLEND_MARGIN / excess.max() if excess.max() > 0 else -np.inf
    high = -BLEND_MARGIN / excess.min() if excess.min() < 0 else np.inf
    return _between(np.where(directions, low, -np.inf), np.where(directions, high, np.inf))


def _embedding_bounds(embedding: Embedding, is_directed: Array) -> list[tuple[Array, Array]]:
    """Return the bounds of the scales, the slopes and the rises. The levels have none."""
    curves = is_directed[embedding.direct :: WIDTH][: len(embedding.curves), None]
    rises = np.repeat(curves, embedding.curves, axis=0)
    rises[np.cumsum([0, *embedding.curves])[:-1]] = False  # The first only lifts the whole curve.
    kept_positive = is_directed, curves, rises
    return [_between(np.where(each, 0, -np.inf), np.array(np.inf)) for each in kept_positive]
