"""Moves weights between a `Network` and scikit-learn or PyTorch."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from deltaprop.maths.activations import BuiltIn, named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import loss_for
from deltaprop.network.description import read_parameters, sizes_of

_MODULES = {
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "gelu": "GELU",
    "silu": "SiLU",
    "softmax": "Softmax",
}
_IDLE = ("Identity", "Dropout", "Flatten")
"""These do nothing to rows of numbers, once training is over."""


def _parts(
    weights: list[Any], biases: list[Any], functions: list[BuiltIn]
) -> tuple[Architecture, Parameters]:
    parameters = read_parameters(weights, biases)
    loss = loss_for(functions[-1], None, 1.0, 0.5)
    return Architecture(tuple(sizes_of(parameters)), tuple(functions), loss), parameters


def of_sklearn(mlp: Any) -> tuple[Architecture, Parameters]:
    if hasattr(mlp, "steps") or not hasattr(mlp, "hidden_layer_sizes"):
        raise TypeError(
            f"Expected a fitted MLPClassifier or MLPRegressor, got {type(mlp).__name__}. "
            "A Network holds no preprocessing, so give the MLP itself."
        )
    if not hasattr(mlp, "coefs_"):
        raise ValueError(f"This {type(mlp).__name__} has no weights yet. Fit it first.")
    functions = [named(mlp.activation)] * (len(mlp.coefs_) - 1) + [named(mlp.out_activation_)]
    return _parts([np.transpose(w) for w in mlp.coefs_], list(mlp.intercepts_), functions)


def seed_of(mlp: Any) -> int | None:
    """A network that is made of a seeded estimator is seeded too."""
    seed = getattr(mlp, "random_state", None)
    return int(seed) if isinstance(seed, int | np.integer) else None


def _kind(module: Any) -> str:
    """A subclass of the user's may do anything, so it keeps its full name."""
    kind = type(module)
    own = kind.__module__.startswith("torch.nn.")
    return kind.__name__ if own else f"{kind.__module__}.{kind.__name__}"


def _modules(module: Any) -> Iterator[Any]:
    if _kind(module) == "Sequential":
        yield from (each for child in module for each in _modules(child))
    elif _kind(module) not in _IDLE:
        yield module


def of_torch(sequential: Any) -> tuple[Architecture, Parameters]:
    weights, biases, functions = [], [], list[BuiltIn]()
    names = {kind: name for name, kind in _MODULES.items()}
    for module in _modules(sequential):
        if (kind := _kind(module)) == "Linear":
            weights.append(np.array(module.weight.tolist()))
            biases.append([0] * len(weights[-1]) if module.bias is None else module.bias.tolist())
            functions.append(named("linear"))
        elif kind not in names:
            known = ", ".join(["Sequential", "Linear", *names, *_IDLE])
            raise ValueError(f"A Network has no equivalent of {kind}. It supports {known}.")
        elif not functions or functions[-1].name != "linear":
            raise ValueError(f"In a Network, {kind} must come straight after a Linear.")
        elif getattr(module, "approximate", "none") != "none" or getattr(module, "dim", 1) == 0:
            raise ValueError(f"A Network has no equivalent of {module}.")
        else:
            functions[-1] = named(names[kind], getattr(module, "negative_slope", 0.01))
    if not functions or any(each.name == "softmax" for each in functions[:-1]):
        raise ValueError("A Network needs a Linear layer, and has Softmax only at its end.")
    return _parts(weights, biases, functions)


def as_torch(net: Architecture, parameters: Parameters) -> Any:
    import torch

    layers = []
    for layer, (h, sizes) in enumerate(zip(net.activations, pairwise(net.sizes), strict=True)):
        if not isinstance(h, BuiltIn) or h.name not in (*_MODULES, "linear"):
            raise ValueError(f"PyTorch has no module for {h}, the activation of layer {layer + 1}.")
        layers.append(
            linear := torch.nn.utils.skip_init(torch.nn.Linear, *sizes, dtype=torch.float64)
        )
        linear.weight.data = torch.tensor(parameters.weights[layer])
        linear.bias.data = torch.tensor(parameters.biases[layer])
        if h.name != "linear":
            arguments: Any = {"leaky_relu": [h.leak], "softmax": [-1]}.get(h.name, [])
            layers.append(getattr(torch.nn, _MODULES[h.name])(*arguments))
    return torch.nn.Sequential(*layers)
