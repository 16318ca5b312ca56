"""Whole numbers that also name things, such as postcodes. A fit promotes a `Number` to one."""

from typing import TYPE_CHECKING, Any, Self, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Feature, FeatureType
from deltaprop.columns.number import Number

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

IDENTIFIER_TABLES = 2
"""An identifier has many levels, so it gets as many embedding tables as a wide category."""


@final
class Identifier(Number, frozen=True, tag="identifier"):
    levels: Array = msgspec.field(default_factory=lambda: np.zeros(1))
    """The levels are in rising order, and their codes start at 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels.ndim != 1 or not len(self.levels):
            raise ValueError("an identifier needs a list of levels")

    @classmethod
    def of(cls, number: Number, levels: Array) -> Self:
        """Returns the number as an identifier with these levels."""
        note = f"{number.note}; also {len(levels):,} levels"
        return cls(number.name, note, number.style, number.scales, levels=levels)

    @classmethod
    def gather(cls, cells: Cells, in_full: bool) -> None:
        return None

    @property
    def features(self) -> list[Feature]:
        return (
            super().features + [Feature(FeatureType.CODE, len(self.levels) + 1)] * IDENTIFIER_TABLES
        )

    def codes(self, values: Array) -> Array:
        places = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        return np.where(self.levels[places] == values, places + 1, 0)

    def encoded(self, values: Array) -> list[Array]:
        return super().encoded(values) + [self.codes(values)] * IDENTIFIER_TABLES

    def encode_one(self, cell: Any) -> list[float] | None:
        features = super().encode_one(cell)
        return (
            features
            and features + [float(self.codes(np.array(self.plain_value(cell))))] * IDENTIFIER_TABLES
        )

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        whole = graph.cast(self.name, np.int64)
        codes = graph.labels(whole, {int(level): i for i, level in enumerate(self.levels, 1)})
        exact = graph("Equal", graph.cast(whole, np.float64), self.name)
        return (
            super().export(graph, missing) + [graph("Where", exact, codes, 0)] * IDENTIFIER_TABLES
        )
