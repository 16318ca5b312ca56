"""The objective of regression."""

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Self, final

import msgspec
import numpy as np

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.distribution import Distribution
from deltaprop.engines.interface import Samples
from deltaprop.errors import InputError, InvalidParameterError
from deltaprop.maths.losses import Loss
from deltaprop.tabular.data.exposure import Exposure
from deltaprop.tabular.data.target_statistics import Moments, TargetValues
from deltaprop.tabular.objectives.criterion import Criterion
from deltaprop.tabular.objectives.objective import Metric, Objective, Outcomes, Predictions
from deltaprop.tabular.objectives.units import TargetUnits
from deltaprop.text import quoted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

PEAK_RATE, PEAK_RATE_FOR_AMOUNTS = 0.075, 0.02
"""These were tuned on real tables. An exponential output needs the shorter steps."""
MAX_CORRECTION = 2
"""Amounts that are off by more than this factor are noise, and not a bias to correct."""
RANGE_MARGIN = 0.25
"""New rows of a skewed, noiseless target reach up to this share of its range beyond its ends."""


@final
class Regression(Objective, frozen=True, tag="regression"):
    """Targets are standardised, or are amounts over their mean. With an exposure they are rates."""

    moments: Moments
    """Their `mean` is the best constant, such as the median for the absolute error."""
    criterion: Criterion = Criterion()
    correction: Array | None = None
    """This factor on amounts, or term for quantiles, makes held-out ones right on average."""
    is_count: bool = False

    def __post_init__(self) -> None:
        arrays = [*msgspec.structs.astuple(self.moments), self.correction]
        if {each.shape for each in arrays if each is not None} != {(self.moments.mean.size,)}:
            raise ValueError("the moments are not one for each output")

    @classmethod
    def learn(cls, target: TargetValues, criterion: Criterion, exposure: Exposure) -> "Regression":
        if criterion.quantile and exposure.column is not None:
            raise InputError(
                f"{argument('exposure')} needs a loss that predicts the mean, so it cannot go "
                f"with {argument('loss', criterion.name)}."
            )
        if (exact := target.moments) is None:
            raise InputError(
                f"The target holds labels such as {quoted(target.labels[0])}, but regression "
                "needs numbers."
            )
        criterion.check_targets(float(exact.low.min()))
        if criterion.for_amounts and not exact.high.all():
            raise InputError("The target is 0 in every row, so there is nothing to learn.")
        seen = [tails.whole for tails in target.tails]
        moments = _with_round_range(exact, seen)
        if criterion.quantile:
            shares = np.array([criterion.quantile, 0.1, 0.9])
            middle, low, high = np.array([each.blurred().quantiles(shares) for each in seen]).T
            scale = np.where(high > low, np.minimum((high - low) / 2, exact.scale), exact.scale)
            moments = msgspec.structs.replace(moments, mean=middle, scale=scale)
        counts = criterion.power == 1 and not any((each.values % 1).any() for each in seen)
        return cls(moments, criterion, is_count=counts, exposure=exposure)

    def fitted_to(self, rows: Array, y: Array, weights: Array | None) -> Self:
        """With an exposure, the moments become those of the rates."""
        if self.exposure.column is None:
            return self
        exposure = self.exposure.learned(rows, weights)
        weights = np.asarray(exposure.training_weights(rows, weights))
        rates = exposure.rates(rows, y.reshape(len(y), -1))
        seen = [*map(Distribution.of, rates[weights > 0].T)]
        moments = _with_round_range(Moments.of(rates, weights), seen)
        return msgspec.structs.replace(self, moments=moments, exposure=exposure)

    @property
    def output(self) -> str:
        return "exp" if self.criterion.for_amounts else "linear"

    @property
    def loss(self) -> Loss:
        return self.criterion.engine_loss

    @property
    def loss_name(self) -> str:
        return self.criterion.name

    @property
    def peak_rate(self) -> float:
        return PEAK_RATE_FOR_AMOUNTS if self.criterion.for_amounts else PEAK_RATE

    @property
    def metrics(self) -> tuple[Metric, Metric]:
        return self.criterion.metrics

    @property
    def row_loss_name(self) -> str:
        squared = self.criterion.name == "squared_error"
        return "squared error over the target's variance" if squared else "loss, on a scaled target"

    @property
    def title(self) -> str:
        name = self.criterion.name
        return "Regression" + f" with the loss {name}" * (name != "squared_error")

    @property
    def outputs(self) -> int:
        return len(self.moments.mean)

    @cached_property
    def units(self) -> TargetUnits:
        moments, is_amount = self.moments, self.criterion.for_amounts
        origin, unit = moments.mean * (not is_amount), moments.mean if is_amount else moments.scale
        floors = np.where(moments.low >= 0, 0, -np.inf)
        quantile = self.criterion.quantile
        span = None if self.exposure.column else np.column_stack([moments.low, moments.high])
        return TargetUnits(origin, unit, floors, is_amount, self.is_count, span, quantile)

    def samples(self, rows: Array, y: Array, weights: Array | None = None) -> Samples:
        y = y.reshape(len(y), self.outputs)
        self.criterion.check_targets(y.min(initial=1))
        targets = (self.exposure.rates(rows, y) - self.units.origin) / self.units.unit
        least = 1e-30 if self.criterion.power >= 2 else -1e9
        weights = self.exposure.training_weights(rows, weights)
        return Samples(rows, targets.clip(least, 1e9).astype(np.float32), weights)

    def row_losses(self, targets: Array, outputs: Array) -> Array:
        return np.asarray(self.criterion.losses(targets, outputs).mean(axis=1))

    @property
    def engine_loss_scale(self) -> float:
        """The engine's loss is summed over the outputs, and a square or a deviance is halved."""
        return (1 if self.criterion.quantile else 2) / self.outputs

    def calibrated(self, targets: Array, outputs: Array, weights: Array) -> Self:
        if quantile := self.criterion.quantile:
            errors = targets - outputs
            correction = np.quantile(errors, quantile, 0, weights=weights, method="inverted_cdf")
        elif self.criterion.for_amounts:
            actual, expected = (np.einsum("r,ro->o", weights, each) for each in (targets, outputs))
            correction = ((actual + 1) / (expected + 1)).clip(1 / MAX_CORRECTION, MAX_CORRECTION)
        else:
            return self
        return msgspec.structs.replace(self, correction=correction.astype(np.float64))

    def with_wider_range(self) -> Self:
        low, high = self.moments.low, self.moments.high
        margin = RANGE_MARGIN * high - RANGE_MARGIN * low
        low = np.maximum(low - margin, self.units.floors)
        moments = msgspec.structs.replace(self.moments, low=low, high=high + margin)
        return msgspec.structs.replace(self, moments=moments)

    def for_student(self) -> Self:
        """The student matches the teacher's output, even if that is a quantile."""
        criterion = Criterion("poisson", power=1.0) if self.criterion.for_amounts else Criterion()
        return msgspec.structs.replace(self, criterion=criterion)

    def predictions(self, outputs: Array) -> Array:
        """As with trees, the predictions stay within the range that training saw."""
        factor, term = self._corrected
        return np.asarray((outputs * factor + term).clip(self.moments.low, self.moments.high))

    def prediction_slope(self, outputs: Array, which: Array) -> Array:
        values, chosen = self.predictions(outputs), np.arange(self.outputs) == which[:, None]
        is_within = (values > self.moments.low) & (values < self.moments.high)
        return np.asarray(self._corrected[0] * (chosen & is_within))

    def export(self, graph: "Graph", outputs: str) -> str:
        factor, term = self._corrected
        values = graph("Add", graph("Mul", outputs, factor), term)
        return graph("Min", graph("Max", values, self.moments.low), self.moments.high)

    @property
    def _corrected(self) -> tuple[Array, Array]:
        """These are the factor and the term that turn outputs into predictions."""
        origin, unit = self.units.origin, self.units.unit
        if self.correction is None:
            return unit, origin
        if self.criterion.for_amounts:
            return unit * self.correction, origin
        return unit, origin + unit * self.correction

    def export_outputs(self, graph: "Graph", predictions: str) -> None:
        graph.quantities(predictions, np.float64, self.outputs)

    def check_coverage(self, coverage: float, name: str) -> None:
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise InvalidParameterError(
                f"{argument(name)} must be a share between 0 and 1, such as 0.9; got {coverage!r}."
            )

    def columns(self, predictions: Predictions) -> dict[str, Array]:
        parts = {"prediction": predictions.values}
        if (limits := predictions.limits) is not None:
            parts |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        return {
            name + f"_{i}" * (self.outputs > 1): values[:, i]
            for i in range(self.outputs)
            for name, values in parts.items()
        }

    def explained(self, predictions: Array) -> Array:
        return predictions

    def explained_slope(self, z: Array, which: Array) -> Array:
        slope = self._corrected[0] * (np.exp(z.clip(max=30)) if self.criterion.for_amounts else 1)
        return np.asarray(slope * (np.arange(self.outputs) == which[:, None]))

    def outcomes(self, samples: Samples, predictions: Array) -> Outcomes:
        exposure = self.exposure.of_rows(samples.inputs)
        weights = self.exposure.scoring_weights(samples.inputs, samples.row_weights)
        actual = self.units.values(samples.targets) * exposure
        actual = actual.round() if self.is_count else actual
        return Outcomes(actual, predictions * exposure, weights, exposure)

    def actual_values(self, y: Array) -> Array:
        if self.outputs > 1:
            raise InputError("This model has several outputs. Score it from Python.")
        self.criterion.check_targets(y.min(initial=1))
        return y[:, None]

    def with_baseline_of(self, samples: Samples) -> Self:
        best = self.units.best_constant(self.units.values(samples.targets), samples.row_weights)
        moments = msgspec.structs.replace(self.moments, mean=best)
        return msgspec.structs.replace(self, moments=moments)

    def errors(self, outcomes: Outcomes) -> tuple[Array, Array]:
        terms = self.score_terms(outcomes).mean(axis=2)
        return terms[:, 0], terms[:, 1]

    def numeric_targets(self, targets: Array) -> Array:
        return targets

    def mismatch(self, targets: Array, others: Array) -> float:
        return float(np.square(targets - others, dtype=np.float64).mean())

    def score_terms(self, outcomes: Outcomes) -> Array:
        """The terms are in units of the target's scale, since squares may overflow."""
        scale, losses = self.moments.scale, self.criterion.losses
        actual, trivial = outcomes.actual / scale, self.moments.mean / scale * outcomes.exposure
        deviations = actual - self.moments.mean / scale * self.exposure.mean
        ours = losses(actual, outcomes.predicted / scale)
        return np.stack([ours, losses(actual, trivial), deviations, deviations**2], axis=1)

    def scores(self, means: Array) -> list[float]:
        return self._scores(means, self.moments.scale)

    def scores_by_output(self, means: Array) -> list[list[float]]:
        outputs = range(self.outputs if self.outputs > 1 else 0)
        return [self._scores(means[:, [i]], self.moments.scale[[i]]) for i in outputs]

    def _scores(self, means: Array, scale: Array) -> list[float]:
        ours, trivial, shift, squares = means
        squared, figures = self.criterion.name == "squared_error", []
        whole = squares - shift**2 if squared else trivial
        for error in (ours, trivial):
            explained = np.where(whole > 1e-12, 1 - error / whole.clip(min=1e-12), error == 0)
            if squared:
                loss = np.sqrt(np.mean(error * (scale / scale.max()) ** 2)) * scale.max()
            else:
                loss = np.mean(error * scale ** (2 - (self.criterion.power or 1)))
            figures += [float(explained.mean()), float(loss)]
        return figures


def _with_round_range(exact: Moments, seen: list[Distribution]) -> Moments:
    """Widen the range to round numbers, since the exact extremes could give their rows away."""
    low, high = np.array([each.round_range() for each in seen]).T
    constant = exact.low == exact.high
    low = np.where(constant, exact.low, np.where(exact.low >= 0, low.clip(min=0), low))
    return msgspec.structs.replace(exact, low=low, high=np.where(constant, exact.high, high))
