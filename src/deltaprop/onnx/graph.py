"""Builds an ONNX graph node by node."""

import json
import math
from typing import Any, final

import numpy as np

import deltaprop
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike, replacing
from deltaprop.labels import label_array
from deltaprop.modelfile.values import Labels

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

    PADDING = "\0\0"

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
        self._types: list[Any] = []
        self._metadata: dict[str, str] = {}

    def __call__(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = self._fresh(f"{operator}.{len(self._nodes)}")
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_type(dtype))

    def ranks(self, values: str, knots: Array) -> str:
        """How many of the sorted knots each of (rows, 1) values has reached.

        It finds their block first, which takes the root of the comparisons.
        """
        size = math.isqrt(len(knots)) + 1
        blocks = np.full((len(knots) // size + 1, size), np.inf, knots.dtype)
        blocks.flat[: len(knots)] = knots

        def reached(limits: Any) -> str:
            return self(
                "ReduceSum", self.cast(self("GreaterOrEqual", values, limits), np.int32), [1]
            )

        block = self("Min", reached(blocks[:, -1]), np.int32(len(blocks) - 1))
        within = reached(self("Gather", blocks, self("Squeeze", block, [1])))
        return self(
            "Min", self("Add", self("Mul", block, np.int32(size)), within), np.int32(len(knots))
        )

    def look_up(self, values: str, keys: Array, codes: Array) -> str:
        """The code of the sorted key that each value equals, or 0."""
        found = self.ranks(values, keys)
        equal = self("Equal", self("Gather", np.append(keys[:1], keys), found), values)
        return self("Where", equal, self("Gather", np.append([0], codes), found), 0)

    def labels(
        self, values: str, numbers: dict[str, int] | dict[int, int], default: int = 0
    ) -> str:
        """The number of each string or whole number."""
        keys = "keys_strings" if isinstance(next(iter(numbers)), str) else "keys_int64s"
        table: Any = {keys: list(numbers), "values_int64s": list(numbers.values())}
        return self("LabelEncoder", values, domain="ai.onnx.ml", default_int64=default, **table)

    def tokens(self, texts: str, pattern: str, padding: str = PADDING) -> str:
        """Returns the pattern's matches in each of (rows, 1) strings, and then the padding."""
        tokens = self(
            "Tokenizer",
            self("Squeeze", texts, [1]),
            domain="com.microsoft",
            tokenexp=pattern,
            mark=0,
            mincharnum=1,
            pad_value=padding,
        )
        # The checker cannot infer the type of an operator from outside the standard.
        self._types.append(helper.make_tensor_value_info(tokens, _type(object), [None, None]))
        return tokens

    def with_spare_row(self, texts: str) -> str:
        """Appends a row that has a token, since the operators for text fail if no row has one."""
        return self("Concat", texts, np.array([["a"]], object), axis=0)

    def without_spare_row(self, values: str) -> str:
        return self("Slice", values, [0], [-1], [0])

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        name = self._fresh(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _type(dtype), ["rows", *widths]))

    def interpolate(self, values: str, knots: Array, heights: Array) -> str:
        """As `np.interp`, for a (rows, 1) input."""
        found, within = self.ranks(values, knots), self("Clip", values, knots[0], knots[-1])
        start, height = (
            self("Gather", np.append(each[0], each), found) for each in (knots, heights)
        )
        width, rise = (
            self("Gather", np.r_[pad, np.diff(each), pad], found)
            for each, pad in ((knots, 1), (heights, 0))
        )
        return self(
            "Add", height, self("Mul", rise, self("Div", self("Sub", within, start), width))
        )

    def quantities(self, values: str, dtype: Any, outputs: int, name: str = "prediction") -> None:
        """Shaped as the estimators' predictions are."""
        if outputs == 1:
            self.output(name, self("Squeeze", values, [1]), dtype)
        else:
            self.output(name, values, dtype, outputs)

    def classes(
        self,
        probabilities: str,
        dtype: Any,
        labels: Array,
        threshold: float | None = None,
        positive: int | None = None,
    ) -> None:
        """With a threshold, the `positive` class is chosen from that probability on."""
        table = label_array(names := Labels(labels).values())
        self._metadata["classes"] = json.dumps(names, ensure_ascii=False)
        chosen = self("ArgMax", probabilities, axis=1, keepdims=0)
        if threshold is not None and positive is not None:
            self._metadata["threshold"] = repr(threshold)
            self._metadata["pos_label"] = json.dumps(names[positive], ensure_ascii=False)
            given = self("Gather", probabilities, positive, axis=1)
            is_second = self("GreaterOrEqual" if positive else "Less", given, threshold)
            chosen = self.cast(is_second, np.int64)
        self.output("prediction", self("Gather", table, chosen), table.dtype)
        self.output("probabilities", probabilities, dtype, len(labels))

    def save(self, path: PathLike) -> None:
        graph = helper.make_graph(
            self._nodes,
            "deltaprop",
            self._inputs,
            self._outputs,
            self._constants,
            value_info=self._types,
        )
        versions = {"": 18, "ai.onnx.ml": 3, "com.microsoft": 1}
        domains = sorted({"", *(node.domain for node in self._nodes)})
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(domain, versions[domain]) for domain in domains],
            ir_version=8,
            producer_name="deltaprop",
            producer_version=deltaprop.__version__,
        )
        helper.set_model_props(model, self._metadata)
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
