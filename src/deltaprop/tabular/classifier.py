"""`TabularClassifier`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from deltaprop.arrays import Array
from deltaprop.columns.context import Conventions
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.classification import Classification
from deltaprop.tabular.objectives.tasks import ClassificationTask


@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(ClassifierMixin, BaseTabular):
    """An ensemble of networks for a raw table: numbers, text, dates and missing values.

    Parameters
    ----------
    effort
        "fast", "normal" or "best", which also searches depth, width and rates.
    time_limit
        Seconds for `fit`, which then gives the best model so far.
    kinds
        A dict that fixes how some columns are read, whatever they look like. Its keys are names or
        positions, and its values are "number", "date", "time", "category", "quantity", "text",
        "identifier", "vector" or "ignore".
    categorical, text
        Columns of the kind "category", or "text", by name, position or mask.
    monotonic_cst
        A dict that gives 1 to columns with which the prediction must never fall, and -1 to those
        with which it must never rise. For classes, it is the probability of the positive one.
    decimal, dates, missing
        For text that could be read in two ways: the decimal mark, "." or ","; the order of a
        date, "dmy", "mdy" or "ymd"; and your own words or numbers for a missing value.
    hidden_layer_sizes, activation
        Your own network, in place of the chosen ones. The preprocessing stays.
    epochs
        How long each network trains.
    n_members
        The number of networks, which then all count the same.
    distil
        Ship one network that has learned from the ensemble. It predicts several times faster.
    cv
        The number of folds (5, or 10 for "best"), a scikit-learn splitter, or a list of
        (train, test) rows.
    class_weight
        A dict from label to weight, or "balanced". Probabilities and scores follow the weights.
    pos_label
        For two classes, the positive one, which the threshold, the scores and `explain` are for.
        By default it is 1 or True. With other labels, a numeric threshold needs it to be named.
    threshold
        The probability from which the positive class is predicted. "f1" and "balanced_accuracy"
        choose it on held-out rows. `set_params` changes it on a fitted model at once.
    random_state
        One seed gives one model on any number of cores, unless `time_limit` cuts it short.
    n_jobs
        Networks that train at once. By default, one for each core that the process may use.
    engine
        "auto", "native" or "numpy".
    verbose
        Print the progress.

    Attributes
    ----------
    oof_score_, baseline_score_
        Accuracy on held-out rows, and that of always answering the majority class.
    oof_loss_, baseline_loss_
        The same for log loss.
    forward_score_, forward_loss_
        The same on the latest rows, from networks that never saw them. None with no time column.
    oof_predictions_, oof_probabilities_
        For each row of X, from networks that did not train on it. They are not saved.
    feature_importances_
        For each column of X, its share of the rise in held-out loss when it is shuffled.
    pos_label_, threshold_
        The ones in use, or None with more than two classes.
    base_value_
        For each class, the average log-odds, which `explain` starts from.
    n_members_
        The networks in the ensemble.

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
        """Fit an ensemble to a table: pandas, polars, Arrow, Dask, a dict of columns, or an array.

        `sample_weight`, `groups` and `time` are each a column's name, or the values. `groups` keeps
        each group's rows in one fold. `time` orders the rows, for a score on later ones. `X_val`
        and `y_val` take the place of cross-validation: every network trains on all of X.
        """
        return self._fit(X, y, X_val, y_val, weight=sample_weight, groups=groups, time=time)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model takes a new `threshold` or `pos_label` at once."""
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
        return self._map(X, np.log, self.classes_.tolist())

    def explain(self, X: Any, label: Any = None) -> Any:
        """Return each cell's contribution to the log-odds of the positive class, or of `label`.

        With more than two classes, the default is each row's predicted class. The result is a
        table like X. A row adds up to those log-odds, less the class's entry in `base_value_`.
        """
        return self._by_cell(X, TableModel.explain, self._output(label))

    def jacobian(self, X: Any, label: Any = None) -> Any:
        """Return the slope of a class's probability in each number, in a table like X.

        The class is the one that `explain` uses. A cell that is not a number gets NaN.
        """
        return self._by_cell(X, TableModel.jacobian, self._output(label))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that `predict` gets right."""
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
