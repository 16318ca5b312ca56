"""Blends trained networks: how much each counts, judged by its held-out predictions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.engines.interface import Samples
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.members.early_stopping import Candidate, Curve
from deltaprop.tabular.members.held_out import FoldPredictions, HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.objectives.objective import Objective

VOTING_ROUNDS, PRIOR_VOTES = 12, 0.25
"""Coarse shares, and a start for every setting, keep the blend from fitting the noise."""
MIN_VOTE_RATIO = 1 / 16
"""A network with less of the leader's votes than this is not worth its time and space."""
LINEAR_SHARES, LINEAR_EVIDENCE = np.linspace(0, 1, 11), 0.5
"""The linear share is the least within so many standard errors of the best, as a prior for 0."""
MAX_BLENDING_ROWS = 5_000
"""So many rows of each fold are enough to choose a few shares and a temperature."""
ALL_ROWS = slice(None)


@final
class Member(msgspec.Struct, frozen=True, eq=False):
    hyperparameters: str
    share: Annotated[float, msgspec.Meta(ge=0, le=1)]
    network: StoredNetwork
    curve: Curve


@final
@dataclass(frozen=True)
class FoldResult:
    """One fold's held-out rows, and its networks by the index of their hyperparameters."""

    rows: Array
    held: Samples
    candidates: dict[int, Candidate]
    trained_rows: int = 1
    rest: Array = field(default_factory=lambda: np.arange(0))
    """These rows were neither trained on nor scored."""

    def shares(self, votes: Array) -> dict[int, float]:
        least = max(votes[setting] for setting in self.candidates) * MIN_VOTE_RATIO
        kept = {setting: votes[setting] for setting in self.candidates if votes[setting] > least}
        return {setting: float(vote / sum(kept.values())) for setting, vote in kept.items()}

    def networks(self, votes: Array) -> list[tuple[float, StoredNetwork]]:
        return [(share, self.candidates[i].network) for i, share in self.shares(votes).items()]

    def outputs(self, votes: Array, rows: slice) -> Array:
        shares = self.shares(votes).items()
        return np.asarray(sum(share * self.candidates[i].outputs[rows] for i, share in shares))

    def each_output(self, settings: int, rows: slice) -> Array:
        """Return the shape (settings, rows, outputs), with NaN for a network that is absent."""
        present = {setting: each.outputs[rows] for setting, each in self.candidates.items()}
        absent = np.full_like(next(iter(present.values())), np.nan)
        return np.array([present.get(setting, absent) for setting in range(settings)])


