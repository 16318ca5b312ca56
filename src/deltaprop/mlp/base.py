"""What both MLP estimators are: their parameters, their attributes and their shared methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from deltaprop.arrays import Array, Rows
from deltaprop.atomic import PathLike
from deltaprop.docstrings import completed_from
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Architecture
from deltaprop.maths.losses import Loss
from deltaprop.mlp import fitting, prediction, saving
from deltaprop.mlp.continuation import Memory
from deltaprop.mlp.glossary import MLP_GLOSSARY
from deltaprop.mlp.inputs import read_rows
from deltaprop.mlp.start import Given
from deltaprop.modelfile.envelope import Contents
from deltaprop.network.conversions import seed_of
from deltaprop.network.network import Network
from deltaprop.training import callbacks


def _is_stochastic(estimator: "BaseMLP") -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='sgd' or 'adam', not 'lbfgs'.")
    return True


only_if_stochastic: Callable[[Any], Any] = available_if(_is_stochastic)


@completed_from(MLP_GLOSSARY)
@dataclass(kw_only=True, eq=False, repr=False)
class BaseMLP(CallbackSupportMixin, BaseEstimator, ABC):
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
    precision: str | None = None
    engine: str = "auto"
    n_threads: int | None = None

    if TYPE_CHECKING:  # What a fit sets. As fields, they would be parameters.

        def __post_init__(self) -> None:
            self.coefs_: list[Array]
            self.intercepts_: list[Array]
            self.precisions_: list[str]
            self._architecture: Architecture
            self._memory: Memory

    @abstractmethod
    def _loss(self, outputs: int, dtype: np.dtype[Any]) -> tuple[str, Loss]:
        """The output function's name, as scikit-learn spells it, and the loss."""

    @abstractmethod
    def _samples(
        self, rows: Rows, given: Given, weights: Array | None, role: str
    ) -> tuple[Samples, int]:
        """The engine's data and the number of outputs.

        `role` is "new", "warm", "partial" or "validation".
        """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callback: callbacks.Callback | None = None,
    ) -> Self:
        """Train the network, and return the estimator.

        Parameters
        ----------
        X_val : array-like or sparse matrix, default=None
            The inputs of a validation set, which is scored after each epoch. With
            ``early_stopping=True``, it takes the place of the random split.
        y_val : array-like, default=None
            The targets of the validation set.
        sample_weight_val : array-like, default=None
            How much each row of the validation set counts.
        callback : callable, default=None
            It is given a `Progress` after each epoch, and stops the fit by returning True.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        held = None if X_val is None else Given(X_val, y_val, sample_weight_val)
        self._fit(Given(X, y, sample_weight), held, callback, partial=False)
        return self

    @property
    def network_(self) -> Network:
        """A copy of the fitted model as a `Network`."""
        check_is_fitted(self)
        architecture, parameters = prediction.predicting_network(self)
        return Network._from_parts(architecture.without_floor(), parameters, seed_of(self))

    def features(self, X: Any) -> Array:
        """Return the last hidden layer's output for each row, or X if there is no such layer."""
        check_is_fitted(self)
        if len(self.coefs_) > 1:
            return prediction.predict(self, X, part="hidden")
        rows = read_rows(self, X, reset=False)
        return np.array(rows.toarray() if sparse.issparse(rows) else rows)

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load`. It holds no optimizer state."""
        check_is_fitted(self)
        saving.save(self, path)

    def to_onnx(self, path: PathLike) -> None:
        """Write an ONNX file with the input ``x`` and the output ``prediction``.

        A classifier also has the output ``probabilities``.
        """
        check_is_fitted(self)
        saving.to_onnx(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @with_callbacks  # type: ignore[untyped-decorator]
    def _fit(
        self, given: Given, held: Given | None, callback: callbacks.Callback | None, partial: bool
    ) -> None:
        fitting.fit(self, given, held, callback, partial)

    @classmethod
    def _restored(cls, contents: Contents) -> Self:
        saving.restore(model := cls(), contents)
        return model
