"""Dask DataFrames: recognised without importing Dask, and worked on a partition at a time."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from deltaprop.arrays import Array


def is_dask_frame(X: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame)


def current_client() -> Any:
    module = sys.modules.get("distributed")
    try:
        return module and module.get_client()
    except ValueError:
        return None


def apart(X: Any, y: Any) -> tuple[Any, Any]:
    """If y names a column, X without it and that column."""
    if not isinstance(y, str):
        return X, y
    if y not in X.columns:
        raise ValueError(f"The target {y!r} is not a column of X.")
    return X.drop(columns=y), X[y]


def partitions_with_target(X: Any, y: Any) -> tuple[list[object], list[tuple[Any, Any]]]:
    """The names of X's columns, and a delayed X and y for each partition. y may name a column."""
    X, y = apart(X, y)
    if getattr(y, "npartitions", None) != X.npartitions:
        raise ValueError(
            "With a Dask DataFrame, y must name one of its columns, or be a Dask Series or "
            "DataFrame with the same partitions."
        )
    # Dask's optimiser merges partitions when few columns are read, so y's would not be X's.
    parts = (each.to_delayed(optimize_graph=False) for each in (X, y))
    return list(X.columns), list(zip(*parts, strict=True))


def computed_together(*columns: Any) -> list[Any]:
    """In one unoptimised graph, because a shuffle or a merge orders its rows anew each time.

    What is not a Dask Series or DataFrame is passed through.
    """
    from dask.base import compute

    lazy = [i for i, each in enumerate(columns) if hasattr(each, "divisions")]
    delayed = [columns[i].to_delayed(optimize_graph=False) for i in lazy]
    parts = compute(*delayed)  # type: ignore[no-untyped-call]
    whole = dict(zip(lazy, map(np.concatenate, parts), strict=True))
    return [whole.get(i, each) for i, each in enumerate(columns)]


def lazily(X: Any, predict: Callable[[Any], Array], columns: list[Any] | None) -> Any:
    """A Dask Series or DataFrame with the index of X."""
    from dask.delayed import delayed

    meta = _labelled(X._meta, predict, columns)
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
