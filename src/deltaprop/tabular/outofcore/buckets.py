"""Shuffles data of any length in one pass, by scattering its encoded rows into buckets.

Every bucket gets an even share of every piece, so each is a fair sample of the whole, even if the
data was sorted. One bucket at a time is the shuffle buffer.
"""

from dataclasses import dataclass
from typing import BinaryIO, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.source import TrainingPiece
from deltaprop.tabular.features.duplicates import MAX_DUPLICATES, row_hashes
from deltaprop.tabular.features.folds import DEFAULT_FOLDS
from deltaprop.tabular.objectives.objective import Objective

BUCKET_BYTES = 32 << 20
"""One bucket is in memory at a time. This size shuffles well, and keeps the memory small."""
MAX_HELD_OUT_SAMPLE = 20_000
"""So many held-out rows give a steady score, and leave nearly all the data for training."""


@final
@dataclass(frozen=True)
class HoldOut:
    """Holds rows out by their contents, which keeps duplicates together, or else by position."""

    spacing: int
    """One row in so many is held out."""
    hashed: list[int]
    """These features are a row's contents. If there are none, its position decides."""
    seed: int

    @classmethod
    def of(cls, rows: int, width: int, hashed: list[int], seed: int) -> "HoldOut":
        most = min(MAX_HELD_OUT_SAMPLE, BUCKET_BYTES // (4 * width + 4))
        return cls(max(DEFAULT_FOLDS, -(-rows // most)), hashed, seed)

    def hashes(self, inputs: Array) -> Array:
        if not self.hashed:
            return np.zeros(len(inputs), np.uint64)
        return row_hashes(inputs[:, self.hashed])

    def takes(self, hashes: Array) -> Array:
        return np.asarray((hashes + np.uint64(self.seed)) % np.uint64(self.spacing) == 0)

    def rows(self, hashes: Array, first_row: int) -> Array:
        """Mark a piece's held-out rows. Very common rows, and the first, go by position."""
        _, indices, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        numbers = first_row + np.arange(len(hashes))
        by_position = (counts[indices] > MAX_DUPLICATES) | (numbers == 0) | (not self.hashed)
        return np.where(by_position, numbers % self.spacing == 0, self.takes(hashes))


@final
@dataclass(frozen=True)
class BucketLayout:
    """A record is a float32 row: the cells, then the target, then a weight if there is one."""

    rows: int
    cells: int
    outputs: int
    labelled: bool
    weighted: bool
    hold_out: HoldOut
    lanes: int = 1
    """The number of buckets is a multiple of this."""
    held: int | None = None
    """This is the number of held-out rows, once that is known."""

    @property
    def width(self) -> int:
        return self.cells + (1 if self.labelled else self.outputs) + self.weighted

    @property
    def seed(self) -> int:
        return self.hold_out.seed

    @property
    def training_rows(self) -> int:
        return self._trained_before(self.rows) if self.held is None else self.rows - self.held

    @property
    def buckets(self) -> int:
        size = self._trained_before(self.rows) * self.width * 4
        return self.lanes * -(-size // (BUCKET_BYTES * self.lanes))

    def scatter(
        self, samples: Samples, hashes: Array, first_row: int, shares: int = 0
    ) -> list[Array]:
        """Return a piece's records for each bucket, or in `shares`, and then the held-out ones."""
        count = len(samples.targets)
        arrays = [each.astype(np.float32, copy=False) for each in samples if each is not None]
        records = np.column_stack(arrays)
        order = np.random.default_rng([self.seed, first_row]).permutation(count)
        held = self.hold_out.rows(hashes, first_row)[order]
        trained, buckets = order[~held], shares or self.buckets
        first = self._trained_before(first_row)
        by_bucket = [trained[(bucket - first) % buckets :: buckets] for bucket in range(buckets)]
        return [records[rows] for rows in (*by_bucket, order[held])]

    def samples(self, records: Array) -> Samples:
        records = np.require(records, requirements="A")  # They may have come over a network.
        targets = records[:, self.cells : self.width - self.weighted]
        weights = records[:, -1].astype(np.float64) if self.weighted else None
        targets = targets[:, 0].astype(np.int32) if self.labelled else targets
        return Samples(records[:, : self.cells], targets, weights)

    def _trained_before(self, row: int) -> int:
        return row + -row // self.hold_out.spacing


@final
@dataclass(frozen=True)
class Scatterer:
    """Turns a piece into records for the buckets. Each worker gets one."""

    schema: Schema
    objective: Objective
    layout: BucketLayout
    hashes: Array
    """These are the sorted hashes of the rows that the target encodings were learned from."""
    out_of_fold: Array
    """Those rows get these encodings instead, which do not know their own targets."""

    def __call__(self, piece: TrainingPiece, first_row: int, shares: int = 0) -> list[Array]:
        samples = self.objective.samples(*self.schema.read(piece))
        hashes = self.layout.hold_out.hashes(samples.inputs)
        if len(self.hashes):
            found = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
            rows = np.flatnonzero(self.hashes[found] == hashes)
            indices = np.concatenate(self.schema.encoder.target_encoding_indices)
            samples.inputs[rows[:, None], indices] = self.out_of_fold[found[rows]]
        return self.layout.scatter(samples, hashes, first_row, shares)


@final
class DiskBuckets:
    """The buckets lie side by side in one file, since each one's size is bounded beforehand."""

    def __init__(self, layout: BucketLayout, file: BinaryIO, pieces: int) -> None:
        self._layout, self._file = layout, file
        # A piece may give a bucket one row more than its share. Unused room costs nothing.
        self._room = (layout.rows // layout.buckets + pieces) * layout.width * 4
        self._sizes = [0] * layout.buckets
        self._loaded: tuple[int, Array] | None = None

    def append(self, shares: list[Array]) -> None:
        for bucket, records in enumerate(shares):
            self._file.seek(bucket * self._room + self._sizes[bucket])
            self._sizes[bucket] += self._file.write(records.tobytes())

    def load(self, bucket: int) -> Array:
        if not self._loaded or self._loaded[0] != bucket:
            self._loaded = None
            self._file.seek(bucket * self._room)
            records = np.frombuffer(self._file.read(self._sizes[bucket]), np.float32)
            self._loaded = bucket, records.reshape(-1, self._layout.width)
        return self._loaded[1]
