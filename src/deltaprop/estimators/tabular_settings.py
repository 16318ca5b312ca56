"""The parameters that both Tabular estimators take, their checks, and what they mean."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltaprop import checks
from deltaprop.engines import check_choice
from deltaprop.maths.activations import HIDDEN_NAMES
from deltaprop.tabular.plans import EFFORTS


@dataclass(kw_only=True, eq=False, repr=False)
class TabularSettings:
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

    def _deadline(self) -> float:
        return time.time() + (
            math.inf
            if self.time_limit is None
            else checks.number("time_limit", self.time_limit, "(0, inf]")
        )

    def _own_recipe(self) -> dict[str, Any]:
        """Checks the settings, and returns the fields of a recipe that they fix."""
        checks.choice("effort", self.effort, EFFORTS)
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

    def _listed_categorical(self) -> list[Any]:
        given = [] if self.categorical is None else self.categorical
        return [given] if isinstance(given, str) or not np.iterable(given) else list(given)

    def _categorical(self, names: list[str]) -> frozenset[str]:
        listed = self._listed_categorical()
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

    def _reporter(self) -> Callable[[float], None]:
        started, tenths = time.time(), {0}

        def report(done: float) -> None:
            if self.verbose and (tenth := int(10 * done)) not in tenths:
                tenths.add(tenth)
                print(
                    f"{tenth / 10:4.0%} trained after {time.time() - started:.1f} s",
                    file=sys.stderr,
                )

        return report