@final
@dataclass(frozen=True)
class Ensemble:
    objective: Objective
    hyperparameters: list[Hyperparameters]
    folds: list[FoldResult]
    rows: int
    """So many rows were trained on."""
    equal: bool
    """This is true if every network counts the same."""
    refitted: dict[int, StoredNetwork] = field(default_factory=dict)
    """These networks have learned from all rows, and are shipped in place of their folds' own."""

    @cached_property
    def votes(self) -> Array:
        return self._votes(ALL_ROWS)

    def blend(self, encoder: Encoder) -> tuple[list[Member], Array]:
        """Return the members with their shares, and the importance of each column."""
        members: dict[object, Member] = {}
        rises = np.zeros(len(encoder.used))
        sizes = np.array(
            [len(f.candidates) if self.equal else f.trained_rows**2 for f in self.folds]
        )
        for fold, size in zip(self.folds, (sizes / sizes.sum()).tolist(), strict=True):
            for setting, share in fold.shares(self.votes).items():
                chosen, name = fold.candidates[setting], str(self.hyperparameters[setting])
                network = self.refitted.get(setting, chosen.network)
                before = members[id(network)].share if id(network) in members else 0.0
                total = min(before + share * size, 1.0)
                members[id(network)] = Member(name, total, network, chosen.curve)
                rises += share * chosen.importance
        rises = rises.clip(min=0)
        by_name = dict(zip(encoder.feature_indices, rises / (rises.sum() or 1), strict=True))
        importance = np.array([by_name.get(column.name, 0.0) for column in encoder.columns])
        return list(members.values()), importance

    def calibrated_objective(self) -> Objective:
        return self._calibrated(self.votes, ALL_ROWS)

    def held_out(self, duplicates: Array) -> HeldOut:
        """Predict the even rows with the blend and calibration that odd ones chose, and back."""
        predictions = [np.empty((len(fold.rows), self.objective.outputs)) for fold in self.folds]
        for half in (0, 1):
            scored, choosers = slice(half, None, 2), slice(1 - half, None, 2)
            votes = self._votes(choosers)
            objective = self._calibrated(votes, choosers)
            for fold, predicted in zip(self.folds, predictions, strict=True):
                if len(outputs := fold.outputs(votes, scored)):
                    predicted[scored] = objective.predictions(outputs)
        pairs = zip(self.folds, predictions, strict=True)
        return HeldOut.of([FoldPredictions(f.rows, f.held, each) for f, each in pairs], duplicates)

    def _votes(self, rows: slice) -> Array:
        """Each round gives a vote to the hyperparameters that then lower the loss most."""
        rows, settings = slice(rows.start, MAX_BLENDING_ROWS, rows.step), self.hyperparameters
        votes = np.full(len(settings), PRIOR_VOTES)
        if self.equal:
            return votes
        targets, weights = self._held(rows)
        entered = sorted({setting for fold in self.folds for setting in fold.candidates})
        outputs = np.concatenate([fold.each_output(len(settings), rows) for fold in self.folds], 1)
        present, outputs = ~np.isnan(outputs[..., 0]), np.nan_to_num(outputs)

        def losses(votes: Array) -> Array:
            blend = (
                np.einsum("s,sro->ro", votes, outputs)
                / np.einsum("s,sr->r", votes, present)[:, None]
            )
            return np.asarray(self.objective.row_losses(targets, blend) * weights)

        is_linear, unit = np.array([not each.hidden for each in settings]), np.eye(len(settings))
        deep = [setting for setting in entered if not is_linear[setting]]
        votes *= np.isin(range(len(settings)), deep)
        for _ in range(VOTING_ROUNDS if len(deep) > 1 else 0):
            votes[min(deep, key=lambda setting: losses(votes + unit[setting]).sum())] += 1
        if len(deep) == len(entered) or not len(targets):
            return votes
        tried = [(1 - share) * votes / votes.sum() + share * is_linear for share in LINEAR_SHARES]
        each = np.array([*map(losses, tried)])
        excess = each - each[each.sum(axis=1).argmin()]
        tolerated = LINEAR_EVIDENCE * excess.std(axis=1) / np.sqrt(len(targets))
        return np.asarray(tried[np.argmax(excess.mean(axis=1) <= tolerated)])

    def _held(self, rows: slice) -> tuple[Array, Array]:
        """Return the targets and the weights of these held-out rows of every fold."""
        pairs = [(fold.held.targets[rows], fold.held.row_weights[rows]) for fold in self.folds]
        targets, weights = map(np.concatenate, zip(*pairs, strict=True))
        return targets, weights

    def _calibrated(self, votes: Array, rows: slice) -> Objective:
        rows, objective = slice(rows.start, MAX_BLENDING_ROWS, rows.step), self.objective
        outputs = np.concatenate([fold.outputs(votes, rows) for fold in self.folds])
        targets, weights = self._held(rows)
        if votes @ [each.extrapolates for each in self.hyperparameters] > votes.sum() / 2:
            objective = objective.with_wider_range()
        return objective.calibrated(targets, outputs, weights) if len(targets) else objective


class Trained(NamedTuple):
    shipped: Ensemble
    scored: Ensemble
    """This is the same ensemble, unless the user's folds keep some rows from every network."""
    duplicates: Array
    """This has a number for each row that the folds refer to, which its duplicates share."""
    in_memory: bool
    """This is true if the folds refer to the rows of the table, and not to their own sample."""
