"""`TabularRegressor`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.columns.context import Conventions
from deltaprop.docstrings import completed_from
from deltaprop.errors import InputError
from deltaprop.tabular.data.target import new_quantities
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.glossary import TABULAR_GLOSSARY
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.criterion import Criterion
from deltaprop.tabular.objectives.tasks import RegressionTask


@completed_from(TABULAR_GLOSSARY)
@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, BaseTabular):
    """An ensemble of networks that predicts one or more numbers from a raw table.

    The table may hold numbers, categories, text, dates and missing values, and needs no
    preprocessing. The fit chooses its own networks, scores them by cross-validation, and
    calibrates prediction intervals. `summary` shows what it did. If the table has a time, rows that
    are later than the training data are forecast.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error" predicts the mean, "absolute_error" the median, and "quantile" a quantile.
        "poisson" predicts the mean of counts, "gamma" that of amounts above 0, and "tweedie" that
        of amounts that are often 0.
    quantile : float, default=None
        The quantile that the loss "quantile" predicts, between 0 and 1.
    power : float, default=None
        The power of the loss "tweedie", from 1 to 3. By default it is 1.5.
    outliers : {"auto", "keep", "drop"}, default="auto"
        What to do with targets that lie beyond all the others by a hundred times their range.
        "auto" drops up to four such rows with a warning, and raises an error if there are more.

    Attributes
    ----------
    oof_score_, baseline_score_ : float
        The R² on held-out rows, and that of the best constant. With any loss but the default, they
        are D², which is the share of that constant's loss that the model saves.
    oof_loss_, baseline_loss_ : float
        The RMSE on held-out rows, or the mean of the chosen loss, and that of the best constant.
    oof_output_scores_, oof_output_losses_ : ndarray of shape (outputs,)
        The held-out score and loss of each output alone, in its own units.
    oof_predictions_ : ndarray
        The out-of-fold prediction of each row, from networks that did not train on it. It is None
        after loading or unpickling, and after a streamed fit.
    base_value_ : float or ndarray
        Each output's average prediction, from which `explain` starts.

    Examples
    --------
    >>> rooms = [1, 2, 3, 4, 5] * 20
    >>> model = TabularRegressor(effort="fast", random_state=0)
    >>> model = model.fit({"rooms": rooms}, [100_000 * each for each in rooms])
    >>> model.predict({"rooms": [3]}).round(-4)
    array([300000.])
    """

    loss: str = "squared_error"
    quantile: float | None = None
    power: float | None = None
    outliers: str = "auto"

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
        series: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Train and score an ensemble on a table and its targets, and return the estimator."""
        roles = {"weight": sample_weight, "groups": groups, "time": time, "exposure": exposure}
        return self._fit(X, y, X_val, y_val, series=series, **roles)

    @property
    def base_value_(self) -> Any:
        """This is each output's average prediction, which `explain` starts from."""
        values = self._fitted().base_values
        return float(values[0]) if len(values) == 1 else values

    @property
    def oof_output_scores_(self) -> Array:
        """This is `oof_score_` for each output alone."""
        scores = self._fitted().scores
        return np.array([each.score for each in scores.by_output or [scores]])

    @property
    def oof_output_losses_(self) -> Array:
        """This is `oof_loss_` for each output alone, in its own units."""
        scores = self._fitted().scores
        return np.array([each.loss for each in scores.by_output or [scores]])

    def explain(self, X: Any, output: int = 0) -> Any:
        """Return each cell's contribution to its row's prediction, in a table like X.

        A row's contributions add up to its prediction, minus `base_value_`.
        """
        return self._by_cell(X, TableModel.explain, self._output(output))

    def jacobian(self, X: Any, output: int = 0) -> Any:
        """Return the prediction's slope in each number, in its own units, in a table like X.

        A cell that is not a number, such as a category, a date or a missing value, gets NaN.
        """
        return self._by_cell(X, TableModel.jacobian, self._output(output))

    def predict(self, X: Any) -> Any:
        """Return one number for each row, or a row of them if there are several outputs."""
        return self._map(X, _squeezed)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return each row's prediction interval: a lower and an upper limit for its true value.

        The shape is (rows, 2), or (rows, outputs, 2) if there are several outputs.

        Parameters
        ----------
        coverage : float, default=0.9
            The share of new rows whose true value should lie within their interval.
        """
        objective = self._fitted().objective
        self._model.check_coverage(coverage, "coverage")
        columns = ["lower", "upper"] if objective.outputs == 1 else None
        return self._map(X, _squeezed, columns, coverage)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Return quantiles of each row's target, which never cross.

        The shape is (rows, quantiles), or (rows, outputs, quantiles) if there are several outputs.
        They come from the same held-out errors as the intervals, so any loss will do.

        Parameters
        ----------
        quantiles : list of float
            The quantiles to predict, such as ``[0.1, 0.5, 0.9]``.
        """
        shares = self._fitted().checked_quantiles(quantiles)
        columns = shares if self._model.objective.outputs == 1 else None
        return self._map(X, _squeezed, columns, quantiles=shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict` whatever the loss, or the mean R² of several outputs."""
        y, predicted, weights = self._outcomes(X, y, sample_weight)
        return float(r2_score(self._quantities(y), predicted, sample_weight=weights))

    def _quantities(self, y: Any) -> Array:
        conventions = self._conventions()
        y = self._task(conventions).read_y("y", y)
        return new_quantities(y, self._origin.target_style, conventions)

    def _actual(self, y: Any) -> Array:
        objective, values = self._fitted().objective, self._quantities(y)
        if values.shape[1] != objective.outputs:
            raise InputError(f"Expected y to have rows like those in training, got {values.shape}.")
        return objective.actual_values(values[:, 0]) if objective.outputs == 1 else values

    def _task(self, conventions: Conventions) -> RegressionTask:
        criterion = Criterion.checked(self.loss, self.quantile, self.power)
        return RegressionTask(conventions, criterion, self.outliers)

    def _output(self, output: int) -> int:
        return checks.integer("output", output, 0, self._fitted().objective.outputs - 1)

    def _keep_out_of_fold(self, predictions: Array | None) -> None:
        self.oof_predictions_ = None if predictions is None else _squeezed(predictions)

    def _decision(self) -> Callable[[Array], Array]:
        return _squeezed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags


def _squeezed(outputs: Array) -> Array:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
