"""What a fit out of memory learns from a sample in memory, before it goes through all the rows."""

import math
from dataclasses import dataclass, replace
from typing import final

import numpy as np
from sklearn.utils import check_random_state

from deltaprop.arrays import Array
from deltaprop.columns.text import Text
from deltaprop.errors import InputError
from deltaprop.tabular.backtest import Backtest
from deltaprop.tabular.dataset import Schema
from deltaprop.tabular.encoded import Encoded
from deltaprop.tabular.enrichment import enriched
from deltaprop.tabular.folds import FOLDS
from deltaprop.tabular.later import Later
from deltaprop.tabular.objective import Objective
from deltaprop.tabular.outofcore.buckets import BucketLayout, HoldOut
from deltaprop.tabular.part import Part
from deltaprop.tabular.plans import plan_for_large
from deltaprop.tabular.runner import Runner
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.settings import Fit


@final
@dataclass(frozen=True)
class Scatterer:
    """Turns a part into records. Each worker gets one."""

    schema: Schema
    objective: Objective
    layout: BucketLayout
    hashes: Array
    """Sorted, of the rows that the target statistics were learned from."""
    out_of_fold: Array
    """The statistics that those rows get instead."""

    def __call__(self, part: Part, first_row: int, shares: int = 0) -> list[Array]:
        samples = self.objective.samples(*self.schema.read(part))
        hashes = self.layout.hold_out.hashes(samples.inputs)
        if len(self.hashes):
            found = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
            rows = np.flatnonzero(self.hashes[found] == hashes)
            places = np.concatenate(self.schema.encoder.target_encoding_indices)
            samples.inputs[rows[:, None], places] = self.out_of_fold[found[rows]]
        return self.layout.scatter(samples, hashes, first_row, shares)


@final
@dataclass(frozen=True)
class Prepared:
    fit: Fit
    scatterer: Scatterer
    forward: Scores | None
    later: Later | None

    @classmethod
    def of(cls, fit: Fit, lanes: int, seed: int | None = None) -> "Prepared":
        settings, base, rows = fit.settings, fit.schema.encoder, fit.schema.target.rows
        if settings.cv is not None:
            raise InputError(
                "Data that is not in memory is scored on a held-out sample, so cv must be None."
            )
        if seed is None:
            seed = int(check_random_state(settings.random_state).randint(2**32, dtype=np.uint32))
        # With few possible rows, they repeat by chance, and new ones will repeat them too.
        possible = sum(math.log(max(2, *(f.size for f in c.features))) for c in base.used)
        has_text = any(isinstance(column, Text) for column in base.used)  # It learns from targets.
        by_hash = has_text or (possible > math.log(10 * rows) and rows >= 100)
        hashed = [place for places in base.feature_indices.values() for place in places] * by_hash
        hold_out = HoldOut.of(rows, max(base.width, fit.objective.outputs), hashed, seed)

        table = Encoded.of(replace(fit, schema=replace(fit.schema, sample=())), fit.schema.sample)
        table = replace(table, copies=hold_out.copies(table.samples.inputs))
        hashes = hold_out.hashes(table.samples.inputs)
        if by_hash:
            weights = table.samples.row_weights * ~hold_out.takes(hashes)
            table = replace(table, samples=table.samples._replace(weights=weights))
        forward = later = None
        if len(table.distinct) >= 2 * FOLDS:
            splits = table.splits(FOLDS, np.random.RandomState(seed))
            table = enriched(table, splits, seed, with_means=by_hash)
            recipe, _ = plan_for_large(settings.effort, settings.own, settings.n_members)
            if backtest := Backtest.of(Runner(table, seed), recipe):
                forward, later = backtest.run()

        fit, encoder, objective = table.fit, table.encoder, table.fit.objective
        hashed = [
            p
            for name, own in base.feature_indices.items()
            for p in encoder.feature_indices[name][: len(own)]
        ]
        layout = BucketLayout(
            rows,
            encoder.width,
            objective.outputs,
            objective.labels is not None,
            objective.weighs_rows or fit.schema.limits is not None,
            replace(hold_out, hashed=hashed * by_hash),
            max(1, min(lanes, rows // 100 if by_hash else rows // 4)),
        )
        taught = table.counted[: len(hashes) * bool(by_hash and table.fitters)]
        taught = taught[np.argsort(hashes[taught], kind="stable")]
        places = [place for each in encoder.target_encoding_indices for place in each]
        values = table.samples.inputs[taught][:, places]
        return cls(
            fit, Scatterer(fit.schema, objective, layout, hashes[taught], values), forward, later
        )
