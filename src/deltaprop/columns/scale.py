"""How a number becomes the features that an embedding reads."""

import math
from bisect import bisect
from ctypes import c_float
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.column import Feature, FeatureType
from deltaprop.columns.distribution import Distribution
from deltaprop.columns.search import ranks

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_QUANTILE_BINS = 256
"""No recipe gives a curve more bins than this, so finer quantiles would go unused."""
MIN_COMMON_VALUE_ROWS = 10
"""With fewer rows, a value's own embedding would learn little but their noise."""
MAX_COMMON_VALUES = 2000
"""A common value must fill one row in this many, which bounds the size of their table."""
MIN_CURVE_KNOTS = 32
"""The quantiles keep about this many knots at least, so fewer values each have their own."""
SKEWED_SPREAD_QUANTILE = 0.9
"""Where most rows share a value, this quantile of the others' distances ignores their outliers."""
MAX_SCALED_VALUE = 1e6
"""Beyond this the soft clip no longer changes in float32, and a square could overflow."""


@final
class Scale(msgspec.Struct, frozen=True, eq=False, dict=True):
    """The robust scaling, the quantiles and the common values of one number."""

    part: str
    """This is "value", or the name of one of a date's cycles."""
    median: float
    spread: Annotated[float, msgspec.Meta(gt=0)]
    edges: Array
    """These quantiles are the knots of the curve. With only two, there is no curve."""
    has_missing: bool
    common: Array
    """These values recur so often that they may mean something of their own."""
    fill: float | None = None
    """A missing value is read as this, or else as the median."""

    def __post_init__(self) -> None:
        if self.edges.ndim != 1 or self.common.ndim != 1:
            raise ValueError("a column's edges and common values must be lists")
        if not len(self.edges) or (self.edges[1:] <= self.edges[:-1]).any():
            raise ValueError("a column's edges must rise")

    @classmethod
    def of(cls, part: str, exact: Distribution, has_missing: bool) -> "Scale":
        seen = exact.blurred()
        low, median, high = seen.quantiles(np.array([0.25, 0.5, 0.75])).tolist()
        spread = high - low
        if not spread and (others := seen.values != median).any():
            # Most rows share one value, so the others set the scale.
            distances, counts = np.abs(seen.values[others] - median), seen.counts[others]
            spread = float(
                np.quantile(
                    distances, SKEWED_SPREAD_QUANTILE, weights=counts, method="inverted_cdf"
                )
            )
        rows = float(seen.counts.sum())
        # The cap keeps a value that fills most rows from taking most of the knots.
        inner = seen.quantiles(
            np.arange(1, MAX_QUANTILE_BINS) / MAX_QUANTILE_BINS,
            max_count=max(rows / MIN_CURVE_KNOTS, 1),
        )
        edges = np.unique([seen.low, *inner, seen.high])
        recurs = exact.counts >= max(MIN_COMMON_VALUE_ROWS, rows / MAX_COMMON_VALUES)
        recurs &= len(exact.values) > MIN_CURVE_KNOTS
        return cls(part, median, spread or 1.0, edges, has_missing, exact.values[recurs])

    @property
    def _filler(self) -> float:
        return self.median if self.fill is None else self.fill

    @cached_property
    def features(self) -> list[Feature]:
        curve = [Feature(FeatureType.SCALED), Feature(FeatureType.POSITION, len(self.edges))]
        return [
            *(curve if len(self.edges) > 2 else [Feature(FeatureType.DIRECT)]),
            *[Feature(FeatureType.DIRECT)] * self.has_missing,
            *[Feature(FeatureType.COMMON_CODE, len(self.common) + 1)] * (len(self.common) > 0),
        ]

    def encode(self, values: Array) -> list[Array]:
        missing = np.isnan(values)
        values = np.where(missing, self._filler, values)
        with np.errstate(over="ignore"):
            u = ((values - self.median) / self.spread).clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE)
        features = [u / np.sqrt(1 + u * u / 9)]  # A soft clip to ±3 tames outliers.
        if len(self.edges) > 2:
            features.append(self._positions(values))
        if self.has_missing:
            features.append(missing)
        if len(self.common):
            features.append(self.code(values))
        return features

    def encode_one(self, value: float) -> list[float]:
        """Does `encode` without NumPy, whose calls cost more than one value's arithmetic."""
        edges, exact, near = self._listed
        if missing := value != value:
            value = self._filler
        u = min(max((value - self.median) / self.spread, -MAX_SCALED_VALUE), MAX_SCALED_VALUE)
        features = [u / math.sqrt(1 + u * u / 9)]
        if len(edges) > 2:
            within = min(max(value, edges[0]), edges[-1])
            knot = min(bisect(edges, within), len(edges) - 1) - 1
            along = (within - edges[knot]) / (edges[knot + 1] - edges[knot])
            features.append((knot + along) / (len(edges) - 1))
        if self.has_missing:
            features.append(missing)
        if exact:
            features.append(exact.get(value) or near.get(c_float(value).value, 0))
        return features

    @cached_property
    def _listed(self) -> tuple[list[float], dict[float, int], dict[float, int]]:
        exact = {value: code for code, value in enumerate(self.common.tolist(), 1)}
        keys, codes = (each.tolist() for each in self._rounded)
        return self.edges.tolist(), exact, dict(zip(keys, codes, strict=True))

    def slopes(self, values: Array) -> list[Array]:
        """Returns the slope of the scaled value in the value, and that of any position."""
        with np.errstate(over="ignore"):
            u = (values - self.median) / self.spread
            slopes = [(1 + u * u / 9) ** -1.5 / self.spread]
        if len(edges := self.edges) > 2:
            knots = np.searchsorted(edges[1:-1], values, side="right")
            is_within = (values >= edges[0]) & (values <= edges[-1])
            slopes.append(is_within / self._widths.take(knots) / (len(edges) - 1))
        return slopes

    def _positions(self, values: Array) -> Array:
        edges = self.edges
        within = values.clip(edges[0], edges[-1])
        knots = np.minimum(ranks(edges, within), len(edges) - 1) - 1
        return np.asarray(
            (knots + (within - edges.take(knots)) / self._widths.take(knots)) / (len(edges) - 1)
        )

    @cached_property
    def _widths(self) -> Array:
        return np.diff(self.edges)

    def export(self, graph: "Graph", values: str) -> list[str]:
        missing = graph("Not", graph("Equal", values, values))
        values = graph("Where", missing, self._filler, values)
        u = graph(
            "Clip",
            graph("Div", graph("Sub", values, self.median), self.spread),
            -MAX_SCALED_VALUE,
            MAX_SCALED_VALUE,
        )
        damping = graph("Sqrt", graph("Add", graph("Div", graph("Mul", u, u), 9.0), 1.0))
        features = [graph("Div", u, damping)]
        if len(self.edges) > 2:
            features.append(
                graph.interpolate(values, self.edges, np.linspace(0, 1, len(self.edges)))
            )
        if self.has_missing:
            features.append(missing)
        if len(self.common):
            exact = graph.look_up(values, self.common, np.arange(1, len(self.common) + 1))
            if len(self._rounded[0]):
                near = graph.look_up(graph.cast(values, np.float32), *self._rounded)
                exact = graph("Where", graph("Greater", exact, 0), exact, near)
            features.append(exact)
        return features

    def code(self, values: Array) -> Array:
        """Returns each value's code among the common values, or 0.

        A value is still the common one after float32, a spreadsheet or a sum has rounded it.
        """
        found, (keys, codes) = ranks(self.common, values), self._rounded
        found *= self.common.take(found - 1) == values
        if len(keys):
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float32)
            near = ranks(keys, narrow) - 1
            found += (found == 0) * (keys.take(near) == narrow) * codes.take(near)
        return found

    @cached_property
    def _rounded(self) -> tuple[Array, Array]:
        """Returns the common values in float32, and their codes."""
        # Larger ones would take in the next cent after a round sum, or another date or identifier.
        small = np.flatnonzero(np.abs(self.common) < np.where(self.common % 1, 2**23, 2**16))
        keys, first = np.unique(self.common[small].astype(np.float32), return_index=True)
        return keys, small[first] + 1
