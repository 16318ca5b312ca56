"""How good predictions are, beside the trivial ones: the classes' shares, or the mean."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.objectives.objective import Metric, Objective, Outcomes
from deltaprop.tabular.objectives.ranking import Histogram, Ranking
from deltaprop.text import quoted

JACKKNIFE_GROUPS, BOOTSTRAP_DRAWS = 64, 100
"""Either gives a standard error to within about a tenth of itself."""


class Figure(NamedTuple):
    metric: Metric
    value: float
    baseline: float


@final
class TwoClasses(msgspec.Struct, frozen=True, eq=False):
    """What it takes to score two classes again, at another threshold."""

    positive: Literal[0, 1]
    threshold: float | None
    confusion: Array
    """This has the actual classes in rows and, at that threshold, the predicted ones in columns."""
    histogram: Histogram
    """Its weights add up to Kish's effective sample size, which unequal weights make smaller."""

    def __post_init__(self) -> None:
        if self.confusion.shape != (2, 2):
            raise ValueError("the confusion matrix does not fit two classes")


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
    errors: tuple[float, float] | None = None
    """These are the standard errors of the score and of the loss."""
    two_classes: TwoClasses | None = None

    @classmethod
    def of(cls, objective: Objective, outcomes: Outcomes) -> "Scores":
        (scorer := Scorer(objective)).add(outcomes)
        return scorer.scores()

    def at(self, objective: Objective) -> "Scores":
        """Return the scores for the objective's positive class and threshold, if those changed."""
        if not (two := self.two_classes) or (rule := objective.decision_rule) is None:
            return self
        if rule == (two.positive, two.threshold):
            return self
        ranking = self.ranking if rule[0] == two.positive else two.histogram.ranking(rule[0])
        return self._with(TwoClasses(*rule, two.histogram.confusion(*rule), two.histogram), ranking)

    def _with(self, two: TwoClasses, ranking: tuple[float, float, float] | None) -> "Scores":
        """The confusion matrix may have any scale."""
        shares, replace = two.confusion / (two.confusion.sum() or 1), msgspec.structs.replace
        two = replace(two, confusion=shares * self.rows)
        return replace(self, score=float(shares.trace()), ranking=ranking, two_classes=two)

    def figures(self, objective: Objective, baseline: str | None = None) -> list[Figure]:
        """`baseline` names the trivial answer, if that is not the objective's usual one."""
        now, labels, positive = self.at(objective), objective.labels, objective.positive
        score, loss = (m._replace(baseline=baseline or m.baseline) for m in objective.metrics)
        figures = [(score, now.score, now.baseline_score), (loss, now.loss, now.baseline_loss)]
        if labels is not None and positive is not None:
            share = f"the share of {quoted(labels[positive])}"
            if now.ranking:
                average = Metric("average_precision", "average precision", share)
                figures.append((Metric("roc_auc", "ROC AUC", "chance"), now.ranking[0], 0.5))
                figures.append((average, *now.ranking[1:]))
            if (two := now.two_classes) and two.threshold is not None:
                found, rows = two.confusion[positive, positive], two.confusion.sum()
                actual, flagged = two.confusion[positive].sum(), two.confusion[:, positive].sum()
                precision = Metric("precision", "precision", share, score.format)
                recall = Metric("recall", "recall", "as many rows at random", score.format)
                figures.append((precision, _share(found, flagged), _share(actual, rows)))
                figures.append((recall, _share(found, actual), _share(flagged, rows)))
        return [Figure(*each) for each in figures]

    def standard_errors(self, objective: Objective) -> dict[str, float]:
        """Return them by the metrics' keys. Two classes get most by a Bayesian bootstrap."""
        errors = {m.key: e for m, e in zip(objective.metrics, self.errors or (), strict=False)}
        if not (errors and (two := self.at(objective).two_classes)):
            return errors
        bins, random, draws = two.histogram, np.random.default_rng(0), []
        # Jeffreys' prior adds half a row, so that a few rows that all agree still leave a doubt.
        counts = two.confusion * bins.weights.sum() / self.rows + 0.5
        for _ in range(BOOTSTRAP_DRAWS):
            ranking = Histogram(bins.log_odds, random.gamma(bins.weights)).ranking(two.positive)
            drawn = self._with(
                msgspec.structs.replace(two, confusion=random.gamma(counts)), ranking
            )
            draws.append({metric.key: value for metric, value, _ in drawn.figures(objective)})
        keys = draws[0].keys() - {objective.metrics[1].key}
        return errors | {key: float(np.std([d[key] for d in draws if key in d])) for key in keys}

    def facts(self, objective: Objective) -> dict[str, Any]:
        figures = self.figures(objective)
        baseline = {metric.key: trivial for metric, _, trivial in figures}
        facts = {"rows": self.rows, **{m.key: ours for m, ours, _ in figures}, "baseline": baseline}
        outputs = [each.facts(objective) for each in self.by_output]
        return facts | ({"outputs": outputs} if outputs else {})

    def lines(self, objective: Objective, baseline: str | None = None) -> list[str]:
        figures = self.figures(objective, baseline)
        width = max(9, *(len(metric.title) for metric, _, _ in figures))
        lines = [
            f"{m.title:<{width}}{m.format(ours):>10}   baseline {m.format(trivial)} ({m.baseline})"
            for m, ours, trivial in figures
        ]
        for number, scores in enumerate(self.by_output):
            lines += [f"  output {number}: {line}" for line in scores.lines(objective)]
        return lines


