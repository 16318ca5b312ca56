"""`TabularClassifier`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from deltaprop.arrays import Array
from deltaprop.columns.context import Conventions
from deltaprop.docstrings import completed_from
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.glossary import TABULAR_GLOSSARY
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.classification import Classification
from deltaprop.tabular.objectives.tasks import ClassificationTask


@completed_from(TABULAR_GLOSSARY)
@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(ClassifierMixin, BaseTabular):
    """An ensemble of networks that predicts a label from a raw table.

    The table may hold numbers, categories, text, dates and missing values, and needs no
    preprocessing. The fit chooses its own networks, calibrates their probabilities, and scores
    them by cross-validation. `summary` shows what it did.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        A weight for each label. It shifts the probabilities and the predicted classes, but the
        held-out scores count the rows without it. For a rare class, prefer a `threshold`.
    pos_label : class label, default=None
        Which of two classes is the positive one. The threshold, the scores, the constraints and
        `explain` refer to that class. For 0 and 1 or booleans, it is 1 or True by default. Other
        labels must be named here before you can give a numeric threshold or a constraint.
    threshold : float, "f1" or "balanced_accuracy", default=None
        The probability from which `predict` chooses the positive class. By default it is 0.5. With
        a score's name, the fit chooses the threshold that is best for that score on held-out rows.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    pos_label_, threshold_
        The positive class and the threshold in use, or None if there are more than two classes.
    oof_score_, baseline_score_ : float
        The accuracy on held-out rows, and that of always answering the commonest class.
    oof_loss_, baseline_loss_ : float
        The log loss on held-out rows, and that of always answering the classes' shares.
    oof_predictions_, oof_probabilities_ : ndarray
        The out-of-fold class and probabilities of each row, from networks that did not train on
        it. They are None after loading or unpickling, and after a streamed fit.
    base_value_ : ndarray of shape (classes,)
        Each class's average log-odds, from which `explain` starts.

    Examples
    --------
    >>> table = {"size": [1, 2, 3, None, 7, 8, 9, 8] * 5, "colour": ["red", "blue"] * 20}
    >>> model = TabularClassifier(effort="fast", random_state=0)
    >>> model = model.fit(table, (["small"] * 4 + ["large"] * 4) * 5)
    >>> model.predict({"colour": ["green"], "size": [8.5]}).tolist()
    ['large']
    """

    class_weight: dict[Any, float] | str | None = None
    pos_label: Any = None
    threshold: float | str | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Train and score an ensemble on a table and its labels, and return the estimator."""
        return self._fit(X, y, X_val, y_val, weight=sample_weight, groups=groups, time=time)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator.

        Parameters
        ----------
        **params : dict
            The new values. A fitted model takes a new `threshold` or `pos_label` at once, and its
            held-out scores follow. The other parameters take effect in the next fit.
        """
        before = {"threshold": self.threshold, "pos_label": self.pos_label}
        after = {name: params.get(name, value) for name, value in before.items()}
        model = (
            self._model.deciding(**after) if hasattr(self, "_model") and after != before else None
        )
        super().set_params(**params)
        if model:
            self._model = model
            self._keep_scores(model)
            self._keep_out_of_fold(self.oof_probabilities_)
        return self

    @property
    def pos_label_(self) -> Any:
        positive = self._classes().positive
        return None if positive is None else self.classes_[positive]

    @property
    def threshold_(self) -> float | None:
        objective = self._classes()
        return objective.threshold or (0.5 if objective.outputs == 2 else None)

    @property
    def base_value_(self) -> Array:
        return self._fitted().base_values

    @property
    def classes_(self) -> Array:
        return self._classes().labels

    def predict(self, X: Any) -> Any:
        """Return the likeliest class of each row, or the one that the `threshold` chooses."""
        return self._map(X, self._decision())

    def predict_proba(self, X: Any) -> Any:
        """Return the calibrated probability of each of `classes_`, for each row."""
        return self._map(X, np.asarray, self.classes_.tolist())

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return self._map(X, np.log, self.classes_.tolist())

    def explain(self, X: Any, label: Any = None) -> Any:
        """Return each cell's contribution to the log-odds of a class, in a table like X.

        A row's contributions add up to its log-odds, minus the class's entry in `base_value_`.
        """
        return self._by_cell(X, TableModel.explain, self._output(label))

    def jacobian(self, X: Any, label: Any = None) -> Any:
        """Return the slope of a class's probability in each number, in a table like X.

        A cell that is not a number, such as a category, a date or a missing value, gets NaN.
        """
        return self._by_cell(X, TableModel.jacobian, self._output(label))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, which is the share of rows that `predict` gets right."""
        y, predicted, weights = self._outcomes(X, y, sample_weight)
        labels = self._classes().spelled_alike(self._task(self._conventions()).read_y("y", y))
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    def _task(self, conventions: Conventions) -> ClassificationTask:
        return ClassificationTask(conventions, self.class_weight, self.threshold, self.pos_label)

    def _actual(self, y: Any) -> Array:
        return self._classes().actual_values(self._task(self._conventions()).read_y("y", y))

    def _classes(self) -> Classification:
        objective = self._fitted().objective
        assert isinstance(objective, Classification)
        return objective

    def _output(self, label: Any) -> int | None:
        return None if label is None else self._classes().index_of(label)

    def _keep_out_of_fold(self, predictions: Array | None) -> None:
        self.oof_probabilities_ = self.oof_predictions_ = predictions
        if predictions is not None:
            labels, unscored = self._decision()(predictions), np.isnan(predictions[:, 0])
            self.oof_predictions_ = np.where(unscored, None, labels) if unscored.any() else labels  # type: ignore[call-overload]

    def _decision(self) -> Callable[[Array], Array]:
        classes = self._classes()
        return lambda probabilities: classes.labels.take(classes.decisions(probabilities))
