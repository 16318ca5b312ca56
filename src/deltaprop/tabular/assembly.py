"""Makes a model of trained networks: their shares, its calibration and its honest score."""

from typing import NamedTuple

import numpy as np

from deltaprop.arrays import Array
from deltaprop.tabular.blending import Panel, best_temperature, greedy_votes, held_out_outputs
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.intervals import Residuals
from deltaprop.tabular.model import Member, TableModel
from deltaprop.tabular.narrowing import narrowing
from deltaprop.tabular.recipes import Recipe
from deltaprop.tabular.scores import Scorer
from deltaprop.tabular.target import Quantities, Target


class HeldOut(NamedTuple):
    """Labels' places and probabilities, or quantities in their own units. No model keeps these."""

    actual: Array
    predicted: Array


def assemble(
    encoder: Encoder,
    target: Target,
    recipes: list[Recipe],
    panels: list[Panel],
    rows: int,
    equal: bool,
    engine: str = "auto",
) -> tuple[TableModel, HeldOut]:
    """With `equal`, every recipe counts the same."""
    votes = np.ones(len(recipes)) if equal else greedy_votes(panels, len(recipes), slice(None))
    members, rises = [], np.zeros(len(encoder.places))
    # Time-ordered folds differ in size, and the early ones know the least.
    sizes = np.array([panel.trained_rows for panel in panels], float) ** 2
    for panel, size in zip(panels, (sizes / sizes.sum()).tolist(), strict=True):
        for recipe, share in panel.shares(votes).items():
            verdict = panel.verdicts[recipe]
            members.append(
                Member(
                    str(recipes[recipe]),
                    share * size,
                    verdict.architecture,
                    verdict.parameters,
                    verdict.curve,
                )
            )
            rises += share * verdict.importance
    rises = rises.clip(min=0)
    by_name = dict(zip(encoder.places, rises / (rises.sum() or 1), strict=True))
    importance = np.array([by_name.get(column.name, 0.0) for column in encoder.columns])

    (actual, predicted), weights = _by_row(
        panels, held_out_outputs(panels, votes if equal else None, len(recipes))
    )
    residuals = []
    if isinstance(target, Quantities):
        actual, predicted = actual * target.scale + target.mean, target.in_units(predicted)
        factors = narrowing(panels, votes, target, rows, engine)
        spans = np.column_stack([target.low, target.high])
        residuals = [
            Residuals.of(predicted[:, i], actual[:, i], weights, spans[i], factor)
            for i, factor in enumerate(factors)
        ]
    scorer = Scorer(target)
    scorer.add(actual, predicted, weights)
    temperature = best_temperature(panels, votes, slice(None))
    model = TableModel(
        encoder, target, members, temperature, residuals, scorer.scores(), importance, rows
    )
    return model, HeldOut(actual, predicted)


def _by_row(panels: list[Panel], outputs: Array) -> tuple[HeldOut, Array]:
    """A row that several folds held out gets the mean of their outputs."""
    rows = np.concatenate([panel.rows for panel in panels])
    _, first, places, counts = np.unique(
        rows, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.zeros((len(first), outputs.shape[1]))
    np.add.at(means, places, outputs / counts[places, None])
    targets = np.concatenate([panel.held.targets for panel in panels])
    weights = np.concatenate(
        [np.ones(len(p.rows)) if p.held.weights is None else p.held.weights for p in panels]
    )
    return HeldOut(targets[first], means), weights[first]
