"""What a fitted MLP estimator is, and how it predicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from deltaprop import checks
from deltaprop.arrays import Array, Rows
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Engine
from deltaprop.estimators.inputs import read_rows
from deltaprop.estimators.mlp_settings import MLPSettings
from deltaprop.maths.activations import OUTPUT_NAMES, named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import MATCHING, Loss
from deltaprop.network import Network

LEAST_BLOCK_ROWS = 768
BLOCK_ROWS = 1 << 16
BLOCK_WORK = 1 << 32  # Multiply-adds between chances for Ctrl-C.


@lru_cache(maxsize=128)
def _predictor(
    net: Architecture, output: str, dtype: np.dtype[Any], engine: str, n_threads: int | None
) -> Engine:
    return make_engine(_ending_in(net, output), dtype, engine, n_threads)


def _ending_in(net: Architecture, output: str) -> Architecture:
    function = named(checks.choice("out_activation_", output, OUTPUT_NAMES))
    if str(function) == str(net.output):
        return net
    loss = Loss(MATCHING.get(function.name, "squared_error"))
    return Architecture(net.sizes, (*net.activations[:-1], function), loss)


def gives_indicators(classifier: "FittedMLP") -> bool:
    """Of one with several outputs. One that learned to pick a class does so from logits too."""
    if getattr(classifier, "out_activation_", "softmax") == "softmax":
        return False
    fitted = getattr(classifier, "_architecture", None)
    return fitted is None or str(fitted.output) != "softmax"


class FittedMLP(MLPSettings, BaseEstimator, ABC):
    hidden_layer_sizes: Any
    activation: Any

    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    n_features_in_: int
    n_outputs_: int
    n_layers_: int
    engine_: str
    _architecture: Architecture

    @abstractmethod
    def _loss(self, outputs: int, dtype: np.dtype[Any]) -> tuple[str, Loss]:
        """The output function's name, as scikit-learn spells it, and the loss."""

    @property
    def network_(self) -> Network:
        """A copy of the fitted model as a `Network`."""
        check_is_fitted(self)
        architecture, parameters = self._predicting_model()
        return Network._from_parts(architecture.without_floor(), parameters)

    def features(self, X: Any) -> Array:
        """The last hidden layer's output for each row; with no hidden layer, the rows."""
        check_is_fitted(self)
        if len(self.coefs_) > 1:
            return self._predict(X, part="hidden")
        rows = read_rows(self, X, reset=False)
        return np.array(rows.toarray() if sparse.issparse(rows) else rows)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self, dtype: np.dtype[Any] | None = None) -> tuple[Architecture, Parameters]:
        """The network as `coefs_` and `intercepts_` now have it; users may edit or replace them."""
        coefs = [np.asarray(each) for each in self.coefs_]
        intercepts = [np.asarray(each) for each in self.intercepts_]
        shapes = [each.shape for each in coefs + intercepts]
        sizes = (*coefs[0].shape[:1], *(each.size for each in intercepts))
        if shapes != [*pairwise(sizes), *((size,) for size in sizes[1:])]:
            raise ValueError(
                "Expected each of coefs_ to be (inputs, outputs) and each of intercepts_ to be "
                f"(outputs,), layer after layer. Their shapes are {shapes}."
            )
        own = np.dtype(np.float32 if coefs[0].dtype == np.float32 else np.float64)
        dtype = own if dtype is None else np.promote_types(own, dtype)
        parameters = Parameters(
            [np.require(each, dtype, "A").T for each in coefs],
            [np.require(each, dtype, "A") for each in intercepts],
        )
        fitted = getattr(self, "_architecture", None)
        if fitted is not None and len(fitted.sizes) == len(sizes):
            return Architecture(sizes, fitted.activations, fitted.loss), parameters
        _, hidden = self._hidden_layers(sizes[1:-1], self.activation)
        output, loss = self._loss(sizes[-1], own)
        net = Architecture(sizes, (*hidden, named(output)), loss)
        return _ending_in(net, getattr(self, "out_activation_", output)), parameters

    def _predicting_model(
        self, dtype: np.dtype[Any] | None = None
    ) -> tuple[Architecture, Parameters]:
        """With the output that `out_activation_` names, which people edit to get at the logits."""
        net, parameters = self._model(dtype)
        return _ending_in(net, getattr(self, "out_activation_", str(net.output))), parameters

    def _predict_quickly(self, X: Any, finish: Callable[[Array], Array]) -> Array | None:
        """The common case, which needs no conversion. The engine makes the checks that remain."""
        state = self.__dict__
        if type(X) is not np.ndarray or X.ndim != 2 or "feature_names_in_" in state:
            return None
        try:
            coefs = state["coefs_"]
            dtype = coefs[0].dtype
            if X.dtype != dtype and (X.dtype, dtype) != (np.float32, np.float64):
                return None
            engine = _predictor(
                state["_architecture"], state["out_activation_"], dtype, self.engine, self.n_threads
            )
            if engine.name != "native":
                return None
            parameters = Parameters([each.T for each in coefs], self.intercepts_)
            if len(X) > LEAST_BLOCK_ROWS:
                return in_blocks(engine, parameters, X, finish)
            return finish(engine.predict(parameters, X.astype(dtype, copy=False)))
        except (ValueError, TypeError, LookupError, AttributeError):
            return None  # The careful path either copes, or says what is wrong.

    def _predict(
        self, X: Any, finish: Callable[[Array], Array] = np.asarray, part: str = "all"
    ) -> Array:
        """`finish` of the network's output. `part` may also be "before_output" or "hidden"."""
        output = self._predict_quickly(X, finish) if part == "all" else None
        if output is not None:
            return output
        check_is_fitted(self)
        rows = read_rows(self, X, reset=False, order=None)
        architecture, parameters = self._predicting_model(rows.dtype)
        if rows.shape[1] != architecture.sizes[0]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but coefs_[0] expects {architecture.sizes[0]}."
            )
        if part == "hidden":
            architecture, parameters = architecture.hidden_part(), parameters.hidden_part()
        elif part == "before_output":
            architecture = architecture.before_output()
        engine = make_engine(architecture, parameters.dtype, self.engine, self.n_threads)
        return in_blocks(engine, parameters, rows, finish)


def in_blocks(
    engine: Engine, parameters: Parameters, rows: Rows, finish: Callable[[Array], Array]
) -> Array:
    """Keeps conversions and intermediate results to a bounded size."""
    architecture = engine.architecture
    size = min(
        BLOCK_ROWS, (1 << 22) // architecture.sizes[-1], BLOCK_WORK // architecture.weight_count
    )
    size = max(size, LEAST_BLOCK_ROWS)
    for start in range(0, rows.shape[0], size):
        block = finish(
            engine.predict(
                parameters, rows[start : start + size].astype(parameters.dtype, copy=False)
            )
        )
        if start == 0:
            result = np.empty((rows.shape[0], *block.shape[1:]), block.dtype)
        result[start : start + size] = block
    return result
