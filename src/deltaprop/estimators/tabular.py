"""How the Tabular estimators fit a table in memory."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_random_state

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.estimators.inputs import require_same_length, require_target
from deltaprop.estimators.tabular_large import LargeTabular
from deltaprop.files.reading import Reading
from deltaprop.large import frames
from deltaprop.tabular import folds, plans
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.census import Census
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.ensemble import Ensemble
from deltaprop.tabular.members import Data
from deltaprop.tabular.table import as_table
from deltaprop.tabular.target import Target


class BaseTabular(LargeTabular):
    @abstractmethod
    def _target_of(self, y: Array, weights: Array | None) -> Target: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit an ensemble to a table: pandas, polars, Arrow, Dask, a dict of columns, or an array.

        `X_val` and `y_val` take the place of cross-validation: every network trains on all of X
        and is judged on them. `groups` keeps each group's rows within one fold.
        """
        if not frames.is_dask_frame(X):
            self._fit(
                X,
                y,
                self._reporter(),
                sample_weight=sample_weight,
                held=(X_val, y_val),
                groups=groups,
            )
        elif any(each is not None for each in (sample_weight, X_val, y_val, groups)):
            raise ValueError(
                "A Dask DataFrame is fitted without sample_weight, X_val, y_val and groups."
            )
        else:
            self._fit_dask(X, y)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        progress: Callable[[float], None],
        announce: Callable[[Encoder], None] = lambda encoder: None,
        sample_weight: Any = None,
        held: tuple[Any, Any] = (None, None),
        groups: Any = None,
        deadline: float | None = None,
    ) -> HeldOut:
        deadline, own, (X_val, y_val) = deadline or self._deadline(), self._own_recipe(), held
        if (X_val is None) != (y_val is None):
            raise ValueError("A validation set needs both X_val and y_val.")
        if X_val is not None and (self.cv is not None or groups is not None):
            raise ValueError("X_val takes the place of cv and groups. Give one or the other.")
        require_target(self, y)
        table, named = as_table(X)
        if table.num_rows < 2:
            raise ValueError(
                f"X has {table.num_rows} sample{'s' * (table.num_rows != 1)}, but at least 2 "
                "rows are needed."
            )
        values = self._read_target("y", y)
        require_same_length(table, values)
        weights = checks.sample_weights("sample_weight", sample_weight, len(values))
        counted = table if weights is None or weights.all() else table.filter(weights > 0)
        encoder = Encoder.from_census(Census.of(counted, self._categorical(table.column_names)))
        target = self._target_of(values, weights)
        announce(encoder)
        samples = target.samples(
            encoder.encode(table), values, None if weights is None else weights / weights.mean()
        )
        random = check_random_state(self.random_state)
        if X_val is None:
            splits = self._splits(X, samples, groups, random)
        else:
            extra, extra_values = (
                self._matched(X_val, "X_val", table.column_names, named),
                self._read_target("y_val", y_val),
            )
            require_same_length(extra, extra_values, "X_val", "y_val")
            if not len(extra_values) or extra_values.shape[1:] != values.shape[1:]:
                raise ValueError(
                    f"Expected y_val to have rows like those of y, {values.shape}, got shape "
                    f"{extra_values.shape}."
                )
            samples = _joined(samples, target.samples(encoder.encode(extra), extra_values, None))
            splits = [
                (np.arange(len(values)), np.arange(len(values), len(samples.targets)))
            ] * folds.FOLDS
        kept = None if samples.weights is None else samples.weights > 0
        data = Data(
            samples,
            folds.folds_from(splits, len(samples.targets), kept, target.outputs, random),
            list(encoder.places.values()),
        )
        plan = plans.plan_for(self.effort, len(values), len(data.folds), own, self.n_members)
        seed = int(random.randint(2**32, dtype=np.uint32))
        model, held_out = Ensemble(
            encoder, target, data, plan, seed, self.engine, self.n_jobs, deadline, progress
        ).train()
        name = getattr(y, "name", None)
        self._adopt(model, named, Reading(name if isinstance(name, str) and name else None))
        return held_out

    def _splits(self, X: Any, samples: Samples, groups: Any, random: np.random.RandomState) -> Any:
        rows = np.arange(len(samples.targets))
        if groups is not None:
            require_same_length(rows, groups, y_name="groups")
        if self.cv is not None and not isinstance(self.cv, int | np.integer):
            y = samples.targets if samples.targets.ndim == 1 else samples.targets[:, 0]
            splits = check_cv(self.cv).split(X if hasattr(X, "shape") else rows, y, groups)
            # If not all are trained, as under a time limit, the largest should be.
            return sorted(splits, key=lambda split: -len(split[0]))
        count = folds.FOLDS if self.cv is None else checks.integer("cv", self.cv, 2, 100)
        if groups is not None:
            return GroupKFold(max(2, min(count, len(set(np.asarray(groups).tolist()))))).split(
                rows, None, groups
            )
        rows = rows if samples.weights is None else rows[samples.weights > 0]
        return [
            (rows[train], rows[held])
            for train, held in folds.dealt(samples.targets[rows], count, random)
        ]


def _joined(first: Samples, second: Samples) -> Samples:
    weights = None
    if first.weights is not None or second.weights is not None:
        weights = np.concatenate(
            [np.ones(len(s.targets)) if s.weights is None else s.weights for s in (first, second)]
        )
    return Samples(
        np.concatenate([first.inputs, second.inputs]),
        np.concatenate([first.targets, second.targets]),
        weights,
    )
