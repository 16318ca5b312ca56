"""Checks an MLP estimator's parameters, and turns them into the training loop's."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaprop import checks
from deltaprop.engines import check_choice
from deltaprop.errors import warn
from deltaprop.maths.activations import Activation, per_layer
from deltaprop.maths.optimizers import SGD, Adam, Optimizer
from deltaprop.training.schedules import Classic

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP

_INTERVALS = {
    "alpha": "[0, inf)",
    "learning_rate_init": "(0, inf)",
    "power_t": "[0, inf)",
    "tol": "[0, inf)",
    "momentum": "[0, 1]",
    "validation_fraction": "[0, 1)",
    "beta_1": "[0, 1)",
    "beta_2": "[0, 1)",
    "epsilon": "(0, inf)",
    "leaky_slope": "(-inf, inf)",
    "dropout": "[0, 1)",
    "input_dropout": "[0, 1)",
    "weight_decay": "[0, inf)",
}


def check(model: "BaseMLP") -> None:
    checks.choice("solver", model.solver, ("adam", "sgd", "lbfgs"))
    checks.choice(
        "learning_rate", model.learning_rate, ("constant", "invscaling", "adaptive", "cosine")
    )
    check_choice(model.engine, model.n_threads)
    for name, interval in _INTERVALS.items():
        checks.number(name, getattr(model, name), interval)
    for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
        checks.flag(name, getattr(model, name))
    checks.integer("max_iter", model.max_iter)
    checks.integer("max_fun", model.max_fun)
    if not isinstance(model.verbose, np.bool_):
        checks.integer("verbose", model.verbose, 0)
    if model.batch_size != "auto":
        checks.integer("batch_size", model.batch_size)
    if model.n_iter_no_change != math.inf:
        checks.integer("n_iter_no_change", model.n_iter_no_change)
    if not isinstance(model.random_state, np.random.RandomState | None):
        checks.integer("random_state", model.random_state, 0, 2**32 - 1)
    if not (isinstance(model.scoring, str | None) or callable(model.scoring)):
        checks.refuse("scoring", "None, a scorer's name, or a scorer", model.scoring)
    if model.precision is not None:
        checks.choice("precision", model.precision, ("float32", "bfloat16"))
    if model.solver == "lbfgs":
        if model.precision == "bfloat16":
            raise ValueError(
                "precision='bfloat16' needs solver='sgd' or 'adam'. The line search of 'lbfgs' "
                "compares losses more finely than bfloat16 gives them."
            )
        for name in ("dropout", "input_dropout", "weight_decay"):
            if getattr(model, name):
                checks.refuse(name, "0 with solver='lbfgs'", getattr(model, name))


def required_dtype(model: "BaseMLP") -> np.dtype[Any] | None:
    """The dtype to which `precision` converts the rows and the weights, if it is given."""
    return None if model.precision is None else np.dtype(np.float32)


def hidden_layers(
    model: "BaseMLP", sizes: Any, activation: Any
) -> tuple[tuple[int, ...], tuple[Activation, ...]]:
    listed = list(sizes) if np.iterable(sizes) else [sizes]
    if any(isinstance(size, int | np.integer) and size <= 0 for size in listed):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {listed}.")
    widths = tuple(checks.integer("hidden_layer_sizes", size) for size in listed)
    leak = checks.number("leaky_slope", model.leaky_slope, "(-inf, inf)")
    return widths, per_layer("activation", activation, len(widths), leak)


def update_rule(model: "BaseMLP") -> Optimizer:
    if model.solver == "adam":
        return Adam(float(model.beta_1), float(model.beta_2), float(model.epsilon))
    return SGD(float(model.momentum), bool(model.nesterovs_momentum))


def new_schedule(model: "BaseMLP", first_epoch: int) -> Classic:
    # As in scikit-learn, Adam ignores "invscaling" and "adaptive".
    applies = model.solver == "sgd" or model.learning_rate == "cosine"
    return Classic(
        float(model.learning_rate_init),
        model.learning_rate if applies else "constant",
        power=float(model.power_t),
        period=int(model.max_iter),
        first_epoch=first_epoch,
        weight_decay=float(model.weight_decay),
        input_dropout=float(model.input_dropout),
        hidden_dropout=float(model.dropout),
    )


def batch_rows(model: "BaseMLP", rows: int) -> int:
    if isinstance(model.batch_size, str):
        return min(200, rows)
    if model.batch_size > rows:
        warn("Got `batch_size` less than 1 or larger than sample size. It is going to be clipped")
    return min(int(model.batch_size), rows)
