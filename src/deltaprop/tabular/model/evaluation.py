"""Binned summaries of scored rows, which a report draws. Each bin has five rows or more."""

import re
from typing import NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.distribution import MIN_SHARED_ROWS, Distribution
from deltaprop.tabular.objectives.objective import Objective, Outcomes
from deltaprop.tabular.objectives.scores import Scores

REPORTED_COVERAGES, RESIDUAL_PERCENTILES = (0.5, 0.9), (5, 25, 75, 95)
"""These show the middle of the errors, and their tails."""
MAX_CONFUSION_CLASSES, MAX_REPORTED_OUTPUTS, MAX_SEGMENTS = 10, 4, 20
"""A page has room for so many of the commonest. A model file's bins depend on the first two."""

Bins = dict[str, Array]
"""A small table, whose columns have an entry for each bin."""


class ScoredRows(NamedTuple):
    """Rows with their predictions. No model keeps these."""

    outcomes: Outcomes
    covered: Array
    """This has the shape (rows, outputs, coverages), and says which intervals held the truth."""
    segments: Array | None = None
    times: Array | None = None

    @classmethod
    def of(cls, outcomes: Outcomes, limits: list[Array]) -> "ScoredRows":
        """A regression has `limits` for each of the `REPORTED_COVERAGES`."""
        actual, predicted, weights, exposure = outcomes
        covered = np.zeros((len(actual), predicted.shape[1], len(limits)), bool)
        for place, each in enumerate(limits):
            covered[..., place] = (each[..., 0] <= actual) & (actual <= each[..., 1])
        exposure = np.broadcast_to(exposure, (len(actual), 1))
        return cls(Outcomes(actual, predicted, weights, exposure), covered)

    @classmethod
    def joined(cls, pieces: list["ScoredRows"]) -> "ScoredRows":
        outcomes, *others = zip(*pieces, strict=True)
        covered, *optional = (None if each[0] is None else np.concatenate(each) for each in others)
        joined = Outcomes(*map(np.concatenate, zip(*outcomes, strict=True)))
        return cls(joined, np.asarray(covered), *optional)

    def by_segment(self, objective: Objective) -> dict[str, Scores]:
        """Score the commonest segments, and all the others together."""
        assert self.segments is not None
        counted = self.outcomes.weights > 0
        names, places = np.unique(self.segments[counted], return_inverse=True)
        shown = np.argsort(-np.bincount(places), kind="stable")[:MAX_SEGMENTS]
        in_order = sorted(shown, key=lambda each: re.sub(r"\d+", _zero_padded, names[each]))
        members = {names[each]: places == each for each in in_order}
        if others := len(names) - len(shown):
            members[f"({others:,} others)"] = ~np.isin(places, shown)
        columns = [np.asarray(each)[counted] for each in self.outcomes]
        return {
            name: Scores.of(objective, Outcomes(*(each[rows] for each in columns)))
            for name, rows in members.items()
        }


@final
class Evaluation(msgspec.Struct, frozen=True, eq=False):
    deciles: list[Bins]
    """These are by decile of each output, of the second of two classes, or of the likeliest."""
    confusion: Array | None = None
    """Of more than two classes, this has the commonest, and then one for all the others."""

    def __post_init__(self) -> None:
        for bins in filter(None, self.deciles):  # Fewer than five rows have no bins.
            require_bins(bins, {"rows", "share", "predicted", "actual", "error"})

    @classmethod
    def of(cls, objective: Objective, rows: ScoredRows) -> "Evaluation":
        actual, predicted, weights, exposure = rows.outcomes
        if units := objective.units:
            # Rates are compared, and a row that was at risk for longer counts for more.
            at_risk = np.asarray(exposure).clip(min=1e-300)
            rates = (actual / at_risk).T, (predicted / at_risk).T, rows.covered.transpose(1, 0, 2)
            outputs = list(zip(*rates, strict=True))[:MAX_REPORTED_OUTPUTS]
            weights = weights * np.ravel(exposure)
            return cls([_deciles(weights, *each, units.quantile) for each in outputs])
        if objective.positive is not None:
            return cls([_deciles(weights, actual == 1, predicted[:, 1])])
        decisions = objective.decisions(predicted)
        shown = reported_outputs(objective)
        places = np.full(objective.outputs + 1, len(shown))  # An unseen label has the index −1.
        places[shown] = np.arange(len(shown))
        confusion = np.zeros((len(shown) + 1, len(shown) + 1))
        np.add.at(confusion, (places[actual], places[decisions]), weights / weights.mean())
        return cls([_deciles(weights, actual == decisions, predicted.max(axis=1))], confusion)


def reported_outputs(objective: Objective) -> Array:
    most = MAX_REPORTED_OUTPUTS if objective.units else MAX_CONFUSION_CLASSES
    return np.sort(objective.commonest[:most])


def require_bins(bins: Bins, names: set[str]) -> None:
    if names - bins.keys() or len({each.shape[:1] for each in bins.values()} - {()}) != 1:
        raise ValueError("a summary lacks a column, or its columns differ in length")


def segments_of(cells: Cells) -> Array:
    names, places = cells.levels()
    return np.array([(name or "").strip() or "(missing)" for name in names], object)[places]


def _zero_padded(digits: re.Match[str]) -> str:
    """With this, "band 9" sorts before "band 10"."""
    return digits[0].zfill(20)


def _deciles(
    weights: Array,
    actual: Array,
    predicted: Array,
    covered: Array | None = None,
    quantile: float | None = None,
) -> Bins:
    """A quantity says which intervals `covered` each row. It may be compared at a `quantile`."""
    # Rows of one prediction are shuffled, since the table may be sorted by its target.
    order = np.random.default_rng(0).permutation(np.flatnonzero(weights > 0))
    order = order[np.argsort(predicted[order], kind="stable")]
    count = np.clip(len(order) // (2 * MIN_SHARED_ROWS), 1, 10)
    found, total = [], weights.sum()
    for rows in np.array_split(order, count) if len(order) >= MIN_SHARED_ROWS else ():
        shares, residuals = weights[rows] / weights[rows].sum(), actual[rows] - predicted[rows]
        mean, bias = shares @ predicted[rows], shares @ residuals
        error = np.hypot.reduce(shares * (residuals - bias))
        own = {"rows": len(rows), "share": weights[rows].sum() / total, "predicted": mean}
        own |= {"actual": mean + bias, "error": error}
        if covered is not None:
            points = np.array([quantile or 0.5, *np.divide(RESIDUAL_PERCENTILES, 100)])
            middle, *bands = Distribution.of(residuals).blurred().quantiles(points)
            own |= {"actual": mean + middle, "error": 0.0} if quantile else {}
            own |= {f"residual_{p}": q for p, q in zip(RESIDUAL_PERCENTILES, bands, strict=True)}
            pairs = zip(REPORTED_COVERAGES, covered[rows].mean(axis=0), strict=True)
            own |= {f"covered_{100 * coverage:.0f}": share for coverage, share in pairs}
        found.append(own)
    return {name: np.array([each[name] for each in found], float) for name in (found or [{}])[0]}
