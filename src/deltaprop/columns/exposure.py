"""How long, or how much, each row was at risk. The networks predict a rate, which it multiplies."""

from typing import TYPE_CHECKING, Any, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Feature, FeatureType
from deltaprop.columns.context import Context
from deltaprop.columns.number import Number
from deltaprop.columns.numeric import MAX_PLAIN_VALUE, NumericStatistics, Style
from deltaprop.errors import InputError
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


@final
class Exposure(Number, frozen=True, tag="exposure"):
    @classmethod
    def gatherer(cls) -> type[Column]:
        return Number

    @classmethod
    def learn(cls, name: str, statistics: NumericStatistics, rows: int, context: Context) -> Column:
        _, style = cls.settle(statistics.notation, context, Style())
        return cls(name, "multiplies the rate", style)

    def relearned(self, statistics: NumericStatistics, rows: int) -> Column:
        return self

    @property
    def features(self) -> list[Feature]:
        return [Feature(FeatureType.EXPOSURE)]

    def encode(self, cells: Cells) -> list[Array]:
        values = self.values(cells)
        if not (sound := (values >= 0) & (values < MAX_PLAIN_VALUE)).all():
            row = int(np.argmin(sound))
            cell = cells.piece.table[self.name][row].as_py()
            found = cells.piece.has(row, self.name, "nothing" if cell is None else quoted(cell))
            raise InputError(f"{found}, but an exposure must be a finite number, and not negative.")
        return [values]

    def encode_one(self, cell: Any) -> list[float] | None:
        value = self.plain_value(cell)
        return [value] if value is not None and value >= 0 else None

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        return [self.name]
