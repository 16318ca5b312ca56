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
from deltaprop.errors import InputError
from deltaprop.tabular.data.target import new_quantities
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.criterion import Criterion
from deltaprop.tabular.objectives.tasks import RegressionTask


@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, BaseTabular):
    """An ensemble of networks that predicts one or more quantities from a raw table.

    Its parameters and attributes are those of `TabularClassifier`, but for those about classes.
    By default the scores are R², the losses are RMSE, and the baseline is the mean.

    Parameters
    ----------
    loss
        "squared_error", "absolute_error" or "quantile"; or for counts and amounts "poisson",
        "gamma" or "tweedie". With any but the first, the scores are D², the share of the baseline's
        loss that the model saves. `score` is always R².
    quantile
        The one to predict with the loss "quantile".
    power
        Of the loss "tweedie", from 1 to 3. By default 1.5, which suits amounts among zeros.
    outliers
        What to do with targets that lie beyond all others by a hundred times their range: "keep"
        or "drop" them. "auto" drops fewer than five with a warning, and refuses more.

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
        """As `TabularClassifier.fit`. With an `exposure`, y is a count or an amount over that.

        If it names a column, `predict` gives each row's expected amount. If it is the values,
        predictions and their intervals are rates.

        `series` lists the columns that name a row's series, such as a shop and an item. Each is
        forecast on its own level and trend. By default they are found, and `[]` means one series.
        """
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

        A row adds up to its prediction, less `base_value_`.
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
        """Return limits that hold the true value for about that share of new rows.

        The shape is (rows, 2), or (rows, outputs, 2) if there are several outputs.
        """
        objective = self._fitted().objective
        self._model.check_coverage(coverage, "coverage")
        columns = ["lower", "upper"] if objective.outputs == 1 else None
        return self._map(X, _squeezed, columns, coverage)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Return values that those shares of new rows fall below, such as [0.1, 0.5, 0.9].

        The shape is (rows, quantiles), or (rows, outputs, quantiles) if there are several outputs.
        They come from the same held-out errors as the intervals, and they never cross.
        """
        shares = self._fitted().checked_quantiles(quantiles)
        columns = shares if self._model.objective.outputs == 1 else None
        return self._map(X, _squeezed, columns, quantiles=shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, or the mean R² of several outputs."""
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
