"""The first layer of a network for tables: each cell becomes a few learned inputs.

A row arrives as [direct | u | p | codes]. A number gives its scaled value u and its position p,
from 0 to 1, among its column's quantiles. It becomes slope · u + curve(p), where the curve is
piecewise linear (Gorishniy, Rubachev and Babenko, 2022). What is learned is the rise from each knot
to the next, so that one step moves all the rows on one side of a threshold together, as a tree's
split does. A category's code picks a row of a table. Last, every input has a learned scale.
Cells after the last code are not read, so networks that use more or fewer can share their rows.
"""

from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arrays import Array

WIDTH = 4
"""The inputs that one curve or one table gives."""


@final
@dataclass(frozen=True)
class Embedding:
    """Its parameters are four arrays: [scales, slopes, rises, levels]."""

    direct: int
    """The columns that are only scaled."""
    curves: tuple[int, ...]
    """The knots of each curve."""
    categories: tuple[int, ...]
    """The levels of each table. Level 0 also stands for any code that is out of range."""

    @property
    def inputs(self) -> int:
        return self.direct + 2 * len(self.curves) + len(self.categories)

    @property
    def outputs(self) -> int:
        return self.direct + WIDTH * (len(self.curves) + len(self.categories))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        rows = len(self.curves), sum(self.curves), sum(self.categories)
        return [(self.outputs,), *((count, WIDTH) for count in rows)]

    @property
    def sources(self) -> Array:
        """The cell of a row that each output comes from. For a curve, that is its u."""
        direct, curves = self.direct, len(self.curves)
        wide = np.r_[direct : direct + curves, direct + 2 * curves : self.inputs]
        return np.append(np.arange(direct), np.repeat(wide, WIDTH))

    def forward(self, parameters: list[Array], cells: Array) -> Array:
        return np.asarray(parameters[0] * self._unscaled(parameters, cells))

    def gradients(self, parameters: list[Array], cells: Array, upstream: Array) -> list[Array]:
        """`upstream` is the slope of the loss in each row's outputs."""
        scales, _, rises, levels = parameters
        _, u, knot, along, level = self._read(cells)
        looked_up = (upstream * scales)[:, self.direct :].reshape(
            len(cells), -1 if self.outputs > self.direct else 0, WIDTH
        )
        of_curves, of_tables = np.split(looked_up, [len(self.curves)], axis=1)
        by_rise, by_level = np.zeros_like(rises), np.zeros_like(levels)
        np.add.at(by_rise, knot, of_curves * (1 - along))
        np.add.at(by_rise, knot + 1, of_curves * along)
        for curve in self._each_curve(by_rise):  # A rise lifts its own knot and all after it.
            curve[::-1] = curve[::-1].cumsum(axis=0)
        np.add.at(by_level, level, of_tables)
        by_scale = (upstream * self._unscaled(parameters, cells)).sum(axis=0)
        return [by_scale, (of_curves * u).sum(axis=0), by_rise, by_level]

    def cell_gradients(self, parameters: list[Array], cells: Array, upstream: Array) -> Array:
        """Carry `upstream` back to the direct cells, u and p. Codes have no slope."""
        scales, slopes, rises, _ = parameters
        knot, curves = self._read(cells)[2], len(self.curves)
        direct, looked_up, _ = np.split(
            upstream * scales, [self.direct, self.direct + WIDTH * curves], axis=1
        )
        of_curves = looked_up.reshape(len(cells), curves, WIDTH)
        by_p = (of_curves * rises[knot + 1]).sum(axis=2) * (np.array(self.curves) - 1)
        return np.hstack([direct, (of_curves * slopes).sum(axis=2), by_p])

    def heights(self, rises: Array) -> Array:
        heights = rises.copy()
        for curve in self._each_curve(heights):
            curve[:] = curve.cumsum(axis=0)
        return heights

    def _unscaled(self, parameters: list[Array], cells: Array) -> Array:
        _, slopes, rises, levels = parameters
        direct, u, knot, along, level = self._read(cells)
        heights = self.heights(rises)
        curves = slopes * u + heights[knot] + (heights[knot + 1] - heights[knot]) * along
        looked_up = np.concatenate([curves, levels[level]], axis=1)
        return np.hstack([direct, looked_up.reshape(len(cells), self.outputs - self.direct)])

    def _each_curve(self, table: Array) -> list[Array]:
        return np.split(table, np.cumsum(self.curves, dtype=int)[:-1])

    def _read(self, cells: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The direct columns, u, each position's knot and its way on to the next, and levels."""
        direct, u, p, codes = np.split(
            cells[:, : self.inputs], self.direct + len(self.curves) * np.arange(3), axis=1
        )
        knots, levels = np.array(self.curves, int), np.array(self.categories, int)
        place = p.clip(0, 1) * (knots - 1).astype(cells.dtype)
        knot = np.minimum(place.astype(int), knots - 2)
        along = place - knot.astype(cells.dtype)
        level = np.where((codes > 0) & (codes < levels), codes, 0).astype(int)
        knot, level = knot + knots.cumsum() - knots, level + levels.cumsum() - levels
        return direct, u[..., None], knot, along[..., None], level
