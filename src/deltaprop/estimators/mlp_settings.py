"""The parameters that both MLP estimators take, their checks, and their meaning for the loop."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltaprop import checks
from deltaprop.engines import check_choice
from deltaprop.errors import warn
from deltaprop.maths.activations import Activation, per_layer
from deltaprop.maths.optimizers import SGD, Adam, Optimizer
from deltaprop.training.schedules import Classic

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


@dataclass(kw_only=True, eq=False, repr=False)
class MLPSettings:
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 0.0001
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int | float = 10
    max_fun: int = 15000
    leaky_slope: float = 0.01
    dropout: float = 0.0
    input_dropout: float = 0.0
    weight_decay: float = 0.0
    scoring: Any = None
    engine: str = "auto"
    n_threads: int | None = None

    def _check_settings(self) -> None:
        checks.choice("solver", self.solver, ("adam", "sgd", "lbfgs"))
        checks.choice(
            "learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive", "cosine")
        )
        check_choice(self.engine, self.n_threads)
        for name, interval in _INTERVALS.items():
            checks.number(name, getattr(self, name), interval)
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
            checks.flag(name, getattr(self, name))
        checks.integer("max_iter", self.max_iter)
        checks.integer("max_fun", self.max_fun)
        if not isinstance(self.verbose, np.bool_):
            checks.integer("verbose", self.verbose, 0)
        if self.batch_size != "auto":
            checks.integer("batch_size", self.batch_size)
        if self.n_iter_no_change != math.inf:
            checks.integer("n_iter_no_change", self.n_iter_no_change)
        if not isinstance(self.random_state, np.random.RandomState | None):
            checks.integer("random_state", self.random_state, 0, 2**32 - 1)
        if not (isinstance(self.scoring, str | None) or callable(self.scoring)):
            checks.refuse("scoring", "None, a scorer's name, or a scorer", self.scoring)
        if self.solver == "lbfgs":
            for name in ("dropout", "input_dropout", "weight_decay"):
                if getattr(self, name):
                    checks.refuse(name, "0 with solver='lbfgs'", getattr(self, name))

    def _hidden_layers(
        self, sizes: Any, activation: Any
    ) -> tuple[tuple[int, ...], tuple[Activation, ...]]:
        listed = list(sizes) if np.iterable(sizes) else [sizes]
        if any(isinstance(size, int | np.integer) and size <= 0 for size in listed):
            raise ValueError(f"hidden_layer_sizes must be > 0, got {listed}.")
        widths = tuple(checks.integer("hidden_layer_sizes", size) for size in listed)
        return widths, per_layer("activation", activation, len(widths), float(self.leaky_slope))

    def _update_rule(self) -> Optimizer:
        if self.solver == "adam":
            return Adam(float(self.beta_1), float(self.beta_2), float(self.epsilon))
        return SGD(float(self.momentum), bool(self.nesterovs_momentum))

    def _new_schedule(self, first_epoch: int) -> Classic:
        # As in scikit-learn, Adam ignores "invscaling" and "adaptive".
        applies = self.solver == "sgd" or self.learning_rate == "cosine"
        return Classic(
            float(self.learning_rate_init),
            self.learning_rate if applies else "constant",
            power=float(self.power_t),
            period=int(self.max_iter),
            first_epoch=first_epoch,
            weight_decay=float(self.weight_decay),
            input_dropout=float(self.input_dropout),
            hidden_dropout=float(self.dropout),
        )

    def _batch_rows(self, rows: int) -> int:
        if isinstance(self.batch_size, str):
            return min(200, rows)
        if self.batch_size > rows:
            warn(
                "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
            )
        return min(int(self.batch_size), rows)
