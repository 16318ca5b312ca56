"""Makes a model of trained networks: their shares, its calibration and its honest scores."""

from typing import NamedTuple

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular import findings
from deltaprop.tabular.blending import Ensemble, held_out_predictions, tuned
from deltaprop.tabular.calibration import learn_intervals, residuals_of, spans_of
from deltaprop.tabular.explanation import Explainer, Reference
from deltaprop.tabular.intervals import Intervals
from deltaprop.tabular.later import Later
from deltaprop.tabular.model import Member, Newcomers, TableModel
from deltaprop.tabular.narrowing import narrowing
from deltaprop.tabular.newcomers import customer_column, on_newcomers
from deltaprop.tabular.objective import HeldOut, Objective
from deltaprop.tabular.quantities import Quantities
from deltaprop.tabular.runner import Runner
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.settings import Fit


class Trained(NamedTuple):
    model: TableModel
    held_out: HeldOut
    rows: Array
    """The numbers of the held-out rows."""
    warnings: list[str]
    out_of_fold: Array | None = None
    """A prediction for each row in memory, or NaN."""


class Assembly(NamedTuple):
    fit: Fit
    shipped: Ensemble
    scored: Ensemble
    """The same, unless the user's folds leave some rows out of every network's training."""
    copies: Array
    """For each row, a number that its copies share."""
    seed: int
    forward: Scores | None = None
    later: Later | None = None
    runner: Runner | None = None
    """For more networks on the same rows, if they are in memory."""
    grouped: bool = False
    """Whether the folds already keep the user's groups apart."""
    ahead: Array | None = None
    """With a validation set: how much later than the training data each row is, or 0."""

    def assembled(self) -> Trained:
        fit, encoder = self.fit, self.fit.schema.encoder
        members, importance = self._members()
        objective = tuned(fit.objective, self.shipped.folds, self.shipped.votes)
        rows, held, predicted = self._held_out()
        if self.later and self.ahead is not None:
            engine = fit.settings.engine
            self.later.carry_on(objective, predicted, held.inputs, self.ahead[rows], engine, 1)
        _, distinct, places, counts = np.unique(self.copies[rows], True, True, True)
        # Copies keep their weight in training, but new rows do not come in copies.
        held = held._replace(weights=held.row_weights / counts[places])
        held_out = objective.held_out(held, predicted)
        objective = objective.with_threshold(held_out, fit.settings.threshold)
        baseline = objective.rebased(held) if counts.max() > 1 else objective
        customers = None if self.grouped else customer_column(encoder, importance, held.inputs)
        new = (
            on_newcomers(fit, self.runner, objective, self.shipped, customers)
            if customers
            else None
        )
        random = np.random.default_rng(self.seed)
        half = random.permutation(len(counts))[places] % 2 == 0
        some = random.permutation(len(rows))[: max(min(1024, 2**20 // encoder.width), 64)]
        explainer = Explainer(encoder, objective, [(m.share, m.network) for m in members])
        used = importance[[column.used for column in encoder.columns]]
        model = TableModel(
            encoder,
            objective,
            members,
            Scores.of(baseline, held_out),
            importance,
            self.shipped.rows,
            self._intervals(objective, held_out, held.inputs, half, new),
            self.forward,
            self.later,
            Newcomers(customers, Scores.of(objective, new)) if customers and new else None,
            Reference.of(
                explainer, held.inputs[some], predicted[:: -(-predicted.size // 2**20)], used
            ),
            fit.notes,
            self.ahead is not None,
        )
        read = [member.network.embedding for member in members] + [
            n.embedding
            for n in (self.later.trend.networks if self.later and self.later.trend else ())
        ]
        if all(each and each.categories == encoder.embedding(1, False).categories for each in read):
            model = msgspec.structs.replace(model, encoder=encoder.without_common_values())
        warnings = findings.divergence(self.shipped)
        warnings += findings.no_skill(baseline, held_out, fit.schema.origin.target or "y")
        expected = {customers, self.later.column if self.later else None, encoder.exposure}
        once = held.take(distinct[:20_000])
        warnings += findings.leaks(encoder, objective, importance, once, expected)
        return Trained(model, held_out, rows, warnings)

    def _intervals(
        self,
        objective: Objective,
        held_out: HeldOut,
        inputs: Array,
        half: Array,
        new: HeldOut | None,
    ) -> Intervals | None:
        if not isinstance(objective, Quantities):
            return None
        scored, spans, factors = (
            self.scored,
            spans_of(objective, held_out),
            np.ones(objective.outputs),
        )
        if scored is self.shipped and not objective.whole:
            engine = self.fit.settings.engine
            factors = narrowing(scored.folds, scored.votes, objective, scored.rows, engine)
        intervals = learn_intervals(self.fit, spans, held_out, inputs, half, factors, self.seed)
        return msgspec.structs.replace(intervals, for_newcomers=new and residuals_of(spans, new))

    def _members(self) -> tuple[list[Member], Array]:
        """And the importance of each column."""
        encoder, ensemble = self.fit.schema.encoder, self.shipped
        members, rises = [], np.zeros(len(encoder.feature_indices))
        sizes = np.array([fold.trained_rows for fold in ensemble.folds], float) ** 2
        if ensemble.equal:
            sizes = np.array([len(fold.candidates) for fold in ensemble.folds], float)
        for fold, size in zip(ensemble.folds, (sizes / sizes.sum()).tolist(), strict=True):
            for recipe, share in fold.shares(ensemble.votes).items():
                chosen, name = fold.candidates[recipe], str(ensemble.recipes[recipe])
                members.append(Member(name, share * size, chosen.network, chosen.curve))
                rises += share * chosen.importance
        rises = rises.clip(min=0)
        by_name = dict(zip(encoder.feature_indices, rises / (rises.sum() or 1), strict=True))
        return members, np.array([by_name.get(column.name, 0.0) for column in encoder.columns])

    def _held_out(self) -> tuple[Array, Samples, Array]:
        """A row that several folds held out gets the mean of their predictions."""
        scored = self.scored
        votes = scored.votes if scored.equal else None
        predicted = held_out_predictions(
            self.fit.objective, scored.folds, votes, len(scored.recipes)
        )
        numbers = np.concatenate([fold.rows for fold in scored.folds])
        rows, first, places, counts = np.unique(numbers, True, True, True)
        means = np.zeros((len(rows), predicted.shape[1]))
        np.add.at(means, places, predicted / counts[places, None])
        return rows, Samples.joined([fold.held for fold in scored.folds]).take(first), means
