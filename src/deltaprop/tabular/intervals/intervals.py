"""Prediction intervals, from the prediction, the row, and whether its level is an unseen one."""

from typing import TYPE_CHECKING, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.intervals.residuals import Residuals
from deltaprop.tabular.members.averaging import equally, export_mean_output, mean_output

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_SPREAD_OUTPUT = 3.0
"""The outputs are standardised, so one beyond this is an extrapolation, and is not trusted."""


@final
class Spread(msgspec.Struct, frozen=True, eq=False):
    """Networks that tell how many times the usual size a row's error is likely to have."""

    networks: list[StoredNetwork]
    powers: Array
    """For each output, the factor is exp(power × the networks' mean)."""

    def factors(self, rows: Array, engine: str, threads: int | None) -> Array:
        outputs = mean_output(equally(self.networks), rows, engine, threads)
        return self.from_outputs(outputs, self.powers)

    @staticmethod
    def from_outputs(outputs: Array, powers: Array | float) -> Array:
        return np.asarray(np.exp(powers * outputs.clip(-MAX_SPREAD_OUTPUT, MAX_SPREAD_OUTPUT)))

    def export(self, graph: "Graph", rows: str) -> str:
        outputs = export_mean_output(graph, equally(self.networks), rows)
        outputs = graph("Clip", outputs, -MAX_SPREAD_OUTPUT, MAX_SPREAD_OUTPUT)
        return graph("Exp", graph("Mul", outputs, self.powers))


@final
class Intervals(msgspec.Struct, frozen=True, eq=False):
    residuals: list[Residuals]
    """Each output has its residuals, which were divided by the factors of the `spread`."""
    spread: Spread | None = None
    for_unseen_levels: list[Residuals] | None = None

    def offsets(
        self,
        predicted: Array,
        rows: Array,
        unseen: Array | None,
        coverage: float,
        engine: str,
        threads: int | None,
    ) -> Array:
        """Return how far the intervals reach below and above, with the shape (rows, outputs, 2)."""
        offsets = _offsets(self.residuals, predicted, coverage)
        if self.spread:
            offsets *= self.spread.factors(rows, engine, threads)[..., None]
        if self.for_unseen_levels and unseen is not None:
            offsets[unseen] = _offsets(self.for_unseen_levels, predicted[unseen], coverage)
        return offsets

    def export(
        self, graph: "Graph", predicted: str, rows: str, unseen: str | None, coverage: float
    ) -> list[str]:
        offsets = _exported(graph, self.residuals, predicted, coverage)
        if self.spread:
            factors = self.spread.export(graph, rows)
            offsets = [graph("Mul", side, factors) for side in offsets]
        if self.for_unseen_levels and unseen:
            theirs = _exported(graph, self.for_unseen_levels, predicted, coverage)
            offsets = [graph("Where", unseen, *pair) for pair in zip(theirs, offsets, strict=True)]
        return offsets


def _offsets(residuals: list[Residuals], predicted: Array, coverage: float) -> Array:
    by_output = [each.offsets(predicted[:, i], coverage) for i, each in enumerate(residuals)]
    return np.stack(by_output, axis=1)


def _exported(
    graph: "Graph", residuals: list[Residuals], predicted: str, coverage: float
) -> list[str]:
    by_output = [
        each.export(graph, graph("Slice", predicted, [i], [i + 1], [1]), coverage)
        for i, each in enumerate(residuals)
    ]
    return [graph("Concat", *side, axis=1) for side in zip(*by_output, strict=True)]
