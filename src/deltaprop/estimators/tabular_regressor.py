"""`TabularRegressor`."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.estimators.tabular import BaseTabular
from deltaprop.files.reading import quoted
from deltaprop.large.overview import TargetCensus
from deltaprop.tabular.target import Quantities


@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, BaseTabular):
    """An ensemble of networks that predicts one or more quantities from a raw table.

    Its parameters and attributes are those of `TabularClassifier`, but for `class_weight`. The
    scores are R², the losses are RMSE, and the baseline is the mean.

    Examples
    --------
    >>> rooms = [1, 2, 3, 4, 5] * 20
    >>> model = TabularRegressor(effort="fast", random_state=0)
    >>> model = model.fit({"rooms": rooms}, [100_000 * each for each in rooms])
    >>> model.predict({"rooms": [3]}).round(-4)
    array([300000.])
    """

    def predict(self, X: Any) -> Any:
        """One number for each row, or a row of them if there are several outputs."""
        return self._map(X, _squeezed)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Limits that hold the true value for about that share of rows like those in training.

        The shape is (rows, 2), or (rows, outputs, 2) if there are several outputs.
        """
        coverage, model = checks.number("coverage", coverage, "(0, 1)"), self._fitted()
        return self._map(
            X,
            lambda predicted: _squeezed(model.interval(predicted, coverage)),
            ["lower", "upper"] if model.target.outputs == 1 else None,
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict`; with several outputs, the mean of theirs."""
        y, predicted, weights = self._outcomes(X, y, sample_weight)
        return float(r2_score(y, predicted, sample_weight=weights))

    def _read_target(self, name: str, y: Any) -> Array:
        values = checks.numbers(name, y)
        if values.ndim not in (1, 2):
            raise ValueError(
                f"Expected {name} to have 1 or 2 dimensions, got shape {values.shape}."
            )
        return values.reshape(len(values), -1)

    def _target_of(self, y: Array, weights: Array | None) -> Quantities:
        return (
            Quantities.of(y)
            if weights is None
            else Quantities.of(y[weights > 0], weights[weights > 0])
        )

    def _target_from(self, census: TargetCensus) -> Quantities:
        if census.quantities is None:
            raise ValueError(
                f"The target holds labels such as {quoted(next(iter(census.counts)))}, but "
                "regression needs numbers."
            )
        return census.quantities

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _squeezed(outputs: Array) -> Array:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
