"""How good predictions are, beside the trivial ones: the classes' shares, or the mean."""

from dataclasses import dataclass, field
from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.target import Classes, Target, row_losses


class Scores(NamedTuple):
    score: float
    """Accuracy or R²."""
    loss: float
    """Log loss or RMSE."""
    baseline_score: float
    baseline_loss: float
    rows: int

    def named(self, target: Target) -> dict[str, tuple[float, float]]:
        """Each measure, for the model and for the baseline."""
        score, loss = ("accuracy", "log_loss") if isinstance(target, Classes) else ("r2", "rmse")
        return {score: (self.score, self.baseline_score), loss: (self.loss, self.baseline_loss)}

    def lines(self, target: Target) -> list[str]:
        baseline = "the majority class" if isinstance(target, Classes) else "the mean"
        titles = {"accuracy": "accuracy", "log_loss": "log loss", "r2": "R²", "rmse": "RMSE"}
        baselines = {"log_loss": "the classes' shares"}
        return [
            (
                f"{titles[name]:<9}{_figure(name, ours):>10}   baseline {_figure(name, trivial)} "
                f"({baselines.get(name, baseline)})"
            )
            for name, (ours, trivial) in self.named(target).items()
        ]


def _figure(name: str, value: float) -> str:
    if name == "rmse":
        return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"
    return f"{value:.1%}" if name == "accuracy" else f"{round(value, 3) + 0:.3f}"


@final
@dataclass
class Scorer:
    """Adds up a piece at a time, so that data of any length can be scored."""

    target: Target
    rows: int = 0
    _weight: float = 0.0
    _sums: Array = field(default_factory=lambda: np.zeros(1))

    def add(self, actual: Array, predicted: Array, weights: Array | None = None) -> None:
        """Labels' places and probabilities, or quantities in their own units."""
        target = self.target
        if isinstance(target, Classes):
            # The place −1 is a class that training never saw, and so has no probability.
            padded = np.column_stack([predicted, np.zeros(len(actual))])
            shares = np.broadcast_to(np.append(target.shares, 0), padded.shape)
            terms = np.array(
                [
                    each
                    for p in (padded, shares)
                    for each in (p.argmax(axis=1) == actual, row_losses(actual, p))
                ]
            ).T
        else:
            errors, deviations = (
                (actual - predicted) / target.scale,
                (actual - target.mean) / target.scale,
            )
            terms = np.stack([errors**2, deviations, deviations**2], axis=1)
        weights = np.ones(len(actual)) if weights is None else weights
        self._sums = self._sums + np.einsum("r,r...->...", weights, terms)
        self._weight += float(weights.sum())
        self.rows += len(actual)

    def scores(self) -> Scores:
        means = self._sums / self._weight
        if isinstance(self.target, Classes):
            score, loss, baseline_score, baseline_loss = means.tolist()
            return Scores(score, loss, baseline_score, baseline_loss, self.rows)
        ours, shift, trivial = means
        variance, scale = trivial - shift**2, self.target.scale
        score, baseline_score = (
            float(np.mean(np.where(variance > 1e-12, 1 - e / variance.clip(min=1e-12), e == 0)))
            for e in (ours, trivial)
        )
        loss, baseline_loss = (
            float(np.sqrt(np.mean(e * (scale / scale.max()) ** 2)) * scale.max())
            for e in (ours, trivial)
        )
        return Scores(score, loss, baseline_score, baseline_loss, self.rows)
