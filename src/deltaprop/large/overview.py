"""What one pass over the data finds, for the columns and for the target."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, final

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.tabular.census import Census
from deltaprop.tabular.target import MOST_CLASSES, Quantities, label_array


@final
@dataclass
class TargetCensus:
    rows: int = 0
    counts: Counter[Any] = field(default_factory=Counter)
    """Of each value, until there are more than classes may number."""
    quantities: Quantities | None = None
    """If the values are numbers."""

    @classmethod
    def of(cls, y: Array) -> "TargetCensus":
        numeric = y.dtype.kind in "iuf" and len(y) > 0
        quantities = Quantities.of(y.reshape(len(y), -1).astype(np.float64)) if numeric else None
        values, counts = (
            each[: MOST_CLASSES + 1].tolist() for each in np.unique(y, return_counts=True)
        )
        return cls(len(y), Counter(dict(zip(values, counts, strict=True))), quantities)

    def merge(self, other: "TargetCensus") -> None:
        self.rows += other.rows
        if len(self.counts) <= MOST_CLASSES:
            self.counts.update(other.counts)
        if self.quantities and other.quantities:
            self.quantities = self.quantities.merged(other.quantities, other.rows / self.rows)
        self.quantities = self.quantities or other.quantities

    def classes(self) -> tuple[Array, Array]:
        """The sorted labels, and the rows of each."""
        labels = sorted(self.counts)
        return label_array(labels), np.array([self.counts[label] for label in labels], float)


@final
@dataclass
class Overview:
    columns: Census = field(default_factory=Census)
    target: TargetCensus = field(default_factory=TargetCensus)

    @classmethod
    def of(cls, table: pa.Table, y: Array, categorical: frozenset[str]) -> "Overview":
        return cls(Census.of(table, categorical), TargetCensus.of(y))

    def merge(self, other: "Overview") -> None:
        self.columns.merge(other.columns)
        self.target.merge(other.target)
