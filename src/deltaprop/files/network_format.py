"""Networks and class labels, as JSON and tensors."""

from itertools import pairwise
from typing import Any

import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.files.container import Json, Tensors, tensor
from deltaprop.maths.activations import Activation, BuiltIn, named
from deltaprop.maths.embedding import Embedding
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import Loss, loss_for

EMBEDDING_ARRAYS = ("scales", "slopes", "rises", "levels")


def built_in(h: Activation) -> BuiltIn:
    if not isinstance(h, BuiltIn):
        raise ValueError(
            f"The activation {h} is your own code, which a file cannot hold. "
            "Use pickle for such a model."
        )
    return h


def _names(depth: int, embedded: bool) -> list[str]:
    """In the order of `Parameters.arrays`."""
    counts = {"weights": depth, "biases": depth, "blends": (depth - 1) * embedded}
    layered = [f"{group}.{layer}" for group, count in counts.items() for layer in range(count)]
    return layered + list(EMBEDDING_ARRAYS) * embedded


def store_network(
    net: Architecture, parameters: Parameters, tensors: Tensors, prefix: str = ""
) -> Json:
    for name, array in zip(
        _names(len(net.activations), bool(net.embedding)), parameters.arrays, strict=True
    ):
        checks.finite(name, array)
        tensors[prefix + name] = array
    embedding = net.embedding
    return {
        "sizes": net.sizes,
        "activations": [{"name": h.name, "leak": h.leak} for h in map(built_in, net.activations)],
        "loss": {"name": net.loss.name, "parameter": net.loss.parameter, "floor": net.loss.floor},
        "embedding": embedding
        and {
            "direct": embedding.direct,
            "curves": embedding.curves,
            "categories": embedding.categories,
        },
    }


def restore_network(
    saved: Json, tensors: Tensors, prefix: str = ""
) -> tuple[Architecture, Parameters]:
    sizes = tuple(checks.integer("sizes", size) for size in saved["sizes"])
    activations = tuple(
        named(h["name"], checks.number("leak", h["leak"], "(-inf, inf)"))
        for h in saved["activations"]
    )
    name = loss_for(activations[-1], saved["loss"]["name"], 1.0, 0.5).name
    loss = Loss(name, float(saved["loss"]["parameter"]), float(saved["loss"]["floor"]))
    shapes: list[tuple[int, ...]] = [pair[::-1] for pair in pairwise(sizes)] + [
        (size,) for size in sizes[1:]
    ]
    embedding, depth = None, len(activations)
    if (parts := saved["embedding"]) is not None:
        curves = tuple(checks.integer("curves", knots, 2) for knots in parts["curves"])
        categories = tuple(checks.integer("categories", levels) for levels in parts["categories"])
        embedding = Embedding(checks.integer("direct", parts["direct"], 0), curves, categories)
        if embedding.outputs != sizes[0]:
            raise ValueError("the embedding does not fit the first layer")
        shapes += [(size,) for size in sizes[1:-1]] + embedding.shapes
    dtype = np.float32 if tensors[prefix + "weights.0"].dtype == np.float32 else np.float64
    arrays = [
        tensor(tensors, prefix + name, shape, dtype)
        for name, shape in zip(_names(depth, bool(embedding)), shapes, strict=True)
    ]
    parameters = Parameters(
        arrays[:depth], arrays[depth : 2 * depth], arrays[2 * depth : -4], arrays[2 * depth :][-4:]
    )
    return Architecture(sizes, activations, loss, embedding), parameters


def store_labels(labels: Array) -> Json:
    values = [each.item() if isinstance(each, np.generic) else each for each in labels.tolist()]
    if labels.dtype.kind not in "UObiuf" or not all(
        isinstance(each, str | int | float) for each in values
    ):
        raise ValueError(
            f"A file can hold labels that are text, numbers or booleans, but not {labels[:1]!r}."
        )
    return {"dtype": "str" if labels.dtype.kind == "U" else labels.dtype.name, "values": values}


def restore_labels(saved: Json) -> Array:
    dtype: np.dtype[Any] = np.dtype(saved["dtype"])
    if (
        dtype.kind not in "UObiuf"
        or dtype.itemsize > 16
        or not all(isinstance(each, str | int | float) for each in saved["values"])
    ):
        raise ValueError("the labels are not text or numbers")
    return np.array(list(saved["values"]), saved["dtype"])
