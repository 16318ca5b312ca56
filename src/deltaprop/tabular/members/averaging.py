"""The weighted mean of networks' outputs, in NumPy and in ONNX."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Engine
from deltaprop.maths.layers import Architecture
from deltaprop.modelfile.network import StoredNetwork

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

Networks: TypeAlias = Iterable[tuple[float, StoredNetwork]]
"""Each network comes with its share of the mean."""


def equally(networks: Sequence[StoredNetwork]) -> Networks:
    return [(1 / len(networks), network) for network in networks]


def mean_output(networks: Networks, rows: Array, engine: str, threads: int | None) -> Array:
    total: Any = 0.0
    for share, network in networks:
        predictor = _engine(network.architecture, rows.dtype, engine, threads)
        total += np.float64(share) * predictor.predict(network.parameters, rows)
    return np.asarray(total)


@lru_cache(maxsize=256)
def _engine(
    architecture: Architecture, dtype: np.dtype[Any], engine: str, threads: int | None
) -> Engine:
    return make_engine(architecture, dtype, engine, threads)


def export_mean_output(graph: "Graph", networks: Networks, rows: str) -> str:
    from deltaprop.onnx.network import layers

    total = ""
    for share, network in networks:
        outputs = layers(graph, network.architecture, network.parameters, rows)
        term = graph("Mul", graph.cast(outputs, np.float64), share)
        total = graph("Add", total, term) if total else term
    return total
