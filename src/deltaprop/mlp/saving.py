"""Saving, loading and exporting the MLP estimators."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from sklearn.base import is_classifier

from deltaprop.atomic import PathLike
from deltaprop.errors import InputError
from deltaprop.mlp import continuation
from deltaprop.mlp.prediction import current_network, gives_indicators, predicting_network
from deltaprop.mlp.settings import hidden_layers
from deltaprop.modelfile.envelope import Contents
from deltaprop.modelfile.generators import GeneratorState
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.modelfile.values import Labels, Values
from deltaprop.training.history import History

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP

_ATTRIBUTES: dict[str, Any] = {
    "out_activation_": str,
    "engine_": str,
    "precisions_": list[str],
    "n_iter_": int,
    "t_": int,
    "loss_": float,
    "best_loss_": float | None,
    "loss_curve_": list[float],
    "validation_scores_": list[float] | None,
    "validation_loss_curve_": list[float] | None,
    "best_validation_score_": float | None,
    "feature_names_in_": list[str],
    "_multilabel": bool,
    "_class_totals": list[float],
}


class _File(msgspec.Struct):
    network: StoredNetwork
    settings: Values
    attributes: Values
    labels: Labels | None
    split_state: GeneratorState | None = None


def save(model: "BaseMLP", path: PathLike) -> None:
    body = _File(
        StoredNetwork.of(*current_network(model)),
        Values(model.get_params(deep=False)),
        Values({name: getattr(model, name) for name in _ATTRIBUTES if hasattr(model, name)}),
        Labels(model.classes_) if is_classifier(model) else None,
        getattr(getattr(model, "_memory", None), "split_state", None),
    )
    Contents.of("MLPClassifier" if is_classifier(model) else "MLPRegressor", body).write(path)


def to_onnx(model: "BaseMLP", path: PathLike) -> None:
    from deltaprop.onnx.network import plain_network

    net, parameters = predicting_network(model)
    graph, output = plain_network(net, parameters)
    dtype, outputs = parameters.dtype, net.sizes[-1]
    if not is_classifier(model):
        graph.quantities(output, dtype, outputs)
    elif outputs > 1 and gives_indicators(model):
        graph.output(
            "prediction",
            graph.cast(graph("Greater", output, dtype.type(0.5)), np.int64),
            np.int64,
            outputs,
        )
        graph.output("probabilities", output, dtype, outputs)
    else:
        if len(model.classes_) == 1:
            output = graph("Softmax", output)
        elif outputs == 1:
            output = graph("Concat", graph("Sub", dtype.type(1), output), output, axis=1)
        graph.classes(output, dtype, model.classes_)
    graph.save(path)


def restore(model: "BaseMLP", contents: Contents) -> None:
    file = contents.decoded(_File)
    net, parameters = file.network.architecture, file.network.parameters
    if net.embedding:
        raise InputError("an MLP has no embedding")
    file.settings.applied_to(model)
    dtypes: dict[str, Any] = {"feature_names_in_": object, "_class_totals": float}
    for name, value in file.attributes.named.items():
        if name in _ATTRIBUTES:
            value = msgspec.convert(value, _ATTRIBUTES[name])
            setattr(model, name, np.array(value, dtypes[name]) if name in dtypes else value)
    if is_classifier(model):
        counts = (1, 2) if net.sizes[-1] == 1 else net.sizes[-1:]
        if file.labels is None or len(file.labels.array) not in counts:
            raise InputError("the labels do not fit the network")
        model.classes_ = file.labels.array
    model._architecture = net
    model.coefs_, model.intercepts_ = (
        [np.ascontiguousarray(w.T) for w in parameters.weights],
        parameters.biases,
    )
    model.n_features_in_, *_, model.n_outputs_ = net.sizes
    model.n_layers_ = len(net.sizes)
    if hasattr(model, "t_"):  # Not so if its weights were put in by hand.
        _remember(model)
        model._memory.split_state = file.split_state


def _remember(model: "BaseMLP") -> None:
    """So that training goes on from a file as it would have in memory, but for the moments."""
    net = model._architecture
    structure = continuation.structure_of(net.sizes[1:-1], net.activations[:-1])
    with suppress(ValueError):  # Settings can be saved that no fit would take.
        structure = continuation.structure_of(
            *hidden_layers(model, model.hidden_layer_sizes, model.activation)
        )
    if not is_classifier(model):
        structure["loss"] = "exp" if str(net.output) == "exp" else "identity"
    curves = ("loss_curve_", "validation_loss_curve_", "validation_scores_")
    history = History(*(list(getattr(model, name, None) or ()) for name in curves))
    model._memory = continuation.restored(structure, model.t_, history)
