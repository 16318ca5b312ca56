"""How a numeric target relates to what the networks learn. Intervals and forecasts need this."""

from typing import TYPE_CHECKING, NamedTuple, final

import numpy as np

from deltaprop.arrays import Array

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


@final
class TargetUnits(NamedTuple):
    """A value is `origin + unit × target`. Each array has an entry for each output."""

    origin: Array
    unit: Array
    floors: Array
    """If no target was negative, as with prices and counts, no prediction or limit is."""
    is_amount: bool
    """Amounts change by factors, and other quantities by differences."""
    is_count: bool
    span: Array | None
    """Each output's predictions lie between these two, unless an exposure multiplies them."""
    quantile: float | None
    """This is the quantile that is predicted, or None for the mean."""

    @property
    def is_central(self) -> bool:
        """This is false if the predictions are a quantile other than the median."""
        return self.quantile in (None, 0.5)

    def values(self, targets: Array) -> Array:
        return np.asarray(targets * self.unit + self.origin)

    def best_constant(self, values: Array, weights: Array) -> Array:
        """Return the one prediction for each output that has the least loss on these values."""
        if self.quantile:
            return np.quantile(values, self.quantile, 0, weights=weights, method="inverted_cdf")
        return np.asarray(np.average(values, axis=0, weights=weights))

    def possible(self, values: Array) -> Array:
        """Return the nearest values that the target could have: whole, if it is a count."""
        values = np.maximum(values, self.floors)
        return np.asarray((values.round() if self.is_count else values) + 0.0)

    def limits(self, predictions: Array, offsets: Array) -> Array:
        """Return intervals of the shape (rows, outputs, 2), from how far they reach either way."""
        limits = np.maximum(predictions[..., None] + offsets * [-1, 1], self.floors[:, None])
        if self.is_count:  # The limits are whole, and still hold the prediction.
            limits = limits.round()
            limits[..., 0] = np.minimum(limits[..., 0], np.floor(predictions))
            limits[..., 1] = np.maximum(limits[..., 1], np.ceil(predictions))
        return np.asarray(limits + 0.0)

    def export_limits(self, graph: "Graph", predictions: str, offsets: list[str]) -> None:
        sides = (("lower", "Sub", "Min", "Floor"), ("upper", "Add", "Max", "Ceil"))
        for (name, move, outermost, outwards), offset in zip(sides, offsets, strict=True):
            limit = graph("Max", graph(move, predictions, offset), self.floors)
            if self.is_count:
                limit = graph(outermost, graph("Round", limit), graph(outwards, predictions))
            graph.quantities(limit, np.float64, len(self.unit), name)
