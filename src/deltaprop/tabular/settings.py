"""The parameters of a Tabular fit, checked."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, final

import joblib
import numpy as np

from deltaprop import checks
from deltaprop.atomic import PathLike
from deltaprop.columns.context import Conventions
from deltaprop.engines import check_choice
from deltaprop.engines.threads import allowed_threads
from deltaprop.maths.activations import HIDDEN_NAMES

EFFORTS = ("fast", "normal", "best")

Progress: TypeAlias = Callable[[float], None]
"""A function that is told what fraction of the work is done. Any thread may call it."""


class Reporter(NamedTuple):
    """Where a fit's messages go. Python and the command each show them in their own way."""

    progress: Progress
    warn: Callable[[list[str]], None]
    note: Callable[[str], None] = lambda note: None


@final
@dataclass(frozen=True)
class Settings:
    parameters: dict[str, Any]
    """These are the estimator's parameters as the user gave them."""
    effort: str
    fixed: dict[str, Any]
    """These are the hyperparameters that the user has fixed for every network."""
    n_members: int | None
    distil: bool
    cv: Any
    random_state: int | np.random.RandomState | None
    n_jobs: int | None
    engine: str
    conventions: Conventions
    deadline: float
    """The fit must end by this `time.time()`. The limit counts from when the settings are made."""
    checkpoint: PathLike | None
    """A streamed fit is saved in this folder between rounds."""

    @classmethod
    def of(cls, estimator: Any, checkpoint: PathLike | None = None) -> "Settings":
        checks.choice("effort", estimator.effort, EFFORTS)
        check_choice(estimator.engine, None)
        if estimator.n_members is not None:
            checks.integer("n_members", estimator.n_members, 1, 1000)
        jobs = estimator.n_jobs
        if jobs is not None and not checks.integer("n_jobs", jobs, -1024, 1024):
            checks.refuse("n_jobs", "None, or an integer other than 0", 0)
        if not isinstance(estimator.random_state, np.random.RandomState | None):
            checks.integer("random_state", estimator.random_state, 0, 2**32 - 1)
        fixed: dict[str, Any] = {}
        if estimator.hidden_layer_sizes is not None:
            sizes = listed(estimator.hidden_layer_sizes)
            fixed["hidden"] = tuple(checks.integer("hidden_layer_sizes", size) for size in sizes)
        if estimator.activation is not None:
            fixed["activation"] = checks.choice("activation", estimator.activation, HIDDEN_NAMES)
        if estimator.epochs is not None:
            fixed["epochs"] = checks.integer("epochs", estimator.epochs)
        limit = math.inf if estimator.time_limit is None else estimator.time_limit
        return cls(
            parameters=estimator.get_params(deep=False),
            effort=estimator.effort,
            fixed=fixed,
            n_members=estimator.n_members,
            distil=checks.flag("distil", estimator.distil),
            cv=estimator.cv,
            random_state=estimator.random_state,
            n_jobs=jobs,
            engine=estimator.engine,
            conventions=Conventions.checked(estimator.decimal, estimator.dates, estimator.missing),
            deadline=time.time() + checks.number("time_limit", limit, "(0, inf]"),
            checkpoint=checkpoint,
        )

    @property
    def workers(self) -> int:
        """By default there are as many as `joblib.parallel_config` offers, or one for each core."""
        backend, configured = joblib.parallel.get_active_backend()
        chosen = self.n_jobs or configured or backend.default_n_jobs != 1
        return int(joblib.effective_n_jobs(self.n_jobs)) if chosen else allowed_threads()

    @property
    def fixes_architecture(self) -> bool:
        return bool(self.fixed.keys() - {"epochs"})

    def deadline_after(self, share: float) -> float:
        """Return the moment at which that share of the remaining time will have passed."""
        return time.time() + share * (self.deadline - time.time())


def listed(given: Any) -> list[Any]:
    """Return a parameter that may be None, one value or several as a list."""
    if isinstance(given, str) or not np.iterable(given):
        return [] if given is None else [given]
    return list(given)
