"""A fitted ensemble, with its preprocessing and what was learned about it. It holds no rows."""

import reprlib
from collections import Counter
from dataclasses import dataclass
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.errors import warn
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.cells import levels_of
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.intervals import Residuals
from deltaprop.tabular.judge import Curve
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.target import Classes, Target, tempered
from deltaprop.text import padded

BLOCK_CELLS = 1 << 22


@final
@dataclass(frozen=True)
class Member:
    recipe: str
    share: float
    architecture: Architecture
    parameters: Parameters
    curve: Curve


@final
@dataclass(frozen=True, eq=False)
class TableModel:
    encoder: Encoder
    target: Target
    members: list[Member]
    temperature: float
    residuals: list[Residuals]
    """For each output of a regression."""
    scores: Scores
    importance: Array
    """Of each column. They add up to 1, unless no column helps."""
    rows: int

    def predict(self, table: pa.Table, engine: str = "auto", n_threads: int | None = None) -> Array:
        """Probabilities, or quantities in their own units."""
        self.encoder.require_columns(table.column_names)
        result = np.zeros((table.num_rows, self.target.outputs))
        size = max(BLOCK_CELLS // (self.encoder.width + self.target.outputs), 256)
        for start in range(0, len(result), size):
            cells, block = (
                self.encoder.encode(table.slice(start, size), start),
                result[start : start + size],
            )
            for member in self.members:
                outputs = make_engine(member.architecture, cells.dtype, engine, n_threads).predict(
                    member.parameters, cells
                )
                block += member.share * outputs.astype(np.float64)
            block[:] = (
                tempered(block, self.temperature)
                if isinstance(self.target, Classes)
                else self.target.in_units(block)
            )
        return result

    def warn_of_renamed_levels(self, table: pa.Table) -> None:
        """Some unseen levels are usual. If a column that matters has only those, it was recoded."""
        if table.num_rows < 20:
            return
        for column, share in zip(self.encoder.columns, self.importance, strict=True):
            if not column.category or share < 0.01:
                continue
            names = [name for name in levels_of(table[column.name])[0] if name is not None]
            if len(names) > 1 and not column.category.codes(names).any():
                warn(
                    f"No level of column {column.name!r} was learned in training, so the model "
                    f"cannot tell them apart. It has {reprlib.repr(names[0])}, where training "
                    f"had levels such as {reprlib.repr(column.category.levels[0])}."
                )

    def interval(self, predicted: Array, coverage: float) -> Array:
        """(rows, outputs, 2)"""
        return np.stack(
            [each.interval(predicted[:, i], coverage) for i, each in enumerate(self.residuals)],
            axis=1,
        )

    def recipes(self) -> list[tuple[str, int, float]]:
        """Each one's description, its number of networks, and their share of the ensemble."""
        counts = Counter(member.recipe for member in self.members)
        rows = [
            (name, count, sum(m.share for m in self.members if m.recipe == name))
            for name, count in counts.items()
        ]
        return sorted(rows, key=lambda row: -row[2])

    def summary(self) -> str:
        title, *names = padded(["column", *(column.name for column in self.encoder.columns)])
        task = (
            f"Classification into {self.target.outputs:,} classes"
            if isinstance(self.target, Classes)
            else "Regression"
        )
        return "\n".join(
            [
                f"{task}, trained on {self.rows:,} rows",
                "",
                f"{title}  kind      importance",
                *(
                    (
                        f"{name}  {column.kind:<8}  {f'{share:.1%}' if column.used else '':>10}  "
                        f"{column.note}"
                    )
                    for name, column, share in zip(
                        names, self.encoder.columns, self.importance, strict=True
                    )
                ),
                "",
                "networks  share",
                *(
                    f"{count:>8}  {share:>5.0%}  {recipe}"
                    for recipe, count, share in self.recipes()
                ),
                "",
                f"On {self.scores.rows:,} held-out rows",
                *self.scores.lines(self.target),
            ]
        )
