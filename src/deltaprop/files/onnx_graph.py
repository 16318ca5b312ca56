"""Builds ONNX graphs, and a network's layers in one."""

from typing import Any, final

import numpy as np

import deltaprop
from deltaprop.arrays import Array
from deltaprop.files.atomic import PathLike, replacing
from deltaprop.files.network_format import built_in, store_labels
from deltaprop.maths.activations import BuiltIn
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.target import label_array

try:
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "Export to ONNX needs the `onnx` extra: pip install onnx", name="onnx"
    ) from error


def _type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@final
class Graph:
    """`graph("Add", a, b)` adds a node and gives its output's name. Arrays become constants."""

    def __init__(self, inputs: dict[str, tuple[Any, int]]) -> None:
        """Each input's dtype and width."""
        self._inputs = [
            helper.make_tensor_value_info(name, _type(dtype), ["rows", width])
            for name, (dtype, width) in inputs.items()
        ]
        self._taken = set(inputs)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = self._fresh(f"{operator}.{len(self._nodes)}")
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_type(dtype))

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        name = self._fresh(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _type(dtype), ["rows", *widths]))

    def quantities(self, values: str, dtype: Any, outputs: int) -> None:
        """The prediction, shaped as the estimators' is."""
        if outputs == 1:
            self.output("prediction", self("Squeeze", values, [1]), dtype)
        else:
            self.output("prediction", values, dtype, outputs)

    def classes(self, probabilities: str, dtype: Any, labels: Array) -> None:
        table = label_array(store_labels(labels)["values"])
        self.output(
            "prediction",
            self("Gather", table, self("ArgMax", probabilities, axis=1, keepdims=0)),
            table.dtype,
        )
        self.output("probabilities", probabilities, dtype, len(labels))

    def save(self, path: PathLike) -> None:
        graph = helper.make_graph(
            self._nodes, "deltaprop", self._inputs, self._outputs, self._constants
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)],
            ir_version=8,
            producer_name="deltaprop",
            producer_version=deltaprop.__version__,
        )
        with replacing(path) as file:
            file.write(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = self._fresh(f"constant.{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _fresh(self, name: str) -> str:
        while name in self._taken:  # A column may have any name.
            name += "_"
        self._taken.add(name)
        return name


def layers(graph: Graph, net: Architecture, parameters: Parameters, x: str) -> str:
    for l, h in enumerate(net.activations):
        z = graph("Gemm", x, parameters.weights[l], parameters.biases[l], transB=1)
        x = _activated(graph, built_in(h), z, parameters.dtype.type)
        if l < len(parameters.blends):
            x = graph("Add", z, graph("Mul", parameters.blends[l], graph("Sub", x, z)))
    return x


def plain_network(net: Architecture, parameters: Parameters) -> tuple[Graph, str]:
    """A graph with the one input x, and the name of the network's output."""
    graph = Graph({"x": (parameters.dtype, net.sizes[0])})
    return graph, layers(graph, net, parameters, "x")


def _activated(graph: Graph, h: BuiltIn, z: str, real: Any) -> str:
    if h.name == "leaky_relu":
        return graph(
            "Add", graph("Relu", z), graph("Mul", graph("Relu", graph("Neg", z)), real(-h.leak))
        )
    if h.name == "gelu":  # Runtimes have Erf for float32 alone.
        erf = graph.cast(
            graph("Erf", graph.cast(graph("Mul", z, real(0.5**0.5)), np.float32)), real
        )
        return graph("Mul", graph("Mul", z, real(0.5)), graph("Add", erf, real(1)))
    if h.name == "silu":
        return graph("Mul", z, graph("Sigmoid", z))
    if h.name == "sigmoid":  # ONNX Runtime's own loses the digits of a small probability.
        return graph(
            "Div",
            real(1),
            graph("Add", graph("Exp", graph("Min", graph("Neg", z), real(80))), real(1)),
        )
    return z if h.name == "linear" else graph(h.name.capitalize(), z)
