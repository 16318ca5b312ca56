"""Prediction with a 16-64-64-1 network in float32, beside scikit-learn and ONNX Runtime."""

import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from cases import WORKLOADS
from libraries import estimator
from workers import Worker, cores

CASE = replace(WORKLOADS[1], rows=100_000, epochs=1, batch=200)
_ready: dict[str, Any] = {}


def onnx_runtime(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The plainest graph, which ONNX Runtime fuses best."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []
    for l, (w, b) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        constants += [numpy_helper.from_array(w, f"w{l}"), numpy_helper.from_array(b, f"b{l}")]
        nodes += [
            helper.make_node("Gemm", [f"x{l}", f"w{l}", f"b{l}"], [f"z{l}"]),
            helper.make_node("Relu", [f"z{l}"], [f"x{l + 1}"]),
        ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x0", 16), (f"z{l}", 1))
    ]
    graph = helper.make_graph(nodes[:-1], "mlp", ends[0], ends[1], constants)
    saved = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(cores())
    session = onnxruntime.InferenceSession(saved.SerializeToString(), options)
    return lambda rows: session.run(None, {"x0": rows})[0]


def prepare(library: str) -> float:
    from sklearn import neural_network

    import deltaprop

    X, y = CASE.data()
    model = estimator(neural_network if library == "scikit-learn" else deltaprop, CASE).fit(X, y)
    _ready.update(X=X, predict=onnx_runtime(model) if library == "ONNX Runtime" else model.predict)
    return float(np.abs(_ready["predict"](X)).mean())


def seconds(rows: int, calls: int) -> float:
    predict, X = _ready["predict"], _ready["X"][:rows]
    return timeit.timeit(lambda: predict(X), number=calls) / calls


def main() -> None:
    workers = {name: Worker(len(cores())) for name in ("deltaprop", "scikit-learn", "ONNX Runtime")}
    checks = [worker(prepare, name) for name, worker in workers.items()]
    one, many = (
        np.median(
            [[worker(seconds, *size) for worker in workers.values()] for _ in range(7)], axis=0
        )
        for size in ((1, 2000), (100_000, 5))
    )
    print(
        "| library | one row, µs | 100,000 rows, ms | mean size of the output |\n|---|---|---|---|"
    )
    for name, single, bulk, check in zip(workers, one, many, checks, strict=True):
        print(f"| {name} | {single * 1e6:.1f} | {bulk * 1e3:.1f} | {check:.3f} |")


if __name__ == "__main__":
    main()
