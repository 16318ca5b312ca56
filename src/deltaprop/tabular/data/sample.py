"""A fair sample of data that is not in memory, bounded in rows and in bytes."""

import zlib
from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.data.source import TrainingPiece

SAMPLE_ROWS, SAMPLE_BYTES = 25_000, 16 << 20
"""This is enough to learn target encodings and to backtest, in a few seconds and little memory."""
MAX_SAMPLE_GROWTH = 2
"""A sample is thinned only once it is this many times too large, so that this happens seldom."""


@final
@dataclass
class Sample:
    """Each row draws a number from 0 to 1, and stays while that is under the threshold."""

    drawn: list[tuple[Array, TrainingPiece]]
    threshold: float

    @classmethod
    def of(cls, piece: TrainingPiece, share: float) -> "Sample":
        """The piece may fill that `share` of the sample."""
        source, lines = piece.features.source, piece.features.lines
        seed = [zlib.crc32(source.rpartition("/")[2].encode()), *map(int, lines[:1])]
        self = cls([(np.random.default_rng(seed).random(len(lines)), piece)], 1.0)
        self._thin(min(share / self._fullness(), 1.0))
        return self

    @property
    def pieces(self) -> list[TrainingPiece]:
        return [piece for _, piece in self.drawn]

    def merge(self, other: "Sample") -> None:
        if other.threshold < self.threshold:
            self._thin(other.threshold)
        other._thin(self.threshold)
        self.drawn += other.drawn
        if (fullness := self._fullness()) > MAX_SAMPLE_GROWTH:
            self._thin(self.threshold / fullness)

    def _fullness(self) -> float:
        tables = [piece.features.table for piece in self.pieces]
        rows, size = sum(map(len, tables)), sum(table.nbytes for table in tables)
        return float(max(rows / SAMPLE_ROWS, size / SAMPLE_BYTES, 1e-9))

    def _thin(self, threshold: float) -> None:
        self.threshold, kept = threshold, ((n < threshold, n, piece) for n, piece in self.drawn)
        self.drawn = [(n[rows], piece.filter(rows)) for rows, n, piece in kept if rows.any()]
