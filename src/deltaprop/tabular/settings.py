"""The parameters of a Tabular estimator, checked, and all else that one fit is asked to do."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, final

import joblib
import numpy as np

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.columns.category import Category
from deltaprop.columns.column import Column
from deltaprop.columns.context import Conventions, Messages
from deltaprop.columns.exposure import Exposure
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.text import Text
from deltaprop.engines import check_choice
from deltaprop.engines.threads import allowed_threads
from deltaprop.errors import InputError
from deltaprop.maths.activations import HIDDEN_NAMES
from deltaprop.tabular.dataset import Schema
from deltaprop.tabular.model import AnyObjective
from deltaprop.tabular.plans import EFFORTS
from deltaprop.tabular.roles import require_column, time_column
from deltaprop.text import quoted

Report: TypeAlias = Callable[[float], None]
"""Is told what fraction of the work is done. Any thread may call it."""


@final
@dataclass(frozen=True)
class Settings:
    effort: str
    own: dict[str, Any]
    """The fields of a recipe that the user has fixed."""
    n_members: int | None
    cv: Any
    random_state: int | np.random.RandomState | None
    n_jobs: int | None
    engine: str
    conventions: Conventions
    threshold: float | str | None
    deadline: float
    """As `time.time()`. The time limit counts from when the settings are made."""

    @classmethod
    def of(cls, estimator: Any) -> "Settings":
        checks.choice("effort", estimator.effort, EFFORTS)
        check_choice(estimator.engine, None)
        if estimator.n_members is not None:
            checks.integer("n_members", estimator.n_members, 1, 1000)
        if (jobs := estimator.n_jobs) is not None and not checks.integer(
            "n_jobs", jobs, -1024, 1024
        ):
            checks.refuse("n_jobs", "None, or an integer other than 0", 0)
        if not isinstance(estimator.random_state, np.random.RandomState | None):
            checks.integer("random_state", estimator.random_state, 0, 2**32 - 1)
        own: dict[str, Any] = {}
        if estimator.hidden_layer_sizes is not None:
            sizes = listed(estimator.hidden_layer_sizes)
            own["hidden"] = tuple(checks.integer("hidden_layer_sizes", size) for size in sizes)
        if estimator.activation is not None:
            own["activation"] = checks.choice("activation", estimator.activation, HIDDEN_NAMES)
        if estimator.epochs is not None:
            own["epochs"] = checks.integer("epochs", estimator.epochs)
        limit = math.inf if estimator.time_limit is None else estimator.time_limit
        return cls(
            estimator.effort,
            own,
            estimator.n_members,
            estimator.cv,
            estimator.random_state,
            jobs,
            estimator.engine,
            Conventions.checked(estimator.decimal, estimator.dates, estimator.missing),
            _threshold(getattr(estimator, "threshold", None)),
            time.time() + checks.number("time_limit", limit, "(0, inf]"),
        )

    @property
    def workers(self) -> int:
        """By default, as many as a `joblib.parallel_config` offers, or else as the cores allow."""
        backend, configured = joblib.parallel.get_active_backend()
        said = self.n_jobs or configured or backend.default_n_jobs != 1
        return int(joblib.effective_n_jobs(self.n_jobs)) if said else allowed_threads()


@final
@dataclass(frozen=True)
class Fit:
    schema: Schema
    objective: AnyObjective
    settings: Settings
    report: Report
    time: str | None = None
    """The column that orders the rows."""
    notes: tuple[str, ...] = ()
    """For the model's summary."""

    @classmethod
    def of(
        cls, schema: Schema, objective: AnyObjective, settings: Settings, report: Report, time: Any
    ) -> "Fit":
        """`time` is a column's name, None to find one, or the values."""
        messages, encoder = Messages(), schema.encoder
        if not set(encoder.feature_indices) - {encoder.exposure}:
            reasons = "; ".join(
                f"{quoted(c.name)} is {c.note}" for c in encoder.columns[:5] if not c.used
            )
            raise InputError(f"No column is left to learn from: {reasons}.")
        column = time_column(encoder, time, messages) if isinstance(time, str | None) else None
        return cls(schema, objective, settings, report, column, tuple(messages.notes))

    @property
    def time_column(self) -> Numeric | None:
        column = self.time and self.schema.encoder[self.time]
        return column if isinstance(column, Numeric) else None


def _threshold(given: Any) -> float | str | None:
    if isinstance(given, str):
        return checks.choice("threshold", given, ("f1", "balanced_accuracy"))
    return given if given is None else checks.number("threshold", given, "(0, 1)")


def listed(given: Any) -> list[Any]:
    if isinstance(given, str) or not np.iterable(given):
        return [] if given is None else [given]
    return list(given)


def declared_kinds(
    categorical: Iterable[str], text: Iterable[str], exposure: str | None
) -> dict[str, type[Column]]:
    declared: dict[str, type[Column]] = {}
    roles = (categorical, Category), (text, Text), ([exposure] if exposure else [], Exposure)
    for name, kind in ((name, kind) for names, kind in roles for name in names):
        if declared.setdefault(name, kind) is not kind:
            raise InputError(
                f"Column {quoted(name)} is named in two of {argument('categorical')}, "
                f"{argument('text')} and {argument('exposure')}."
            )
    return declared


def declared_in(estimator: Any, names: list[str], exposure: str | None) -> dict[str, type[Column]]:
    """By an estimator's parameters, among the columns of X."""
    categorical, text = (_chosen(p, getattr(estimator, p), names) for p in ("categorical", "text"))
    return declared_kinds(
        categorical, text, exposure and require_column(exposure, names, "exposure")
    )


def _chosen(parameter: str, given: Any, names: list[str]) -> frozenset[str]:
    """From names, positions or a mask."""
    entries, chosen = listed(given), set()
    if len(entries) == len(names) and all(isinstance(each, bool | np.bool_) for each in entries):
        return frozenset(name for name, marked in zip(names, entries, strict=True) if marked)
    for each in entries:
        position = isinstance(each, int | np.integer) and not isinstance(each, bool)
        if str(each) in names:
            chosen.add(str(each))
        elif position and 0 <= each < len(names):
            chosen.add(names[each])
        else:
            hint = checks.suggestion(each, names)
            checks.refuse(parameter, "names or positions of columns of X", each, hint)
    return frozenset(chosen)