@final
@dataclass
class Scorer:
    """Adds up the scores a piece at a time, so that data of any length can be scored.

    The rows are dealt into groups at random. Leaving out each in turn gives the standard errors.
    """

    objective: Objective
    rows: int = 0
    _weights: Array = field(default_factory=lambda: np.zeros(JACKKNIFE_GROUPS))
    _sums: Array = field(default_factory=lambda: np.zeros(1))
    _squared_weight: float = 0.0
    _confusion: Array = field(default_factory=lambda: np.zeros((2, 2)))
    _ranking: Ranking = field(default_factory=Ranking)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, outcomes: Outcomes) -> None:
        (actual, predicted, weights, _), terms = outcomes, self.objective.score_terms(outcomes)
        if self.objective.positive is not None:
            self._ranking.add(actual, predicted, weights)
            cells = actual, self.objective.decisions(predicted)
            np.add.at(self._confusion, cells, weights * (actual >= 0))
        groups = (self._random.random(len(actual)) * JACKKNIFE_GROUPS).astype(int)
        sums = np.zeros((JACKKNIFE_GROUPS, *terms.shape[1:]))
        np.add.at(sums, groups, np.einsum("r,r...->r...", weights, terms))
        self._sums = self._sums + sums
        self._weights += np.bincount(groups, weights, JACKKNIFE_GROUPS)
        self._squared_weight += float(np.square(weights).sum())
        self.rows += len(actual)

    def scores(self) -> Scores:
        objective, sums, weight = self.objective, self._sums.sum(axis=0), self._weights.sum()
        outputs = tuple(
            Scores(a, b, c, d, self.rows)
            for a, b, c, d in objective.scores_by_output(sums / weight)
        )
        ranking = two = None
        if rule := objective.decision_rule:
            ranking, scale = self._ranking.fine().ranking(rule[0]), weight / self._squared_weight
            two = TwoClasses(
                *rule, self._confusion * (self.rows / weight), self._ranking.coarse(scale)
            )
        a, b, c, d = objective.scores(sums / weight)
        return Scores(a, b, c, d, self.rows, ranking, outputs, self._errors(), two)

    def _errors(self) -> tuple[float, float] | None:
        sums, weights = self._sums[self._weights > 0], self._weights[self._weights > 0]
        others = (sums.sum(axis=0) - sums).T / (weights.sum() - weights).clip(min=1e-300)
        if len(weights) < 2:
            return None
        # Rounding may leave a sum of squares below 0, and a square of the scores may overflow.
        with np.errstate(all="ignore"):
            without = np.array([self.objective.scores(means)[:2] for means in others.T])
            errors = without.std(axis=0) * np.sqrt(len(weights) - 1)
        return (float(errors[0]), float(errors[1])) if np.isfinite(errors).all() else None


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
