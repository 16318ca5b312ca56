"""Saving, loading and exporting the MLP estimators."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from deltaprop.estimators import mlp_memory
from deltaprop.estimators.mlp_model import FittedMLP, gives_indicators
from deltaprop.estimators.settings_format import restore_values, store_values
from deltaprop.files import container
from deltaprop.files.atomic import PathLike
from deltaprop.files.container import Json, Tensors
from deltaprop.files.network_format import (
    restore_labels,
    restore_network,
    store_labels,
    store_network,
)
from deltaprop.training.history import History

_ATTRIBUTES = (
    "out_activation_",
    "engine_",
    "n_iter_",
    "t_",
    "loss_",
    "best_loss_",
    "loss_curve_",
    "validation_scores_",
    "validation_loss_curve_",
    "best_validation_score_",
    "feature_names_in_",
    "_multilabel",
    "_class_totals",
)


class SavedMLP(FittedMLP):
    _memory: mlp_memory.Memory

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load`. It holds no optimizer state."""
        check_is_fitted(self)
        tensors: Tensors = {}
        body = {
            "network": store_network(*self._model(), tensors),
            "settings": store_values(self.get_params(deep=False)),
            "attributes": store_values(
                {name: getattr(self, name) for name in _ATTRIBUTES if hasattr(self, name)}
            ),
            "labels": store_labels(self.classes_) if is_classifier(self) else None,
        }
        container.write(
            path, "MLPClassifier" if is_classifier(self) else "MLPRegressor", body, tensors
        )

    def to_onnx(self, path: PathLike) -> None:
        """Write ONNX with the input `x`, and the outputs `prediction` and `probabilities`."""
        from deltaprop.files.onnx_graph import plain_network

        check_is_fitted(self)
        net, parameters = self._predicting_model()
        (graph, output), dtype, outputs = (
            plain_network(net, parameters),
            parameters.dtype,
            net.sizes[-1],
        )
        if not is_classifier(self):
            graph.quantities(output, dtype, outputs)
        elif outputs > 1 and gives_indicators(self):
            graph.output(
                "prediction",
                graph.cast(graph("Greater", output, dtype.type(0.5)), np.int64),
                np.int64,
                outputs,
            )
            graph.output("probabilities", output, dtype, outputs)
        else:
            if len(self.classes_) == 1:
                output = graph("Softmax", output)
            elif outputs == 1:
                output = graph("Concat", graph("Sub", dtype.type(1), output), output, axis=1)
            graph.classes(output, dtype, self.classes_)
        graph.save(path)

    @classmethod
    def _restored(cls, body: Json, tensors: Tensors) -> Self:
        model = cls(**restore_values(body["settings"]))
        net, parameters = restore_network(body["network"], tensors)
        if net.embedding:
            raise ValueError("an MLP has no embedding")
        dtypes: dict[str, Any] = {"feature_names_in_": object, "_class_totals": float}
        for name, value in restore_values(body["attributes"]).items():
            if name in _ATTRIBUTES:
                setattr(model, name, np.array(value, dtypes[name]) if name in dtypes else value)
        if is_classifier(model):
            model.classes_ = restore_labels(body["labels"])
            if len(model.classes_) not in ((1, 2) if net.sizes[-1] == 1 else net.sizes[-1:]):
                raise ValueError("the labels do not fit the network")
        model._architecture = net
        model.coefs_, model.intercepts_ = (
            [np.ascontiguousarray(w.T) for w in parameters.weights],
            parameters.biases,
        )
        model.n_features_in_, model.n_layers_, model.n_outputs_ = (
            net.sizes[0],
            len(net.sizes),
            net.sizes[-1],
        )
        if hasattr(model, "t_"):  # Not so if its weights were put in by hand.
            model._remember()
        return model

    def _remember(self) -> None:
        """So that training goes on from a file as it would have in memory, but for the moments."""
        net = self._architecture
        structure = mlp_memory.structure_of(net.sizes[1:-1], net.activations[:-1])
        with suppress(ValueError):  # Settings can be saved that no fit would take.
            structure = mlp_memory.structure_of(
                *self._hidden_layers(self.hidden_layer_sizes, self.activation)
            )
        if not is_classifier(self):
            structure["loss"] = "exp" if str(net.output) == "exp" else "identity"
        curves = ("loss_curve_", "validation_loss_curve_", "validation_scores_")
        history = History(*(list(getattr(self, name, None) or ()) for name in curves))
        self._memory = mlp_memory.restored(structure, self.t_, history)
