"""What the Tabular estimators share: their settings, reading a table, and the fitted attributes."""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.engines import check_choice, native
from deltaprop.engines.interface import Samples
from deltaprop.estimators.inputs import require_same_length, require_target
from deltaprop.maths.activations import HIDDEN_NAMES
from deltaprop.tabular import folds, plans
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.census import Census
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.ensemble import Ensemble
from deltaprop.tabular.members import Data
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.table import as_table
from deltaprop.tabular.target import Target

Report = Callable[[float], None]


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTabular(BaseEstimator, ABC):
    effort: str = "normal"
    time_limit: float | None = None
    categorical: Any = None
    hidden_layer_sizes: Any = None
    activation: str | None = None
    epochs: int | None = None
    n_members: int | None = None
    cv: Any = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    engine: str = "auto"
    verbose: bool = False

    @abstractmethod
    def _read_target(self, name: str, y: Any) -> Array:
        """Checked, as labels or as a (rows, outputs) array."""

    @abstractmethod
    def _describe_target(self, y: Array, weights: Array | None) -> Target: ...

    @abstractmethod
    def _samples(
        self, cells: Array, y: Array, weights: Array | None, target: Target
    ) -> Samples: ...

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
        """Fit an ensemble to a table: pandas, polars, Arrow, a dict of columns, or an array.

        `X_val` and `y_val` take the place of cross-validation: every network trains on all of X
        and is judged on them. `groups` keeps each group's rows within one fold.
        """
        self._fit(X, y, sample_weight, X_val, y_val, groups, self._reporter())
        return self

    def summary(self) -> str:
        """How each column was read, which networks were chosen, and the held-out score."""
        return self._fitted().summary()

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        groups: Any,
        progress: Report,
        announce: Callable[[Encoder], None] = lambda encoder: None,
    ) -> HeldOut:
        deadline = time.time() + self._checked_time_limit()
        own = self._own_recipe()
        if (X_val is None) != (y_val is None):
            raise ValueError("A validation set needs both X_val and y_val.")
        if X_val is not None and (self.cv is not None or groups is not None):
            raise ValueError("X_val takes the place of cv and groups. Give one or the other.")
        require_target(self, y)
        table, named = as_table(X)
        if table.num_rows < 2:
            raise ValueError(
                f"X has {table.num_rows} sample{'s' * (table.num_rows != 1)}, but at least 2 rows are needed."
            )
        values = self._read_target("y", y)
        require_same_length(table, values)
        weights = checks.sample_weights("sample_weight", sample_weight, len(values))
        counted = slice(None) if weights is None else weights > 0
        seen = table if weights is None or weights.all() else table.filter(counted)
        encoder = Encoder.from_census(Census.of(seen, self._categorical(table.column_names)))
        announce(encoder)
        target = self._describe_target(values, weights)
        samples = self._samples(encoder.encode(table), values, weights, target)
        random = check_random_state(self.random_state)
        if X_val is None:
            splits = self._splits(X, samples, groups, random)
        else:
            extra, extra_values = (
                _matched(X_val, "X_val", table.column_names, named, self),
                self._read_target("y_val", y_val),
            )
            require_same_length(extra, extra_values, "X_val", "y_val")
            if not len(extra_values) or extra_values.shape[1:] != values.shape[1:]:
                raise ValueError(
                    f"Expected y_val to have rows like those of y, {values.shape}, got shape {extra_values.shape}."
                )
            samples = _joined(
                samples, self._samples(encoder.encode(extra), extra_values, None, target)
            )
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
        self._adopt(model, named)
        return held_out

    def _adopt(self, model: TableModel, named: bool) -> None:
        self._model = model
        self.n_features_in_ = len(model.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(
                [column.name for column in model.encoder.columns], object
            )
        self.feature_importances_ = model.importance
        self.oof_score_, self.oof_loss_, self.baseline_score_, self.baseline_loss_, _ = model.scores
        self.n_members_ = len(model.members)
        self.engine_ = "numpy" if self.engine == "numpy" or native.unavailable else "native"

    def _fitted(self) -> TableModel:
        check_is_fitted(self)
        return self._model

    def _map(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of the probabilities or quantities."""
        model = self._fitted()
        names = [column.name for column in model.encoder.columns]
        table = _matched(X, "X", names, hasattr(self, "feature_names_in_"), self)
        return finish(
            model.predict(
                table, self.engine, self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
            )
        )

    def _checked_time_limit(self) -> float:
        return (
            math.inf
            if self.time_limit is None
            else checks.number("time_limit", self.time_limit, "(0, inf]")
        )

    def _own_recipe(self) -> dict[str, Any]:
        """Checks the settings, and returns the fields of a recipe that they fix."""
        checks.choice("effort", self.effort, plans.EFFORTS)
        check_choice(self.engine, None)
        if self.n_members is not None:
            checks.integer("n_members", self.n_members, 1, 1000)
        if self.n_jobs is not None and checks.integer("n_jobs", self.n_jobs, -1024, 1024) == 0:
            checks.refuse("n_jobs", "None, or an integer other than 0", 0)
        if not isinstance(self.random_state, np.random.RandomState | None):
            checks.integer("random_state", self.random_state, 0, 2**32 - 1)
        own: dict[str, Any] = {}
        if (sizes := self.hidden_layer_sizes) is not None:
            own["hidden"] = tuple(
                checks.integer("hidden_layer_sizes", size)
                for size in (sizes if np.iterable(sizes) else [sizes])
            )
        if self.activation is not None:
            own["activation"] = checks.choice("activation", self.activation, HIDDEN_NAMES)
        if self.epochs is not None:
            own["epochs"] = checks.integer("epochs", self.epochs)
        return own

    def _categorical(self, names: list[str]) -> frozenset[str]:
        given = [] if self.categorical is None else self.categorical
        listed = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        if len(listed) == len(names) and all(isinstance(each, bool | np.bool_) for each in listed):
            return frozenset(name for name, chosen in zip(names, listed, strict=True) if chosen)
        chosen = set()
        for each in listed:
            if str(each) in names:
                chosen.add(str(each))
            elif (
                isinstance(each, int | np.integer)
                and not isinstance(each, bool)
                and 0 <= each < len(names)
            ):
                chosen.add(names[each])
            else:
                checks.refuse(
                    "categorical",
                    "names or positions of columns of X",
                    each,
                    checks.suggestion(each, names),
                )
        return frozenset(chosen)

    def _splits(self, X: Any, samples: Samples, groups: Any, random: np.random.RandomState) -> Any:
        rows = np.arange(len(samples.targets))
        if groups is not None:
            require_same_length(rows, groups, y_name="groups")
        if self.cv is not None and not isinstance(self.cv, int | np.integer):
            y = samples.targets if samples.targets.ndim == 1 else samples.targets[:, 0]
            return check_cv(self.cv).split(X if hasattr(X, "shape") else rows, y, groups)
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

    def _reporter(self) -> Report:
        started, tenths = time.time(), {0}

        def report(done: float) -> None:
            if self.verbose and (tenth := int(10 * done)) not in tenths:
                tenths.add(tenth)
                print(
                    f"{tenth / 10:4.0%} trained after {time.time() - started:.1f} s",
                    file=sys.stderr,
                )

        return report

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags


def _matched(X: Any, name: str, columns: list[str], by_name: bool, estimator: object) -> pa.Table:
    """Columns are matched by name if both sides have names, and otherwise by position."""
    table, named = as_table(X, name, set(columns) if by_name else None)
    if named and by_name:
        return table
    if table.num_columns != len(columns):
        raise ValueError(
            f"{name} has {table.num_columns} features, but {type(estimator).__name__} is expecting {len(columns)} features as input."
        )
    return table.rename_columns(columns)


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
