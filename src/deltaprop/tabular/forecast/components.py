"""The few numbers for each series that turn the networks' prediction into a forecast."""

from typing import TYPE_CHECKING, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.seasons import Season

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MIN_FACTOR = 0.01
"""Nothing multiplies an amount by less, so that a count is never forecast to be impossible."""


@final
class Components(msgspec.Struct, frozen=True, eq=False):
    """The forecast of one output. Each array has an entry for each series, and first for a new one.

    A row starts from `level + weight × signal`, where the signal is the networks' prediction.
    The trend and the seasons are then added to that or, if they are `relative`, multiply it.
    """

    relative: bool
    level: Array
    weight: Array
    """This is never negative, so a forecast never falls as the networks' prediction rises."""
    slope: Array
    seasons: tuple[Season, ...] = ()
    least_factor: float = MIN_FACTOR

    def __post_init__(self) -> None:
        shapes = {self.weight.shape, self.slope.shape, (self.level.size,)}
        if shapes | {season.loadings.shape[:1] for season in self.seasons} != {self.level.shape}:
            raise ValueError("a forecast's numbers are not one for each series")

    def at(self, series: Array, times: Array, leads: Array, signal: Array) -> Array:
        """Return the forecasts. The trend is followed for as long as the `leads` say."""
        values = self.level[series] + self.weight[series] * signal
        for term in (self.slope[series] * leads, *(s.at(series, times) for s in self.seasons)):
            values = combined(values, term, self.relative, self.least_factor)
        return np.asarray(values)

    def export(self, graph: "Graph", series: str, times: str, leads: str, signal: str) -> str:
        level, weight, slope = (
            graph("Gather", each, series) for each in (self.level, self.weight, self.slope)
        )
        values = graph("Add", level, graph("Mul", weight, signal))
        seasons = [season.export(graph, series, times) for season in self.seasons]
        for term in (graph("Mul", slope, leads), *seasons):
            if self.relative:
                values = graph(
                    "Mul", values, graph("Max", graph("Add", term, 1.0), self.least_factor)
                )
            else:
                values = graph("Add", values, term)
        return values


def combined(values: Array, term: Array, relative: bool, least: float = MIN_FACTOR) -> Array:
    """Add a term to the values, as a difference or as a share of them."""
    return np.asarray(values * np.maximum(1 + term, least) if relative else values + term)
