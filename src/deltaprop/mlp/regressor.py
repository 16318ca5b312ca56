"""`MLPRegressor`."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from deltaprop import checks
from deltaprop.arrays import Array, Rows
from deltaprop.docstrings import completed_from
from deltaprop.engines.interface import Samples
from deltaprop.maths.activations import named
from deltaprop.maths.losses import DISTANCES, Loss, loss_for
from deltaprop.mlp import adoption, prediction
from deltaprop.mlp.base import BaseMLP, only_if_stochastic
from deltaprop.mlp.glossary import MLP_GLOSSARY
from deltaprop.mlp.start import Given
from deltaprop.network.network import Network


@completed_from(MLP_GLOSSARY)
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron for numbers, which replaces scikit-learn's ``MLPRegressor``.

    It has all of scikit-learn's parameters, methods and attributes, with the same defaults, and the
    same seed gives the same model. The parameters that scikit-learn lacks are marked as new.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", or "poisson" for counts. New here are "absolute_error", "huber" and
        "quantile". With those three, early stopping uses D² in place of R². That is the share of
        the loss that the model saves over a constant prediction.
    huber_delta : float, default=1.0
        New: the size of error at which the loss "huber" turns from squared to linear.
    quantile : float, default=0.5
        New: the quantile that the loss "quantile" fits.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = MLPRegressor(solver="lbfgs", random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[0.7]]).round(1)
    array([0.5])
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    huber_delta: float = 1.0
    quantile: float = 0.5

    @classmethod
    def from_network(cls, network: Network, **settings: Any) -> Self:
        """Return a fitted estimator with copies of a `Network`'s weights.

        It has ``warm_start=True``, so `fit` continues from those weights.
        """
        losses = {"linear": DISTANCES, "exp": ("poisson",)}
        settings = adoption.settings_of(network, cls.__name__, losses) | settings
        if name := {"huber": "huber_delta", "quantile": "quantile"}.get(network.loss):
            settings[name] = network._architecture.loss.parameter
        adoption.adopt(model := cls(network.loss, **settings), network._parameters())
        return model

    @only_if_stochastic
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows, and return the estimator."""
        self._fit(Given(X, y, sample_weight), None, None, partial=True)
        return self

    def predict(self, X: Any) -> Array:
        """Return one number for each row, or a row of numbers if there are several outputs."""
        output = prediction.predict(self, X)
        return output.ravel() if output.shape[1] == 1 else output

    def _loss(self, outputs: int, dtype: np.dtype[Any]) -> tuple[str, Loss]:
        checks.choice("loss", self.loss, (*DISTANCES, "poisson"))
        output = "exp" if self.loss == "poisson" else "identity"
        return output, loss_for(named(output), self.loss, self.huber_delta, self.quantile)

    def _samples(
        self, rows: Rows, given: Given, weights: Array | None, role: str
    ) -> tuple[Samples, int]:
        suffix = "_val" if role == "validation" else ""
        name, y = "y" + suffix, given.y.toarray() if sparse.issparse(given.y) else given.y
        if type(y) is not np.ndarray or y.dtype != rows.dtype:
            y = checks.numbers(name, y)
        if y.ndim not in (1, 2):
            raise ValueError(f"Expected {name} to have 1 or 2 dimensions, got shape {y.shape}.")
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        checks.same_length(rows, y, "X" + suffix, name)
        with np.errstate(over="ignore"):
            y = np.require(y, rows.dtype, ["A", "C"])
        checks.finite(name, y)
        if self.loss == "poisson":
            checks.within(name, y, 0, math.inf, "counts that are not negative for loss='poisson'")
        targets = y.reshape(len(y), -1)
        if role == "validation" and targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"Expected {name} to have {self.n_outputs_} outputs, as y has, got shape {y.shape}."
            )
        return Samples(rows, targets, weights), targets.shape[1]
