"""Features that were learned from the target: what it tends to be for a row's levels, or terms.

They are 0 where nothing is known. The fit in tabular/ learns them, out of fold.
"""

from typing import TYPE_CHECKING, TypeAlias, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.piece import Piece
from deltaprop.columns.text import Text

if TYPE_CHECKING:
    from deltaprop.columns.encoder import Encoder
    from deltaprop.onnx.graph import Graph

LEVEL_PAIR_RADIX = 1 << 20
"""This is more than any column's levels, so that two codes make one distinct key."""


def level_keys(encoder: "Encoder", columns: tuple[str, ...], rows: Array) -> Array:
    """Returns one number for each row's level, or for its pair of levels."""
    codes = [rows[:, encoder.code_indices[name]].astype(np.int64) for name in columns]
    return np.asarray(codes[0] if len(codes) == 1 else codes[0] * LEVEL_PAIR_RADIX + codes[1])


@final
class LevelMeans(msgspec.Struct, frozen=True, eq=False, tag="levels", tag_field="kind"):
    """The target encoding of a category, or of a pair of categories."""

    columns: tuple[str, ...]
    keys: Array
    """The keys are those of `level_keys`, in rising order."""
    table: Array
    """Each key has a row, with the target's means and then how common the key is."""

    def check(self, encoder: "Encoder") -> bool:
        known = 0 < len(self.columns) < 3 and set(self.columns) <= encoder.code_indices.keys()
        return known and self.keys.shape == self.table.shape[:1] and len(self.keys) > 0

    def values(self, encoder: "Encoder", piece: Piece, rows: Array) -> Array:
        return self.of_rows(encoder, rows)

    def of_rows(self, encoder: "Encoder", rows: Array) -> Array:
        keys = level_keys(encoder, self.columns, rows)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.asarray(self.table[places] * (self.keys[places] == keys)[:, None])

    def export(self, graph: "Graph", encoder: "Encoder", features: dict[int, str]) -> str:
        first, *second = (
            graph.cast(features[encoder.code_indices[n]], np.int64) for n in self.columns
        )
        keys = graph("Add", graph("Mul", first, LEVEL_PAIR_RADIX), *second) if second else first
        places = graph.labels(keys, {int(key): i for i, key in enumerate(self.keys, 1)})
        table = np.vstack([np.zeros_like(self.table[:1]), self.table])
        return graph("Gather", table, graph("Squeeze", places, [1]))


@final
class TermScores(msgspec.Struct, frozen=True, eq=False, tag="terms", tag_field="kind"):
    """The target encoding of a column of text, which is linear in its terms."""

    columns: tuple[str]
    table: Array
    """Each term has a row, with its coefficients in a ridge regression."""

    def check(self, encoder: "Encoder") -> bool:
        texts = {c.name: c.terms for c in encoder.used if isinstance(c, Text)}
        return texts.get(self.columns[0]) == len(self.table)

    def values(self, encoder: "Encoder", piece: Piece, rows: Array) -> Array:
        cells = Cells(piece, self.columns[0], encoder.missing)
        return np.asarray(self._text(encoder).term_weights(cells) @ self.table)

    def export(self, graph: "Graph", encoder: "Encoder", features: dict[int, str]) -> str:
        weights = self._text(encoder).export_term_weights(graph, encoder.missing)
        return graph("MatMul", weights, self.table)

    def _text(self, encoder: "Encoder") -> Text:
        column = encoder[self.columns[0]]
        assert isinstance(column, Text)
        return column


TargetEncoding: TypeAlias = LevelMeans | TermScores
