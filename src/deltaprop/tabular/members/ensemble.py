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

    @cached_property
    def votes(self) -> Array:
        return self._votes(ALL_ROWS)

    def blend(self, encoder: Encoder) -> tuple[list[Member], Array]:
        """Return the members with their shares, and the importance of each column."""
        members, rises = [], np.zeros(len(encoder.used))
        sizes = np.array(
            [len(f.candidates) if self.equal else f.trained_rows**2 for f in self.folds]
        )
        for fold, size in zip(self.folds, (sizes / sizes.sum()).tolist(), strict=True):
            for setting, share in fold.shares(self.votes).items():
                chosen, name = fold.candidates[setting], str(self.hyperparameters[setting])
                members.append(Member(name, share * size, chosen.network, chosen.curve))
                rises += share * chosen.importance
        rises = rises.clip(min=0)
        by_name = dict(zip(encoder.feature_indices, rises / (rises.sum() or 1), strict=True))
        return members, np.array([by_name.get(column.name, 0.0) for column in encoder.columns])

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
        rows, count = slice(rows.start, MAX_BLENDING_ROWS, rows.step), len(self.hyperparameters)

        def loss(fold: FoldResult, votes: Array) -> float:
            losses = self.objective.row_losses(fold.held.targets[rows], fold.outputs(votes, rows))
            return float((losses * fold.held.row_weights[rows]).sum())

        def loss_with(setting: int) -> float:
            return sum(loss(fold, votes + (np.arange(count) == setting)) for fold in self.folds)

        votes = np.full(count, PRIOR_VOTES)
        entered = sorted({setting for fold in self.folds for setting in fold.candidates})
        for _ in range(VOTING_ROUNDS if len(entered) > 1 and not self.equal else 0):
            votes[min(entered, key=loss_with)] += 1
        return votes

    def _calibrated(self, votes: Array, rows: slice) -> Objective:
        rows, objective = slice(rows.start, MAX_BLENDING_ROWS, rows.step), self.objective
        by_fold = [
            (fold.held.targets[rows], fold.outputs(votes, rows), fold.held.row_weights[rows])
            for fold in self.folds
        ]
        targets, outputs, weights = map(np.concatenate, zip(*by_fold, strict=True))
        return objective.calibrated(targets, outputs, weights) if len(targets) else objective


class Trained(NamedTuple):
    shipped: Ensemble
    scored: Ensemble
    """This is the same ensemble, unless the user's folds keep some rows from every network."""
    duplicates: Array
    """This has a number for each row that the folds refer to, which its duplicates share."""
