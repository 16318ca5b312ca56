"""How an MLP estimator predicts, from whatever weights it holds now."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from deltaprop import checks
from deltaprop.arrays import Array, Rows
from deltaprop.engines import make_engine, native
from deltaprop.engines.interface import Engine
from deltaprop.maths.activations import OUTPUT_NAMES, named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import MATCHING, Loss
from deltaprop.mlp.inputs import read_rows
from deltaprop.mlp.settings import hidden_layers, required_dtype

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP

LEAST_BLOCK_ROWS = 768
PREDICTION_BLOCK_ROWS = 1 << 16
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


def gives_indicators(classifier: "BaseMLP") -> bool:
    """Of one with several outputs. One that learned to pick a class does so from logits too."""
    if getattr(classifier, "out_activation_", "softmax") == "softmax":
        return False
    fitted = getattr(classifier, "_architecture", None)
    return fitted is None or str(fitted.output) != "softmax"


def current_network(
    model: "BaseMLP", dtype: np.dtype[Any] | None = None
) -> tuple[Architecture, Parameters]:
    """The network as `coefs_` and `intercepts_` now have it; users may edit or replace them."""
    coefs = [np.asarray(each) for each in model.coefs_]
    intercepts = [np.asarray(each) for each in model.intercepts_]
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
    fitted = getattr(model, "_architecture", None)
    if fitted is not None and len(fitted.sizes) == len(sizes):
        return Architecture(sizes, fitted.activations, fitted.loss), parameters
    _, hidden = hidden_layers(model, sizes[1:-1], model.activation)
    output, loss = model._loss(sizes[-1], own)
    net = Architecture(sizes, (*hidden, named(output)), loss)
    return _ending_in(net, getattr(model, "out_activation_", output)), parameters


def predicting_network(
    model: "BaseMLP", dtype: np.dtype[Any] | None = None
) -> tuple[Architecture, Parameters]:
    """With the output that `out_activation_` names, which people edit to get at the logits."""
    net, parameters = current_network(model, dtype)
    return _ending_in(net, getattr(model, "out_activation_", str(net.output))), parameters


def _predict_quickly(model: "BaseMLP", X: Any, finish: Callable[[Array], Array]) -> Array | None:
    """The common case, which needs no conversion. The engine checks that the arrays fit."""
    state = model.__dict__
    net, output = state.get("_architecture"), state.get("out_activation_")
    if (
        type(X) is not np.ndarray
        or X.ndim != 2
        or not net
        or not output
        or "feature_names_in_" in state
    ):
        return None
    weights = [each.T for each in model.coefs_ if type(each) is np.ndarray]
    dtype = weights[0].dtype if weights else X.dtype
    if X.dtype != dtype and (X.dtype, dtype) != (np.float32, np.float64):
        return None
    engine = _predictor(net, output, dtype, model.engine, model.n_threads)
    if engine.name != "native" or type(model.intercepts_) is not list:
        return None
    parameters = Parameters(weights, model.intercepts_)
    try:
        if len(X) > LEAST_BLOCK_ROWS:
            return _in_blocks(engine, parameters, X, finish)
        return finish(engine.predict(parameters, X.astype(dtype, copy=False)))
    except native.REFUSALS:
        return None  # The careful path converts the arrays, or names the cell.


def predict(
    model: "BaseMLP", X: Any, finish: Callable[[Array], Array] = np.asarray, part: str = "all"
) -> Array:
    """`finish` of the network's output. `part` may also be "before_output" or "hidden"."""
    output = _predict_quickly(model, X, finish) if part == "all" else None
    if output is not None:
        return output
    check_is_fitted(model)
    rows = read_rows(model, X, reset=False, dtype=required_dtype(model), order=None)
    architecture, parameters = predicting_network(model, rows.dtype)
    if rows.shape[1] != architecture.sizes[0]:
        raise ValueError(
            f"X has {rows.shape[1]} features, but coefs_[0] expects {architecture.sizes[0]}."
        )
    if part == "hidden":
        architecture, parameters = architecture.hidden_part(), parameters.hidden_part()
    elif part == "before_output":
        architecture = architecture.before_output()
    engine = make_engine(architecture, parameters.dtype, model.engine, model.n_threads)
    return _in_blocks(engine, parameters, rows, finish)


def _in_blocks(
    engine: Engine, parameters: Parameters, rows: Rows, finish: Callable[[Array], Array]
) -> Array:
    """Keeps conversions and intermediate results to a bounded size."""
    architecture = engine.architecture
    size = min(
        PREDICTION_BLOCK_ROWS,
        (1 << 22) // architecture.sizes[-1],
        BLOCK_WORK // architecture.weight_count,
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
