"""Prediction in float32, beside scikit-learn and ONNX Runtime."""

import timeit
from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import numpy as np
from cases import WORKLOADS, Case
from libraries import estimator
from workers import Worker, cores

CASE = replace(WORKLOADS[1], rows=100_000, epochs=1, batch=200)
OTHER_SIZES = [(54, 100, 1), (784, 512, 256, 1), (54, 2048, 2048, 1)]
OTHER_ROWS = [1, 16, 256, 4096]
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
        for name, width in (("x0", model.n_features_in_), (f"z{l}", 1))
    ]
    graph = helper.make_graph(nodes[:-1], "mlp", ends[0], ends[1], constants)
    saved = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(cores())
    session = onnxruntime.InferenceSession(saved.SerializeToString(), options)
    return lambda rows: session.run(None, {"x0": rows})[0]


def prepare(library: str, case: Case) -> float:
    from sklearn import neural_network

    import deltaprop

    X, y = case.data()
    model = estimator(neural_network if library == "scikit-learn" else deltaprop, case).fit(X, y)
    _ready.update(X=X, predict=onnx_runtime(model) if library == "ONNX Runtime" else model.predict)
    return float(np.abs(_ready["predict"](X)).mean())


def seconds(rows: int, calls: int) -> float:
    predict, X = _ready["predict"], _ready["X"][:rows]
    return timeit.timeit(lambda: predict(X), number=calls) / calls


def medians(workers: dict[str, Worker], rows: int, calls: int) -> np.ndarray:
    return np.median(
        [[worker(seconds, rows, calls) for worker in workers.values()] for _ in range(7)], axis=0
    )


def other_shapes(workers: dict[str, Worker]) -> None:
    print(
        "\n| layers | rows | our µs | over scikit-learn | over ONNX Runtime |\n" + "|---" * 5 + "|"
    )
    leads = []
    for sizes in OTHER_SIZES:
        case = replace(CASE, sizes=sizes, rows=max(OTHER_ROWS))
        for name, worker in workers.items():
            worker(prepare, name, case)
        for rows in OTHER_ROWS:
            calls = int(np.clip(0.05 / workers["deltaprop"](seconds, rows, 3), 2, 1000))
            ours, *peers = medians(workers, rows, calls)
            leads.append(peers[-1] / ours)
            print(
                f"| {'-'.join(map(str, sizes))} | {rows:,} | {ours * 1e6:,.1f} | "
                + " | ".join(f"{peer / ours:.2f}×" for peer in peers)
                + " |",
                flush=True,
            )
    print(f"\nOver ONNX Runtime: {geometric_mean(leads):.2f}× in geometric mean.")


def main() -> None:
    workers = {name: Worker(len(cores())) for name in ("deltaprop", "scikit-learn", "ONNX Runtime")}
    checks = [worker(prepare, name, CASE) for name, worker in workers.items()]
    one, many = medians(workers, 1, 2000), medians(workers, 100_000, 5)
    print(
        "| library | one row, µs | 100,000 rows, ms | mean size of the output |\n|---|---|---|---|"
    )
    for name, single, bulk, check in zip(workers, one, many, checks, strict=True):
        print(f"| {name} | {single * 1e6:.1f} | {bulk * 1e3:.1f} | {check:.3f} |")
    other_shapes(workers)


if __name__ == "__main__":
    main()
