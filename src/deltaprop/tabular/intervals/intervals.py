"""Prediction intervals, from the prediction, the row, and whether its level is an unseen one."""

from collections.abc import Sequence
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
    around_median: bool = False
    """Intervals hold the prediction, unless that is a quantile far from the middle."""
    rows: int | None = None
    """So many held-out rows back the intervals. Files before format 5 do not say."""

    def offsets(
        self,
        predicted: Array,
        rows: Array,
        unseen: Array | None,
        coverage: float,
        engine: str,
        threads: int | None,
    ) -> tuple[Array, Array]:
        """Return the intervals' centres, and how far they reach below and above, on a last axis."""
        shares = (1 - coverage) / 2, 0.5, (1 + coverage) / 2
        found = _quantiles(self.residuals, predicted, shares)
        if self.spread:
            found *= self.spread.factors(rows, engine, threads)
        if self.for_unseen_levels and unseen is not None:
            found[:, unseen] = _quantiles(self.for_unseen_levels, predicted[unseen], shares)
        low, middle, high = found[0], found[1] * self.around_median, found[2]
        return predicted + middle, np.stack([middle - low, high - middle], axis=-1).clip(min=0)

    def export(
        self, graph: "Graph", predicted: str, rows: str, unseen: str | None, coverage: float
    ) -> tuple[str, list[str]]:
        factors = self.spread.export(graph, rows) if self.spread else 1.0

        def quantile(share: float) -> str:
            found = graph("Mul", _exported(graph, self.residuals, predicted, share), factors)
            if not (self.for_unseen_levels and unseen):
                return found
            theirs = _exported(graph, self.for_unseen_levels, predicted, share)
            return graph("Where", unseen, theirs, found)

        middle = quantile(0.5) if self.around_median else 0.0
        below = graph("Sub", middle, quantile((1 - coverage) / 2))
        above = graph("Sub", quantile((1 + coverage) / 2), middle)
        return graph("Add", predicted, middle), [graph("Max", each, 0.0) for each in (below, above)]


def _quantiles(residuals: list[Residuals], predicted: Array, shares: Sequence[float]) -> Array:
    """Return the residuals' quantiles, with the shape (shares, rows, outputs)."""
    pairs = list(zip(residuals, predicted.T, strict=True))
    return np.array([np.column_stack([r.quantile(p, share) for r, p in pairs]) for share in shares])


def _exported(graph: "Graph", residuals: list[Residuals], predicted: str, share: float) -> str:
    by_output = [
        each.export(graph, graph("Slice", predicted, [i], [i + 1], [1]), share)
        for i, each in enumerate(residuals)
    ]
    return graph("Concat", *by_output, axis=1)
