"""An exposure is what a count or an amount is proportional to, such as a policy's years.

The networks learn the rate, with each row weighted by its exposure, and a prediction is the rate
times the exposure. This is the only module that knows where an encoded row keeps the exposure.
"""

from typing import TYPE_CHECKING, Annotated, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


@final
class Exposure(msgspec.Struct, frozen=True):
    """Without a column, every row has an exposure of 1, and the methods change nothing."""

    column: str | None = None
    mean: Annotated[float, msgspec.Meta(gt=0)] = 1.0

    def of_rows(self, rows: Array) -> Array:
        """Return the exposures of encoded rows, with the shape (rows, 1)."""
        return np.ones((len(rows), 1)) if self.column is None else rows[:, -1:].astype(np.float64)

    def check(self, piece: Piece, rows: Array, y: Array) -> None:
        """Refuse a row that has a count or an amount, but no exposure."""
        if self.column is not None and len(y):
            impossible = (self.of_rows(rows) == 0) & (y.reshape(len(y), -1) != 0)
            if impossible.any():
                found = piece.has(int(impossible.any(axis=1).argmax()), self.column, "0")
                raise InputError(
                    f"{found}, but that row's target is not 0. If the exposure is 0, the target "
                    "must be 0 too."
                )

    def learned(self, rows: Array, weights: Array | None) -> "Exposure":
        """Return the exposure with its mean over these training rows."""
        if not (mean := float(np.average(self.of_rows(rows)[:, 0], weights=weights))):
            raise InputError("Every row has an exposure of 0.")
        return Exposure(self.column, mean)

    def rates(self, rows: Array, amounts: Array) -> Array:
        exposure = self.of_rows(rows)
        return np.asarray(amounts / np.where(exposure > 0, exposure, 1))

    def training_weights(self, rows: Array, weights: Array | None) -> Array | None:
        """A rate that was observed for twice as long counts twice as much."""
        if self.column is None:
            return weights
        return self.of_rows(rows)[:, 0] / self.mean * (1 if weights is None else weights)

    def scoring_weights(self, rows: Array, weights: Array) -> Array:
        """Undo `training_weights`, since scores are of amounts, which include the exposure."""
        return np.asarray(weights / np.where(weights > 0, self.of_rows(rows)[:, 0], 1))

    def split_contributions(
        self, contributions: Array, names: list[str], rows: Array, rates: Array, base: float
    ) -> None:
        """Turn the columns' contributions to the rate into contributions to the amount, in place.

        Shapley's rule for a product gives each factor its change, times the other's midpoint.
        """
        if self.column is not None:
            exposure, own = self.of_rows(rows)[:, 0], names.index(self.column)
            contributions *= (exposure + self.mean)[:, None] / 2
            contributions[:, own] += (exposure - self.mean) * (rates + base) / 2

    def scale_slopes(self, slopes: Array, names: list[str], rows: Array, rates: Array) -> None:
        """Turn the slopes of the rate into those of the amount, in place."""
        if self.column is not None:
            slopes *= self.of_rows(rows)
            slopes[:, names.index(self.column)] = rates

    def export(self, graph: "Graph", rates: str) -> str:
        """Multiply the rates by the exposure, in ONNX."""
        return rates if self.column is None else graph("Mul", rates, self.column)
