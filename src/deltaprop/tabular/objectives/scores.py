"""How good predictions are, beside the trivial ones: the classes' shares, or the mean."""

from dataclasses import dataclass, field
from typing import Any, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.objectives.objective import Metric, Objective, Outcomes
from deltaprop.tabular.objectives.ranking import Ranking
from deltaprop.text import quoted


@final
class Scores(msgspec.Struct, frozen=True):
    score: float
    """The score is accuracy, R² or D²."""
    loss: float
    """The loss is log loss, RMSE or another loss of regression."""
    baseline_score: float
    baseline_loss: float
    rows: int
    ranking: tuple[float, float, float] | None = None
    """With two classes, these are ROC AUC, average precision, and the precision of chance."""
    by_output: tuple["Scores", ...] = ()
    """With several quantities, which may be in different units, each has scores of its own."""

    @classmethod
    def of(cls, objective: Objective, outcomes: Outcomes) -> "Scores":
        (scorer := Scorer(objective)).add(outcomes)
        return scorer.scores()

    def _figures(self, objective: Objective) -> list[tuple[Metric, float, float]]:
        score, loss = objective.metrics
        figures = [(score, self.score, self.baseline_score), (loss, self.loss, self.baseline_loss)]
        if self.ranking and objective.labels is not None and objective.positive is not None:
            share = f"the share of {quoted(objective.labels[objective.positive])}"
            figures.append((Metric("roc_auc", "ROC AUC", "chance"), self.ranking[0], 0.5))
            figures.append(
                (Metric("average_precision", "average precision", share), *self.ranking[1:])
            )
        return figures

    def facts(self, objective: Objective) -> dict[str, Any]:
        figures = self._figures(objective)
        baseline = {metric.key: trivial for metric, _, trivial in figures}
        facts = {"rows": self.rows, **{m.key: ours for m, ours, _ in figures}, "baseline": baseline}
        outputs = [each.facts(objective) for each in self.by_output]
        return facts | ({"outputs": outputs} if outputs else {})

    def lines(self, objective: Objective, baseline: str | None = None) -> list[str]:
        """`baseline` names the trivial answer, if that is not the objective's usual one."""
        figures = self._figures(objective)
        width = max(9, *(len(metric.title) for metric, _, _ in figures))
        lines = [
            f"{m.title:<{width}}{m.format(ours):>10}   "
            f"baseline {m.format(trivial)} ({baseline or m.baseline})"
            for m, ours, trivial in figures
        ]
        for number, scores in enumerate(self.by_output):
            lines += [f"  output {number}: {line}" for line in scores.lines(objective)]
        return lines


@final
@dataclass
class Scorer:
    """Adds up the scores a piece at a time, so that data of any length can be scored."""

    objective: Objective
    rows: int = 0
    _weight: float = 0.0
    _sums: Array = field(default_factory=lambda: np.zeros(1))
    _ranking: Ranking = field(default_factory=Ranking)

    def add(self, outcomes: Outcomes) -> None:
        (actual, predicted, weights, _), terms = outcomes, self.objective.score_terms(outcomes)
        if self.objective.positive is not None:
            self._ranking.add(actual, predicted, weights)
        self._sums = self._sums + np.einsum("r,r...->...", weights, terms)
        self._weight += float(weights.sum())
        self.rows += len(actual)

    def scores(self) -> Scores:
        means, positive = self._sums / self._weight, self.objective.positive
        ranking = None if positive is None else self._ranking.scores(positive)
        outputs = [
            Scores(a, b, c, d, self.rows) for a, b, c, d in self.objective.scores_by_output(means)
        ]
        score, loss, *baseline = self.objective.scores(means)
        return Scores(score, loss, baseline[0], baseline[1], self.rows, ranking, tuple(outputs))
