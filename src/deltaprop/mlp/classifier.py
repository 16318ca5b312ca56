"""`MLPClassifier`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from deltaprop import checks, labels
from deltaprop.arrays import Array, Rows
from deltaprop.docstrings import completed_from
from deltaprop.engines.interface import Samples
from deltaprop.maths.losses import Loss
from deltaprop.mlp import adoption, prediction
from deltaprop.mlp.base import BaseMLP, only_if_stochastic
from deltaprop.mlp.glossary import MLP_GLOSSARY
from deltaprop.mlp.start import Given
from deltaprop.network.network import Network


@completed_from(MLP_GLOSSARY)
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multi-layer perceptron for classes, which replaces scikit-learn's ``MLPClassifier``.

    It has all of scikit-learn's parameters, methods and attributes, with the same defaults, and the
    same seed gives the same model. The parameters that scikit-learn lacks are marked as new.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        New: a weight for each label. "balanced" makes every class count the same in total.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> model = MLPClassifier((8,), solver="lbfgs", random_state=0).fit(X, y)
    >>> model.predict([[1, 0]]).tolist()
    ['differ']
    """

    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    @classmethod
    def from_network(cls, network: Network, classes: Any = None, **settings: Any) -> Self:
        """Return a fitted estimator with copies of a `Network`'s weights.

        It has ``warm_start=True``, so `fit` continues from those weights.

        Parameters
        ----------
        classes : array-like, default=None
            The labels of the network's outputs, in sorted order. By default they count from 0.
        """
        losses: Any = {"softmax": ("cross_entropy",), "sigmoid": ("binary_cross_entropy",)}
        model = cls(**adoption.settings_of(network, cls.__name__, losses) | settings)
        parameters, count = network._parameters().copy(), max(network.sizes[-1], 2)
        model.classes_ = np.arange(count) if classes is None else np.asarray(classes)
        if (
            not np.array_equal(np.unique(model.classes_), model.classes_)
            or len(model.classes_) != count
        ):
            checks.refuse("classes", f"{count} distinct labels in sorted order", classes)
        model._multilabel = network.output == "sigmoid" and network.sizes[-1] > 1
        model._class_totals = np.zeros(count)
        if network.output == "softmax" and count == 2:  # That is a sigmoid of their difference.
            for arrays in (parameters.weights, parameters.biases):
                arrays[-1] = arrays[-1][1:] - arrays[-1][:1]
        adoption.adopt(model, parameters)
        return model

    @only_if_stochastic
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these rows, and return the estimator.

        Parameters
        ----------
        classes : array-like, default=None
            All the labels that there will ever be. The first call must list them.
        """
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        self._fit(Given(X, y, sample_weight, classes), None, None, partial=True)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class or, for a multilabel target, its indicators."""
        return prediction.predict(self, X, self._decide)

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each of `classes_`, for each row."""
        return prediction.predict(self, X, self._probabilities)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`. It is finite even where that rounds to 0."""
        probabilities = self.predict_proba(X)
        # Near 0 a probability has lost digits, or all of itself, that z still has.
        tiny = probabilities < np.finfo(probabilities.dtype).eps ** 0.5
        logs: Array = np.log(probabilities, where=~tiny, out=probabilities)
        if tiny.any():
            logs[tiny] = prediction.predict(self, X, self._log_probabilities, part="before_output")[
                tiny
            ]
        return logs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _decide(self, output: Array) -> Array:
        classes: Array = self.classes_
        if output.shape[1] == 1:
            return classes.take(output[:, 0] > 0.5, mode="clip")
        if prediction.gives_indicators(self):
            return (output > 0.5).astype(int)
        return np.asarray(classes.take(output.argmax(axis=1)))

    def _probabilities(self, output: Array) -> Array:
        if output.shape[1] > 1:
            return output
        if len(self.classes_) == 1:
            return np.ones_like(output)
        return np.concatenate((1 - output, output), axis=1)

    def _log_probabilities(self, z: Array) -> Array:
        if self.out_activation_ == "softmax":
            logs = special.log_softmax(z, axis=1)
        else:
            logs = special.log_expit(z if z.shape[1] > 1 else np.concatenate((-z, z), axis=1))
        return np.asarray(logs)

    def _loss(self, outputs: int, dtype: np.dtype[Any]) -> tuple[str, Loss]:
        floor = float(np.finfo(dtype).eps)
        if outputs == 1 or getattr(self, "_multilabel", False):
            return "logistic", Loss("binary_cross_entropy", floor=floor)
        return "softmax", Loss("cross_entropy", floor=floor)

    def _samples(
        self, rows: Rows, given: Given, weights: Array | None, role: str
    ) -> tuple[Samples, int]:
        suffix = "_val" if role == "validation" else ""
        y = labels.read_labels("y" + suffix, given.y)
        checks.same_length(rows, y, "X" + suffix, "y" + suffix)
        if role == "new" or not hasattr(self, "_class_totals"):
            self._meet_classes(y, given)
        self._check_classes(y, given.classes, role)
        classes = self.classes_
        if self._multilabel:
            if self.class_weight is not None:
                checks.refuse("class_weight", "None for a multilabel target", self.class_weight)
            return Samples(rows, (y != 0).astype(rows.dtype), weights), len(classes)
        numbers = labels.class_numbers("y" + suffix, y, classes)
        if role != "validation":
            # "balanced" goes by all that partial_fit has seen, since one batch may lack a class.
            earlier = self._class_totals if role == "partial" else 0.0
            self._class_totals: Array = earlier + np.bincount(numbers, weights, len(classes))
        if self.class_weight is not None:
            factors = labels.weight_of_each_class(self.class_weight, classes, self._class_totals)[
                numbers
            ]
            combined = factors if weights is None else factors * weights
            weights = checks.sample_weights("class_weight × sample_weight", combined, len(y))
        if len(classes) > 2:
            return Samples(rows, numbers, weights), len(classes)
        return Samples(rows, numbers[:, None].astype(rows.dtype), weights), 1

    def _meet_classes(self, y: Array, given: Given) -> None:
        listed = given.classes is not None and y.ndim == 1
        self.classes_ = np.unique(given.classes) if listed else labels.classes_of(y)
        self._multilabel = y.ndim == 2
        self._class_totals = np.zeros(len(self.classes_))

    def _check_classes(self, y: Array, listed: Any, role: str) -> None:
        classes = self.classes_
        if self._multilabel != (y.ndim == 2) or y.shape[1:] not in ((), (len(classes),)):
            expected = (
                f"{len(classes)} indicator columns" if self._multilabel else "one label a row"
            )
            raise ValueError(
                f"Expected {expected}, as in the training so far, got shape {y.shape}."
            )
        if (
            listed is not None
            and not self._multilabel
            and np.unique(listed).tolist() != classes.tolist()
        ):
            raise ValueError(
                f"`classes={listed!r}` is not the same as on last call to partial_fit, was: "
                f"{classes!r}"
            )
        if role == "warm" and labels.classes_of(y).tolist() != classes.tolist():
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the "
                "previous call "
                f"to fit. Previously got {classes}, `y` has {labels.classes_of(y)}."
            )
