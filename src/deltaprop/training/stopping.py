"""When to stop, and which epoch to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import final

from deltaprop.maths.layers import Parameters


@final
@dataclass
class Patience:
    """Counts epochs in a row whose score has not beaten the best by `tolerance`."""

    tolerance: float = 0.0
    limit: float = math.inf
    best: float = -math.inf
    count: int = 0
    steady_score: Callable[[], float] | None = None
    """Where the epochs' scores are noisy, this one is free of that noise, and has the last word."""
    best_steady: float = -math.inf

    @property
    def assured(self) -> float:
        """At least so many epochs are to come, whatever their scores. It may be infinite."""
        return self.limit - self.count + 1

    def runs_out(self, score: float) -> bool:
        self.count = 0 if score >= self.best + self.tolerance else self.count + 1
        self.best = max(self.best, score)
        if self.count > self.limit and self.steady_score:
            steady = self.steady_score()
            if steady > self.best_steady + self.tolerance:
                self.best_steady, self.count = steady, 0
        return self.count > self.limit


@final
@dataclass
class BestMoment:
    """A copy of the parameters that have scored highest so far."""

    parameters: Parameters | None = None
    score: float = -math.inf

    def offer(self, parameters: Parameters, score: float) -> None:
        if score > self.score:
            self.parameters, self.score = parameters.copy(), score


@final
@dataclass
class Validation:
    """Scores each epoch on held-out rows. If it `decides`, the fit ends on the best one."""

    evaluate: Callable[[Parameters], tuple[float, float]]
    """Gives the loss and a score; higher scores are better."""
    decides: bool = True
    best: BestMoment = field(default_factory=BestMoment)

    def score(self, parameters: Parameters) -> tuple[float, float]:
        loss, score = self.evaluate(parameters)
        self.best.offer(parameters, score)
        return loss, score

    def restore_best(self, parameters: Parameters) -> None:
        if self.decides and self.best.parameters:
            parameters.assign(self.best.parameters)
