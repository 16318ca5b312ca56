"""How much each recipe counts, and how sure the ensemble should be, from held-out predictions."""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy import optimize

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.tabular.judge import Verdict, mean_loss
from deltaprop.tabular.target import row_losses, tempered

ROUNDS = 12
PRIOR = 0.25
"""The votes that each recipe starts with."""
MOST_ROWS_A_FOLD = 5_000


@final
@dataclass(frozen=True)
class Panel:
    """One fold's held-out rows, and the verdicts on them by recipe. Some recipes may be absent."""

    rows: Array
    held: Samples
    verdicts: dict[int, Verdict]
    trained_rows: int = 1

    def shares(self, votes: Array) -> dict[int, float]:
        """A network that hardly counts is not worth its time and space."""
        most = max(votes[recipe] for recipe in self.verdicts)
        kept = {recipe: votes[recipe] for recipe in self.verdicts if votes[recipe] > most / 16}
        return {recipe: float(vote / sum(kept.values())) for recipe, vote in kept.items()}

    def blend(self, votes: Array, rows: slice) -> Array:
        return np.asarray(
            sum(
                share * self.verdicts[recipe].outputs[rows]
                for recipe, share in self.shares(votes).items()
            )
        )


def _weights(held: Samples, rows: slice) -> Array:
    return (np.ones(len(held.targets)) if held.weights is None else held.weights)[rows]


def greedy_votes(panels: list[Panel], recipes: int, rows: slice) -> Array:
    """Each round gives a vote to the recipe that then lowers the loss most."""
    rows = slice(rows.start, MOST_ROWS_A_FOLD, rows.step)

    def loss(votes: Array) -> float:
        return sum(
            float(
                (
                    row_losses(p.held.targets[rows], p.blend(votes, rows)) * _weights(p.held, rows)
                ).sum()
            )
            for p in panels
        )

    votes = np.full(recipes, PRIOR)
    entered = sorted({recipe for panel in panels for recipe in panel.verdicts})
    for _ in range(ROUNDS if len(entered) > 1 else 0):
        votes[min(entered, key=lambda recipe: loss(votes + (np.arange(recipes) == recipe)))] += 1
    return votes


def best_temperature(panels: list[Panel], votes: Array, rows: slice) -> float:
    if panels[0].held.targets.ndim == 2:
        return 1.0
    rows = slice(rows.start, MOST_ROWS_A_FOLD, rows.step)
    probabilities = np.concatenate([panel.blend(votes, rows) for panel in panels])
    labels = np.concatenate([panel.held.targets[rows] for panel in panels])
    weights = np.concatenate([_weights(panel.held, rows) for panel in panels])
    if not len(labels):
        return 1.0

    def loss(log_temperature: float) -> float:
        # The second term keeps a few rows from moving it far from 1.
        return mean_loss(
            row_losses(labels, tempered(probabilities, np.exp(log_temperature))), weights
        ) + 15 * log_temperature**2 / len(labels)

    return float(
        np.exp(optimize.minimize_scalar(loss, bounds=(-1, 1.5), options={"xatol": 0.005}).x)
    )


def held_out_outputs(panels: list[Panel], votes: Array | None, recipes: int) -> Array:
    """For the panels' rows in turn. The even rows are blended as the odd ones chose, and back."""
    outputs = [np.empty(next(iter(panel.verdicts.values())).outputs.shape) for panel in panels]
    for half in (0, 1):
        scored, choosers = slice(half, None, 2), slice(1 - half, None, 2)
        chosen = greedy_votes(panels, recipes, choosers) if votes is None else votes
        temperature = best_temperature(panels, chosen, choosers)
        for panel, output in zip(panels, outputs, strict=True):
            blend = panel.blend(chosen, scored)
            output[scored] = (
                blend
                if panel.held.targets.ndim == 2 or not len(blend)
                else tempered(blend, temperature)
            )
    return np.concatenate(outputs)
