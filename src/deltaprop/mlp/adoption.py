"""Makes a fitted MLP estimator of a `Network`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from deltaprop.maths.activations import BuiltIn
from deltaprop.maths.layers import Parameters
from deltaprop.mlp import continuation
from deltaprop.mlp.prediction import current_network
from deltaprop.network.network import Network
from deltaprop.training.history import History

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP


def settings_of(net: Any, kind: str, losses: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """The settings of an estimator that goes on from it. Each output may have its `losses`."""
    if not isinstance(net, Network):
        raise TypeError(f"Expected a Network, got {type(net).__name__}.")
    if net.loss not in losses.get(net.output, ()):
        raise ValueError(
            f"An {kind} cannot have the output {net.output!r} with the loss {net.loss!r}. It has "
            + "; or ".join(f"{f!r} with {', '.join(map(repr, each))}" for f, each in losses.items())
            + "."
        )
    hidden = net._architecture.activations[:-1]
    leaks = {h.leak for h in hidden if isinstance(h, BuiltIn) and h.name == "leaky_relu"}
    if len(leaks) > 1:
        raise ValueError(f"An {kind} has one leaky_slope, but the network has {sorted(leaks)}.")
    names = [h.name if isinstance(h, BuiltIn) else h for h in hidden] or ["relu"]
    return {
        "hidden_layer_sizes": tuple(net.sizes[1:-1]),
        "activation": names[0] if len(set(names)) == 1 else names,
        "leaky_slope": min(leaks, default=0.01),
        "warm_start": True,
    }


def adopt(model: "BaseMLP", parameters: Parameters) -> None:
    model.coefs_ = [np.array(w.T) for w in parameters.weights]
    model.intercepts_ = [np.array(b) for b in parameters.biases]
    model.n_features_in_, model.n_outputs_ = len(model.coefs_[0]), len(model.intercepts_[-1])
    model.n_layers_ = len(model.coefs_) + 1
    model.out_activation_ = model._loss(model.n_outputs_, parameters.dtype)[0]
    net, _ = current_network(model)
    structure = continuation.structure_of(net.sizes[1:-1], net.activations[:-1])
    model._memory = continuation.restored(structure | {"loss": model.out_activation_}, 0, History())
