"""Finds many values' places among sorted knots, several times sooner than a binary search."""

import numpy as np

from deltaprop.arrays import Array

MIN_GRID_SEARCH_VALUES = 4096
"""For fewer values, building the grid takes longer than a binary search."""
SEARCH_GRID_CELLS = 8192
"""This gives each knot dozens of cells, so that few cells hold more than one."""


def ranks(knots: Array, values: Array) -> Array:
    """Returns how many knots each value has reached. Neither array may have NaN.

    An even grid gives each value a knot to start from, which is nearly always the one before it.
    """
    span = float(knots[-1]) - float(knots[0])
    if len(values) < MIN_GRID_SEARCH_VALUES or not 1e-30 < span < 1e30:
        return np.searchsorted(knots, values, "right")

    def cells(of: Array) -> Array:
        return np.asarray(
            (of.clip(knots[0], knots[-1]) - knots[0]) * (SEARCH_GRID_CELLS / span), np.intp
        )

    starts, ended = (
        np.searchsorted(cells(knots), np.arange(SEARCH_GRID_CELLS + 2)),
        np.append(knots, [np.nan]),
    )
    found = starts.take(cells(values))
    found += ended.take(found) <= values
    crowded = np.flatnonzero(ended.take(found) <= values)
    found[crowded] = np.searchsorted(knots, values[crowded], "right")
    return found
