"""Dask DataFrames: recognised without importing Dask, and worked on a partition at a time."""

import math
import pickle
import sys
import tempfile
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.context import Conventions
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.frames import as_table, names_of
from deltaprop.readers.options import Origin
from deltaprop.tabular.data.roles import FrameColumns, RoleArguments, Roles
from deltaprop.tabular.data.sample import MAX_SAMPLE_GROWTH
from deltaprop.tabular.data.source import Result, TargetReader, TrainingData, TrainingPiece

SAMPLE_SURPLUS, MIN_PARTITION_SAMPLE_SHARE = 4, 0.01
"""Partitions differ in size, so each may fill more of the sample than its even share."""


def is_dask_frame(X: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame)


def _current_client() -> Any:
    module = sys.modules.get("distributed")
    try:
        return module and module.get_client()
    except ValueError:
        return None


def split_target(X: Any, y: Any) -> tuple[Any, Any]:
    """If y names a column, return X without that column, and the column."""
    if not isinstance(y, str):
        return X, y
    if y not in X.columns:
        raise InputError(f"The target {y!r} is not a column of X.")
    return X.drop(columns=y), X[y]


@final
class Partitions(TrainingData):
    """With no cluster, the partitions are streamed through this process. y may name a column."""

    def __init__(
        self, X: Any, y: Any, read_y: TargetReader, given: RoleArguments, conventions: Conventions
    ) -> None:
        from dask.delayed import delayed

        if not all(isinstance(each, str | None) for each in (given.time, given.exposure)):
            raise InputError("With a Dask DataFrame, time= and exposure= must name a column.")
        self.origin = Origin(y if isinstance(y, str) else None)
        X, y = split_target(X, y)
        if getattr(y, "npartitions", None) != X.npartitions:
            raise InputError(
                "With a Dask DataFrame, y must name one of its columns, or be a Dask Series or "
                "DataFrame with the same partitions."
            )
        names, self.named = names_of(list(X.columns))
        self.roles = Roles.resolve(given, FrameColumns(names))
        self.conventions, self.client = conventions, _current_client()
        share = max(SAMPLE_SURPLUS / X.npartitions, MIN_PARTITION_SAMPLE_SHARE)
        self.sample_share = min(share, MAX_SAMPLE_GROWTH)
        read = delayed(partial(_training_piece, read_y))
        self.delayed = [read(number, *pair) for number, pair in enumerate(_pairs(X, y))]
        # All are computed at once. One at a time, a merge or a shuffle would be redone for each.
        if self.client:
            self.delayed = self.client.persist(self.delayed)
        else:
            self._spill = _Spill(self.delayed)

    def pieces(self) -> Iterator[TrainingPiece]:
        return self._spill.pieces()

    def map(self, function: Callable[[TrainingPiece], Result]) -> Iterator[Result]:
        """On a cluster, this also forgets the partitions that turn out to be empty."""
        from dask.delayed import delayed

        if not self.client:
            yield from super().map(function)
            return
        apply = delayed(partial(_unless_empty, function))
        futures, filled = deque(self.client.compute([*map(apply, self.delayed)])), []
        for piece in self.delayed:
            if result := futures.popleft().result():
                filled.append(piece)
                yield result
        self.delayed = filled


@final
class _Spill:
    """Computes pieces in one go, into a temporary file that has no name."""

    def __init__(self, pieces: list[Any]) -> None:
        from dask.delayed import delayed

        self._file, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        def written(piece: TrainingPiece | None) -> int | None:
            with lock:
                start = self._file.tell()
                pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
            return start if piece else None

        write = delayed(written, name=f"spill-{uuid.uuid4().hex}", pure=False)
        self._starts = delayed([*map(write, pieces)]).compute(scheduler="threads")

    def pieces(self) -> Iterator[TrainingPiece]:
        for start in (each for each in self._starts if each is not None):
            self._file.seek(start)
            yield pickle.load(self._file)


def _pairs(X: Any, y: Any) -> Iterable[tuple[Any, Any]]:
    """Return the partitions of X and y, delayed.

    In one frame, only their own columns are read. Dask's optimiser would also merge partitions.
    """
    from dask.delayed import delayed

    outputs = {"\0y": y} if y.ndim == 1 else {f"\0{i}": y[name] for i, name in enumerate(y.columns)}
    # Frames of different origins would be aligned by their index, where rows go by their order.
    with suppress(ValueError):
        if type((both := X.assign(**outputs)).expr) is type(X.assign(**{"\0y": 0}).expr):
            split = delayed(partial(_split, list(outputs), y.ndim), nout=2)
            return map(split, both.simplify().to_delayed(optimize_graph=False))
    return zip(*(each.to_delayed(optimize_graph=False) for each in (X, y)), strict=True)


def _split(outputs: list[str], dimensions: int, both: Any) -> tuple[Any, Any]:
    return both.drop(columns=outputs), both[outputs if dimensions == 2 else outputs[0]]


def _training_piece(read_y: TargetReader, number: int, X: Any, y: Any) -> TrainingPiece | None:
    table, name = as_table(X)[0], f"y (partition {number})"
    if not X.index.equals(y.index):
        raise InputError(f"The rows of {name} are not those of X, in the same order.")
    if not len(y):
        return None
    # A slice would carry its whole frame's buffers along.
    return TrainingPiece(Piece.of_frame(table.take(np.arange(len(y))), number), read_y(name, y))


def _unless_empty(function: Callable[[TrainingPiece], Any], piece: TrainingPiece | None) -> Any:
    return function(piece) if piece else None


def computed_together(*columns: Any) -> list[Any]:
    """Compute them in one unoptimised graph, since a shuffle orders its rows anew each time.

    What is not a Dask Series or DataFrame is passed through.
    """
    from dask.base import compute

    lazy = [i for i, each in enumerate(columns) if hasattr(each, "divisions")]
    delayed = [columns[i].to_delayed(optimize_graph=False) for i in lazy]
    pieces = compute(*delayed)  # type: ignore[no-untyped-call]
    whole = dict(zip(lazy, map(np.concatenate, pieces), strict=True))
    return [whole.get(i, each) for i, each in enumerate(columns)]


def lazily(X: Any, predict: Callable[[Any], Array], columns: list[Any] | None) -> Any:
    """Return the predictions as a Dask Series or DataFrame with the index of X."""
    from dask.dataframe.dispatch import make_meta
    from dask.delayed import delayed

    meta = _labelled(make_meta(X), predict, columns)  # type: ignore[no-untyped-call]
    return X.map_partitions(_labelled, delayed(predict, traverse=False), columns, meta=meta)


def _labelled(partition: Any, predict: Callable[[Any], Array], columns: list[Any] | None) -> Any:
    import pandas as pd

    result = predict(partition)
    if result.ndim == 1:
        return pd.Series(
            result,
            partition.index,
            dtype=result.dtype if result.dtype.kind not in "UO" else object,
            name="prediction",
        )
    return pd.DataFrame(
        result.reshape(len(result), math.prod(result.shape[1:])), partition.index, columns
    )
